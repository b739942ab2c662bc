/* One-step contrastive divergence on all rows at once, with the toolkit's own random draws, so that
 * the results can be compared. The layers are equally wide; `weights` is visible × hidden. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static uint32_t scramble(uint32_t x)
{
    x = (x ^ x >> 16) * 0x85ebca6bu;
    x = (x ^ x >> 13) * 0xc2b2ae35u;
    return x ^ x >> 16;
}

/* Turns chances into zeros and ones. */
void sample(float *chances, long rows, long width, long seed, long draw)
{
    const uint32_t key = seed + (uint32_t)draw * 0x9e3779b9u;
    for (uint32_t r = 0; r < rows; r++, chances += width) {
        const uint32_t stream = scramble(r * 0x9e3779b9u + scramble(~key));
        for (uint32_t j = 0; j < width; j++)
            chances[j] = (int)(scramble(scramble(j ^ key) ^ stream) >> 8) * 0x1p-24f < chances[j];
    }
}

void up(const float *weights, const float *bias, const float *v, float *restrict h, long rows, long width)
{
    for (long r = 0; r < rows; r++, v += width, h += width) {
        memcpy(h, bias, width * sizeof(float));
        for (long k = 0; k < width; k++)
            for (long j = 0; j < width; j++)
                h[j] += v[k] * weights[k * width + j];
        for (long j = 0; j < width; j++)
            h[j] = 1 / (1 + expf(-h[j]));
    }
}

static void down(const float *weights, const float *bias, const float *h, float *v, long rows, long width)
{
    for (long r = 0; r < rows; r++, v += width, h += width)
        for (long k = 0; k < width; k++) {
            float sum = 0;
            #pragma omp simd reduction(+ : sum)
            for (long j = 0; j < width; j++)
                sum += h[j] * weights[k * width + j];
            v[k] = 1 / (1 + expf(-sum - bias[k]));
        }
}

void train(float *restrict weights, float *hidden_bias, float *visible_bias, const float *x, long rows,
           long width, double rate, long epochs, long seed)
{
    const long size = rows * width;
    float *h = malloc(3 * size * sizeof(float)), *v = h + size, *g = v + size;
    const float share = rate / rows;
    for (long epoch = 0; epoch < epochs; epoch++) {
        up(weights, hidden_bias, x, h, rows, width);
        memcpy(g, h, size * sizeof(float));
        sample(g, rows, width, seed, 2 * epoch);
        down(weights, visible_bias, g, v, rows, width);
        sample(v, rows, width, seed, 2 * epoch + 1);
        up(weights, hidden_bias, v, g, rows, width);
        for (long r = 0; r < size; r += width)
            for (long k = 0; k < width; k++) {
                const float data = share * x[r + k], model = share * v[r + k];
                for (long j = 0; j < width; j++)
                    weights[k * width + j] += data * h[r + j] - model * g[r + j];
                visible_bias[k] += data - model;
                hidden_bias[k] += share * (h[r + k] - g[r + k]);
            }
    }
    free(h);
}
