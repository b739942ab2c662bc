/* Lets a processor with AVX-512 run vdpbf16ps although it lacks it: each one traps, and is done here. */
#define _GNU_SOURCE
#include <cpuid.h>
#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

long trapped;
static unsigned starts[8];  /* of the parts of the state that the system saves for a handler */

/* Copies register n to or from `lanes`. It lies in up to three parts, each of which may be marked unused. */
static void move(char *saved, int n, void *lanes, int stores)
{
    const struct { int part, size, at; } low[] = {{1, 16, 0}, {2, 16, 16}, {6, 32, 32}}, high = {7, 64, 0};
    uint64_t *in_use = (uint64_t *)(saved + 512);
    for (int i = 0; i < (n < 16 ? 3 : 1); i++) {
        const int part = n < 16 ? low[i].part : high.part, size = n < 16 ? low[i].size : high.size;
        char *there = saved + starts[part] + n % 16 * size, *here = (char *)lanes + (n < 16 ? low[i].at : 0);
        if (!(*in_use >> part & 1))
            memset(saved + starts[part], 0, 16 * size);
        *in_use |= 1 << part;
        memcpy(stores ? there : here, stores ? here : there, size);
    }
}

static float widened(uint32_t bits)
{
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static void emulate(int number, siginfo_t *info, void *context)
{
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    const unsigned char *code = (const unsigned char *)machine->gregs[REG_RIP];
    /* EVEX.512.F3.0F38.W0 52 /r, on three registers and without a mask */
    if (code[0] != 0x62 || (code[1] & 15) != 2 || (code[2] & 0x87) != 6 || (code[3] & 0xf7) != 0x40
        || code[4] != 0x52 || code[5] < 0xc0)
        abort();
    const int p = ~code[1], sum = (code[5] >> 3 & 7) | (p >> 4 & 8) | (p & 16);
    const int first = (~code[2] >> 3 & 15) | (~code[3] << 1 & 16), second = (code[5] & 7) | (p >> 2 & 24);
    uint32_t a[16], b[16];
    float c[16];
    move((char *)machine->fpregs, first, a, 0);
    move((char *)machine->fpregs, second, b, 0);
    move((char *)machine->fpregs, sum, c, 0);
    for (int i = 0; i < 16; i++)
        c[i] = fmaf(widened(a[i] << 16), widened(b[i] << 16),
                    fmaf(widened(a[i] & 0xffff0000), widened(b[i] & 0xffff0000), c[i]));
    move((char *)machine->fpregs, sum, c, 1);
    machine->gregs[REG_RIP] += 6;
    trapped++;
}

void install(void)
{
    starts[1] = 160;
    for (unsigned part = 2, other; part < 8; part++)
        __cpuid_count(13, part, other, starts[part], other, other);
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = emulate, .sa_flags = SA_SIGINFO}, NULL);
}
