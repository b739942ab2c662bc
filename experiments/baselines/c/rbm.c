/* One-step contrastive divergence with a step after each row, and with the toolkit's own random draws, so that
 * the results can be compared. The layers are equally wide; `weights` is visible × hidden. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "clock.h"

static uint32_t scramble(uint32_t x)
{
    x = (x ^ x >> 16) * 0x85ebca6bu;
    x = (x ^ x >> 13) * 0xc2b2ae35u;
    return x ^ x >> 16;
}

/* Turns one row's chances into zeros and ones. */
void sample(float *chances, long row, long width, long seed, long draw)
{
    const uint32_t key = seed + (uint32_t)draw * 0x9e3779b9u;
    const uint32_t stream = scramble((uint32_t)row * 0x9e3779b9u + scramble(~key));
    for (uint32_t j = 0; j < (uint32_t)width; j++)
        chances[j] = (int)(scramble(scramble(j ^ key) ^ stream) >> 8) * 0x1p-24f < chances[j];
}

static void logistic(float *sums, long width)
{
    for (long j = 0; j < width; j++)
        sums[j] = 1 / (1 + expf(-sums[j]));
}

static void up(const float *weights, const float *bias, const float *v, float *restrict h, long width)
{
    memcpy(h, bias, width * sizeof(float));
    for (long k = 0; k < width; k++)
        for (long j = 0; j < width; j++)
            h[j] += v[k] * weights[k * width + j];
    logistic(h, width);
}

static void down(const float *weights, const float *bias, const float *h, float *restrict v, long width)
{
    for (long k = 0; k < width; k++) {
        float sum = bias[k];
        for (long j = 0; j < width; j++)
            sum += h[j] * weights[k * width + j];
        v[k] = sum;
    }
    logistic(v, width);
}

/* Trains one machine, and leaves its hidden units' chances for the rows in `above`. */
void train(float *restrict weights, float *hidden_bias, float *visible_bias, const float *x, float *above,
           long rows, long width, double rate, long epochs, long seed)
{
    TIMED;
    float h[width], v[width], g[width];
    const float step = rate;
    for (long epoch = 0; epoch < epochs; epoch++)
        for (long r = 0; r < rows; r++) {
            const float *row = x + r * width;
            up(weights, hidden_bias, row, h, width);
            memcpy(g, h, sizeof h);
            sample(g, r, width, seed, 2 * epoch);
            down(weights, visible_bias, g, v, width);
            sample(v, r, width, seed, 2 * epoch + 1);
            up(weights, hidden_bias, v, g, width);
            for (long k = 0; k < width; k++) {
                const float data = step * row[k], model = step * v[k];
                for (long j = 0; j < width; j++)
                    weights[k * width + j] += data * h[j] - model * g[j];
                visible_bias[k] += data - model;
                hidden_bias[k] += step * (h[k] - g[k]);
            }
        }
    for (long r = 0; r < rows; r++)
        up(weights, hidden_bias, x + r * width, above + r * width, width);
}
