/* Gradient descent on the squared error of a logistic network.
 * `weights` holds, layer after layer, the (fan_in, fan_out) weights by row and then the biases. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "blocks.h"
#include "clock.h"

static long count_weights(const long *sizes, long depth)
{
    long count = 0;
    for (long l = 0; l < depth; l++)
        count += (sizes[l] + 1) * sizes[l + 1];
    return count;
}

/* Adds `scale` times each sample's gradient to `target`, which may be the weights themselves. */
void add_gradients(const long *sizes, long depth, const float *weights, float *target, double scale,
                   const float *x, const float *y, long samples)
{
    long units = 0;
    for (long l = 0; l <= depth; l++)
        units += sizes[l];
    float outputs[units], deltas[units];
    for (long s = 0; s < samples; s++) {
        long at = 0, place = 0;
        memcpy(outputs, x + s * sizes[0], sizes[0] * sizeof(float));
        for (long l = 0; l < depth; l++) {
            const long fan_in = sizes[l], fan_out = sizes[l + 1];
            const float *w = weights + place, *in = outputs + at;
            float *restrict out = outputs + at + fan_in;
            memcpy(out, w + fan_in * fan_out, fan_out * sizeof(float));
            for (long k = 0; k < fan_in; k++)
                for (long j = 0; j < fan_out; j++)
                    out[j] += in[k] * w[k * fan_out + j];
            for (long j = 0; j < fan_out; j++)
                out[j] = 1 / (1 + expf(-out[j]));
            at += fan_in;
            place += (fan_in + 1) * fan_out;
        }
        for (long j = 0; j < sizes[depth]; j++) {
            const float out = outputs[at + j];
            deltas[at + j] = (float)scale * (out - y[s * sizes[depth] + j]) * out * (1 - out);
        }
        for (long l = depth - 1; l >= 0; l--) {
            const long fan_in = sizes[l], fan_out = sizes[l + 1];
            const float *restrict delta = deltas + at;
            at -= fan_in;
            place -= (fan_in + 1) * fan_out;
            for (long k = 0; k <= fan_in; k++) {
                const float *w = weights + place + k * fan_out, in = k < fan_in ? outputs[at + k] : 1;
                float *moved = target + place + k * fan_out;
                if (l > 0 && k < fan_in) {
                    float sum = 0;
                    for (long j = 0; j < fan_out; j++)
                        sum += w[j] * delta[j];
                    deltas[at + k] = sum * in * (1 - in);
                }
                for (long j = 0; j < fan_out; j++)
                    moved[j] += in * delta[j];
            }
        }
    }
}

/* A step after each sample. */
void online_epochs(const long *sizes, long depth, float *weights, const float *x, const float *y,
                   long samples, double rate, long epochs)
{
    TIMED;
    while (epochs--)
        add_gradients(sizes, depth, weights, weights, -rate, x, y, samples);
}

typedef struct {
    const long *sizes;
    long depth, count, samples;
    const float *weights, *x, *y;
    float *total;
    double scale;
    pthread_mutex_t *lock;
} Share;

static void *add_share(void *argument)
{
    const Share *share = argument;
    float *own = calloc(share->count, sizeof(float));
    add_gradients(share->sizes, share->depth, share->weights, own, share->scale, share->x, share->y,
                  share->samples);
    pthread_mutex_lock(share->lock);
    for (long i = 0; i < share->count; i++)
        share->total[i] += own[i];
    pthread_mutex_unlock(share->lock);
    free(own);
    return NULL;
}

/* A step on the mean gradient of all samples each epoch. The caller is one of the `threads`. */
void batch_epochs(const long *sizes, long depth, float *weights, const float *x, const float *y,
                  long samples, double rate, long epochs, long threads)
{
    TIMED;
    const long count = count_weights(sizes, depth);
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_t helpers[threads];
    Share shares[threads];
    for (long epoch = 0; epoch < epochs; epoch++) {
        float *total = calloc(count, sizeof(float));
        for (long t = threads - 1; t >= 0; t--) {
            const long first = samples * t / threads, end = samples * (t + 1) / threads;
            shares[t] = (Share){sizes, depth, count, end - first, weights, x + first * sizes[0],
                                y + first * sizes[depth], total, -rate / samples, &lock};
            if (t > 0)
                pthread_create(helpers + t, NULL, add_share, shares + t);
        }
        add_share(shares);
        for (long t = 1; t < threads; t++)
            pthread_join(helpers[t], NULL);
        for (long i = 0; i < count; i++)
            weights[i] += total[i];
        free(total);
    }
}

