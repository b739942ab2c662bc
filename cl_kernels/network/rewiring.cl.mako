## Drops a share of a sparse layer's weights and grows as many new ones, at zero. See layers/sparse.mako.
##
## A work-item owns an output unit, which keeps its number of inputs. It drops its weights nearest zero.
## SET grows at random, and RigL where the gradient over some samples is largest; ties go to the lower input.
## A weight that was just dropped does not grow again. `scores`, `dropped` and `grown` have an element for
## each weight. Parameters: dtype, lanes, and `rule`, which is "set" or "rigl".
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="heap" file="/lib/heap.mako"/>
<%namespace name="draws" file="/lib/random.mako"/>
<%namespace name="products" file="/lib/dots.mako"/>
${types.declare(dtype, lanes)}
${heap.declare("real", lambda a, b: f"({a}) > ({b})")}
#define MAGNITUDE(x) MAX(x, -(x))

% if rule == "set":
${draws.declare()}
// Draws `count` of the inputs that are not among the `sources`, in order, by Floyd's method.
INLINE void grow(__global const int *sources, const long present, const long fan_in, __global int *grown,
                 const long count, const uint key, const uint unit)
{
    for (long i = 0; i < count; i++) {
        const uint highest = fan_in - present - count + i;
        const int drawn = (ulong)random_bits(key, unit, i) * (highest + 1) >> 32;
        long place = i;
        while (place && grown[place - 1] > drawn)
            place--;
        const int is_taken = place && grown[place - 1] == drawn;
        for (long later = i; !is_taken && later > place; later--)
            grown[later] = grown[later - 1];
        grown[is_taken ? i : place] = is_taken ? highest : drawn;
    }
    for (long i = 0, passed = 0; i < count; grown[i++] += passed)  // so far they count the free inputs
        while (passed < present && sources[passed] <= grown[i] + passed)
            passed++;
}
% else:
${products.declare(lanes)}
% endif

// `share` and `rounding` are in 65536ths. The layer's weights are at `weights` in each of the state's `arrays`.
__kernel void rewire(__global real *state, const long size, const int arrays, const long weights,
                     __global int *links, const long pointers, const long sources, const long fan_in,
                     __global real *scores, __global int *dropped, __global int *grown,
% if rule == "rigl":
                     __global const real *acts, const long inputs_at, const long input_jump,
                     __global const real *deltas, const long deltas_at, const long delta_jump,
                     const long unit_stride, const long runs, const long run,
% endif
                     const long share, const long rounding, const uint key, const long first_unit, const long end_unit)
{
    const long j = first_unit + get_global_id(0);
    if (j >= end_unit)
        return;
    const long first = links[pointers + j], end = links[pointers + j + 1], present = end - first;
    const long count = MIN(((share * end + rounding) >> 16) - ((share * first + rounding) >> 16), fan_in - present);
    if (!count)
        return;
    __global int *own = links + sources + first;
    __global real *w = state + weights + first;
    scores += first, dropped += first, grown += first;
    for (long e = 0, found = 0; e < present; e++)
        found = offer(scores, dropped, found, count, -MAGNITUDE(w[e]), e);
    sort_by_index(scores, dropped, count);
% if rule == "set":
    grow(own, present, fan_in, grown, count, key, j);
% else:
    for (long k = 0, found = 0, passed = 0; k < fan_in; k += LANES) {
        long offsets[LANES];
        for (int i = 0; i < LANES; i++)
            offsets[i] = MIN(k + i, fan_in - 1) * unit_stride;
        const union { vec all; real each[LANES]; } gradients = {
            dots(deltas + deltas_at + j * unit_stride, delta_jump, acts + inputs_at, input_jump, offsets, runs, run)};
        #pragma unroll 1
        for (int i = 0; i < MIN(LANES, fan_in - k); i++)
            if (passed < present && own[passed] == k + i)
                passed++;
            else
                found = offer(scores, grown, found, count, MAGNITUDE(gradients.each[i]), k + i);
    }
    sort_by_index(scores, grown, count);
% endif

    // The weights that stay close up, and then make room for the new ones from the back.
    for (long e = 0, gone = 0; e < present; e++) {
        if (gone < count && dropped[gone] == e) {
            gone++;
            continue;
        }
        own[e - gone] = own[e];
        for (int array = 0; array < arrays; array++)
            w[array * size + e - gone] = w[array * size + e];
    }
    for (long e = present - 1, left = count; left; e--) {
        const int is_new = e < left || grown[left - 1] > own[e - left];
        own[e] = is_new ? grown[left - 1] : own[e - left];
        for (int array = 0; array < arrays; array++)
            w[array * size + e] = is_new ? 0 : w[array * size + e - left];
        left -= is_new;
    }
}
