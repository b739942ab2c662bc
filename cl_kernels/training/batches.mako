## The start of an epoch, by one work-item: shuffle a model's rows, and give each batch its ``Step``.
## training/batching.py is the host's side of it. It needs judge.mako's type `wide`.
##
## The shuffle is exactly that of NumPy's RandomState.permutation. A `generator` is the state of a
## Mersenne Twister, followed by the place of its next word.
<%def name="declare()">
#define WORDS 624
#define LAG 397

INLINE uint twisted(const uint word, const uint next, const uint far)
{
    return far ^ ((word & 0x80000000u) | (next & 0x7fffffffu)) >> 1 ^ (0x9908b0dfu & -(next & 1));
}

INLINE void twist(__global uint *words)
{
    for (int k = 0; k < WORDS - LAG; k++)
        words[k] = twisted(words[k], words[k + 1], words[k + LAG]);
    for (int k = WORDS - LAG; k < WORDS - 1; k++)
        words[k] = twisted(words[k], words[k + 1], words[k + LAG - WORDS]);
    words[WORDS - 1] = twisted(words[WORDS - 1], words[0], words[LAG - 1]);
}

INLINE uint tempered(uint word)
{
    word ^= word >> 11;
    word ^= word << 7 & 0x9d2c5680u;
    word ^= word << 15 & 0xefc60000u;
    return word ^ word >> 18;
}

INLINE void shuffle_rows(__global int *order, const uint rows, __global uint *words)
{
    uint place = words[WORDS], last = rows - 1;
    // A draw is masked to the bits of `last`, and drawn again if it is greater. That takes no branch.
    #pragma unroll 1
    for (uint mask = INT_MAX; mask; mask >>= 1)
        while (last > mask >> 1) {
            if (place == WORDS) {
                twist(words);
                place = 0;
            }
            const uint draw = tempered(words[place++]) & mask, other = MIN(draw, last);
            const int row = order[other];
            order[other] = order[last];
            order[last] = row;
            last -= draw <= last;
        }
    words[WORDS] = place;
}

// `planned` has the steps as far as the host knows them. It cannot weigh batches that are yet to be drawn.
OUTLINE void begin_epoch(__global int *order, const long rows, const long batch, __global uint *generator,
                         __global const real *weights, __global const real *planned, __global real *steps)
{
    if (generator)
        shuffle_rows(order, rows, generator);
    #pragma unroll 1
    for (long first = 0; first < rows; first += batch, planned += 4, steps += 4) {
        for (int i = 0; i < 4; i++)
            steps[i] = planned[i];
        if (!generator || !weights)
            continue;
        const long count = MIN(batch, rows - first);
        wide total = 0;
        #pragma unroll 1
        for (long s = first; s < first + count; s++)
            total += weights[order[s]];
        const wide scale = total > 0 ? 1 / total : 0;
        steps[1] = scale;
        steps[2] = scale * count / rows;
    }
}
</%def>
