/* Preloaded into a process, this makes CPUID describe another processor: that of the variables
   MOCK_VENDOR and MOCK_SIGNATURE, and without AVX-512 if MOCK_AVX2 is set. Linux turns the
   instruction into a fault, which is answered here. The process ends with 77 if it cannot do that. */
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

typedef int SetAction(int, const struct sigaction *, struct sigaction *);

static unsigned vendor[3], signature, hides_avx512;

static int set_action(int number, const struct sigaction *action, struct sigaction *before)
{
    return ((SetAction *)dlsym(RTLD_NEXT, "sigaction"))(number, action, before);
}

static long allow_cpuid(int allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed); }

static void answer(int number, siginfo_t *about, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (about->si_code != SI_KERNEL || memcmp((void *)registers[REG_RIP], "\x0f\xa2", 2)) {
        signal(number, SIG_DFL);  // a real crash, which now happens again and ends the process
        return;
    }
    const unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX];
    unsigned eax, ebx, ecx, edx;
    allow_cpuid(1);
    __cpuid_count(leaf, subleaf, eax, ebx, ecx, edx);
    allow_cpuid(0);
    if (leaf == 0) {
        ebx = vendor[0];
        edx = vendor[1];
        ecx = vendor[2];
    } else if (leaf == 1) {
        eax = signature;
    } else if (leaf == 0x80000001 && vendor[0] == signature_INTEL_ebx) {
        ecx &= bit_LAHF_LM | bit_LZCNT | bit_PRFCHW;  // the rest are AMD's
    } else if (leaf == 7 && hides_avx512 && subleaf == 0) {
        ebx &= ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512IFMA | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL);
        ecx &= ~(bit_AVX512VBMI | bit_AVX512VBMI2 | bit_AVX512VNNI | bit_AVX512BITALG | bit_AVX512VPOPCNTDQ);
        edx &= ~(bit_AVX512VP2INTERSECT | 1u << 23);  // and half precision
    } else if (leaf == 7 && hides_avx512 && subleaf == 1) {
        eax &= ~bit_AVX512BF16;
    }
    registers[REG_RAX] = eax;
    registers[REG_RBX] = ebx;
    registers[REG_RCX] = ecx;
    registers[REG_RDX] = edx;
    registers[REG_RIP] += 2;
}

// LLVM installs a handler of its own for crashes, which must not replace this one.
int sigaction(int number, const struct sigaction *action, struct sigaction *before)
{
    return set_action(number, number == SIGSEGV ? NULL : action, before);
}

__attribute__((constructor)) static void begin(void)
{
    memcpy(vendor, getenv("MOCK_VENDOR"), sizeof vendor);
    signature = strtoul(getenv("MOCK_SIGNATURE"), NULL, 16);
    hides_avx512 = getenv("MOCK_AVX2") != NULL;
    set_action(SIGSEGV, &(struct sigaction){.sa_sigaction = answer, .sa_flags = SA_SIGINFO}, NULL);
    if (allow_cpuid(0))
        _exit(77);
}
