/* A function that begins with TIMED adds its time to `elapsed`, so that the cost of calling it from
 * Python is left out. */
#include <time.h>

double elapsed;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static void add_time_since(const volatile double *began) { elapsed += now() - *began; }

#define TIMED __attribute__((cleanup(add_time_since))) const volatile double began = now()
