/* The mean squared error of each particle's logistic network, on one core. */
#include <stdlib.h>

#include "blocks.h"
#include "clock.h"

/* Krpan and Jakobović's sequential program: one sample and one neuron at a time. */
void by_samples(const long *sizes, long depth, long widest, const float *positions, long particles,
                long size, const float *x, const float *y, long samples, double *errors)
{
    TIMED;
    for (int p = 0; p < particles; p++) {
        double sum = 0;
        for (int s = 0; s < samples; s++) {
            float layers[2][widest];
            const float *w = positions + (long)p * size, *in = x + (long)s * sizes[0];
            for (int l = 0; l < depth; l++) {
                const int fan_in = sizes[l], fan_out = sizes[l + 1];
                float *restrict out = layers[l % 2];
                for (int j = 0; j < fan_out; j++) {
                    float z = w[fan_in * fan_out + j];
                    for (int k = 0; k < fan_in; k++)
                        z += in[k] * w[k * fan_out + j];
                    out[j] = 1 / (1 + expf(-z));
                }
                w += (fan_in + 1) * fan_out;
                in = out;
            }
            for (int j = 0; j < sizes[depth]; j++) {
                const float error = in[j] - y[(long)s * sizes[depth] + j];
                sum += error * error;
            }
        }
        errors[p] = sum / samples / sizes[depth];
    }
}

/* Takes every particle through one block of samples, and then the next. */
void by_blocks(const long *sizes, long depth, long widest, const float *positions, long particles,
               long size, const float *x, const float *y, long samples, double *errors)
{
    TIMED;
    Unit *inputs = aligned_alloc(sizeof(Unit), 4 * widest * sizeof(Unit)), *targets = inputs + widest;
    for (long p = 0; p < particles; p++)
        errors[p] = 0;
    for (long first = 0; first < samples; first += BLOCK) {
        const int count = samples - first < BLOCK ? samples - first : BLOCK;
        gather(inputs, x + first * sizes[0], sizes[0], count);
        gather(targets, y + first * sizes[depth], sizes[depth], count);
        for (long p = 0; p < particles; p++) {
            const float *w = positions + p * size;
            Unit *in = inputs;
            for (long l = 0; l < depth; l++) {
                Unit *out = inputs + (2 + l % 2) * widest;
                forward(w, in, out, sizes[l], sizes[l + 1]);
                w += (sizes[l] + 1) * sizes[l + 1];
                in = out;
            }
            float sum = 0;
            for (long j = 0; j < sizes[depth]; j++)
                for (int s = 0; s < count; s++)
                    sum += (in[j][s] - targets[j][s]) * (in[j][s] - targets[j][s]);
            errors[p] += (double)sum / samples / sizes[depth];
        }
    }
    free(inputs);
}
