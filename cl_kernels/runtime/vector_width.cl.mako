## Is built and never run. Its kernel's name tells how many floats fit the widest vectors of the
## x86 processor that the driver compiles for.

#if defined(__AVX512F__)
#define NAME width_16
#elif defined(__AVX__)
#define NAME width_8
#else
#define NAME width_4
#endif

__kernel void NAME(__global float *unused) {}
