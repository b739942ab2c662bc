/* The mean squared error of each particle's logistic network: one core, one sample at a time. */
#include <math.h>

void fitness(const long *sizes, long depth, long widest, const float *positions, long particles,
             long size, const float *x, const float *y, long samples, double *errors)
{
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
