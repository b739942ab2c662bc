/* A logistic layer on BLOCK samples at once. Samples are innermost, so every loop is a vector's. */
#include <math.h>

#define BLOCK 64
#define EACH_SAMPLE for (int s = 0; s < BLOCK; s++)

typedef float Unit[BLOCK];

/* Turns `count` rows of `width` values. The rest of the block is 0. */
static void gather(Unit *restrict units, const float *rows, long width, long count)
{
    for (long k = 0; k < width; k++)
        EACH_SAMPLE
            units[k][s] = s < count ? rows[s * width + k] : 0;
}

/* `w` has the (fan_in, fan_out) weights by row, and then the biases. */
static void forward(const float *w, const Unit *in, Unit *restrict out, long fan_in, long fan_out)
{
    for (long j = 0; j < fan_out; j++) {
        Unit z;
        EACH_SAMPLE
            z[s] = -w[fan_in * fan_out + j];
        for (long k = 0; k < fan_in; k++)
            EACH_SAMPLE
                z[s] -= w[k * fan_out + j] * in[k][s];
        EACH_SAMPLE
            out[j][s] = z[s] < 80 ? z[s] : 80;
    }
    float *all = (float *)out;
    for (long i = 0; i < fan_out * BLOCK; i++)
        all[i] = 1 / (1 + expf(all[i]));
}
