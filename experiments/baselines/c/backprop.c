/* Gradient descent on the squared error of a logistic network.
 * `weights` holds, layer after layer, the (fan_in, fan_out) weights by row and then the biases. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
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
static void add_gradients(const long *sizes, long depth, const float *weights, float *target, double scale,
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

/* What the threads of one fit share. They last for all of its epochs. */
typedef struct {
    const long *sizes;
    long depth, count, samples, epochs, threads;
    float *weights, *total, *emitted;
    const float *x, *y;
    double scale;
    pthread_mutex_t lock;
    atomic_long started, arrivals;
} Team;

/* Waits until every thread has come here as often as this one. */
static void meet(Team *team)
{
    const long all = (atomic_fetch_add(&team->arrivals, 1) / team->threads + 1) * team->threads;
    while (atomic_load(&team->arrivals) < all)
        sched_yield();
}

static void add_to(float *restrict total, const float *restrict part, long count)
{
    for (long i = 0; i < count; i++)
        total[i] += part[i];
}

static void *take_part(void *argument)
{
    Team *team = argument;
    const long *sizes = team->sizes, depth = team->depth, count = team->count, bytes = count * sizeof(float);
    const long thread = atomic_fetch_add(&team->started, 1);
    const long first = team->samples * thread / team->threads, end = team->samples * (thread + 1) / team->threads;
    float *own = malloc(bytes);
    for (long epoch = 0; epoch < team->epochs; epoch++) {
        if (team->emitted) {
            for (long s = first; s < end; s++)
                add_gradients(sizes, depth, team->weights, memset(team->emitted + s * count, 0, bytes), team->scale,
                              team->x + s * sizes[0], team->y + s * sizes[depth], 1);
        } else {
            add_gradients(sizes, depth, team->weights, memset(own, 0, bytes), team->scale,
                          team->x + first * sizes[0], team->y + first * sizes[depth], end - first);
            pthread_mutex_lock(&team->lock);
            add_to(team->total, own, count);
            pthread_mutex_unlock(&team->lock);
        }
        meet(team);
        if (thread == 0) {
            for (long s = 0; team->emitted && s < team->samples; s++)
                add_to(team->total, team->emitted + s * count, count);
            add_to(team->weights, team->total, count);
            memset(team->total, 0, bytes);
        }
        meet(team);
    }
    free(own);
    return NULL;
}

/* A step on the mean gradient of all samples each epoch. The caller is one of the `threads`.
 * Each adds its samples' gradient to the total under a mutex. With `maps`, each sample's gradient is
 * emitted instead, and one thread reduces them all, as in Kharbanda and Campbell's map-reduce. */
void batch_epochs(const long *sizes, long depth, float *weights, const float *x, const float *y,
                  long samples, double rate, long epochs, long threads, long maps)
{
    const long count = count_weights(sizes, depth), emitted = maps * samples * count;
    float *room = malloc((count + emitted) * sizeof(float));
    memset(room + count, 1, emitted * sizeof(float)); /* A long fit would not notice fresh pages. */
    TIMED;
    Team team = {sizes, depth, count, samples, epochs, threads, weights, memset(room, 0, count * sizeof(float)),
                 maps ? room + count : NULL, x, y, -rate / samples, PTHREAD_MUTEX_INITIALIZER};
    pthread_t helpers[threads];
    for (long t = 1; t < threads; t++)
        pthread_create(helpers + t, NULL, take_part, &team);
    take_part(&team);
    for (long t = 1; t < threads; t++)
        pthread_join(helpers[t], NULL);
    free(room);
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