/* The same on one thread, with samples innermost. Each weight's gradient is a row of partial sums. */
void batch_epochs_by_blocks(const long *sizes, long depth, float *weights, const float *x, const float *y,
                            long samples, double rate, long epochs)
{
    TIMED;
    enum { PARTS = 16 };
    const long count = count_weights(sizes, depth), blocks = (samples + BLOCK - 1) / BLOCK;
    const long given = sizes[0] + sizes[depth];
    long units = 0;
    for (long l = 1; l <= depth; l++)
        units += sizes[l];
    Unit *outputs = aligned_alloc(sizeof(Unit), (2 * units + blocks * given + 1) * sizeof(Unit));
    Unit *deltas = outputs + units, *ones = deltas + units, *data = ones + 1;
    float (*sums)[PARTS] = aligned_alloc(sizeof *sums, count * sizeof *sums);
    EACH_SAMPLE
        (*ones)[s] = 1;
    for (long b = 0; b < blocks; b++) {
        gather(data + b * given, x + b * BLOCK * sizes[0], sizes[0], samples - b * BLOCK);
        gather(data + b * given + sizes[0], y + b * BLOCK * sizes[depth], sizes[depth], samples - b * BLOCK);
    }
    while (epochs--) {
        memset(sums, 0, count * sizeof *sums);
        for (long b = 0; b < blocks; b++) {
            Unit *inputs = data + b * given, *targets = inputs + sizes[0];
            long at = 0, place = 0;
            for (long l = 0; l < depth; l++) {
                forward(weights + place, l ? outputs + at - sizes[l] : inputs, outputs + at, sizes[l], sizes[l + 1]);
                at += sizes[l + 1];
                place += (sizes[l] + 1) * sizes[l + 1];
            }
            const int live = samples - b * BLOCK < BLOCK ? samples - b * BLOCK : BLOCK;
            for (long j = 0, last = at - sizes[depth]; j < sizes[depth]; j++)
                EACH_SAMPLE {
                    const float out = outputs[last + j][s];
                    deltas[last + j][s] = (s < live) * (out - targets[j][s]) * out * (1 - out);
                }
            for (long l = depth - 1; l >= 0; l--) {
                const long fan_in = sizes[l], fan_out = sizes[l + 1];
                at -= fan_out;
                place -= (fan_in + 1) * fan_out;
                const Unit *delta = deltas + at;
                for (long k = 0; k <= fan_in; k++) {
                    Unit in, back = {0};
                    memcpy(in, k == fan_in ? ones : l ? outputs + at - fan_in + k : inputs + k, sizeof in);
                    for (long j = 0; j < fan_out; j++) {
                        float *restrict sum = sums[place + k * fan_out + j];
                        #pragma GCC unroll 1
                        for (int s = 0; s < PARTS; s++)
                            sum[s] += in[s] * delta[j][s] + in[s + 16] * delta[j][s + 16]
                                + in[s + 32] * delta[j][s + 32] + in[s + 48] * delta[j][s + 48];
                    }
                    if (l == 0 || k == fan_in)
                        continue;
                    for (long j = 0; j < fan_out; j++)
                        EACH_SAMPLE
                            back[s] += weights[place + k * fan_out + j] * delta[j][s];
                    EACH_SAMPLE
                        deltas[at - fan_in + k][s] = back[s] * in[s] * (1 - in[s]);
                }
            }
        }
        for (long i = 0; i < count; i++) {
            float sum = 0;
            for (int s = 0; s < PARTS; s++)
                sum += sums[i][s];
            weights[i] -= (float)(rate / samples) * sum;
        }
    }
    free(outputs);
    free(sums);
}
