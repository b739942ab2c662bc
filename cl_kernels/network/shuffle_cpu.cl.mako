## Shuffles the rows of each model of a cohort, exactly as NumPy's RandomState.permutation would.
##
## A work-item owns one of the `live` models: its row of `orders`, and its generator. That is the state of
## a Mersenne Twister, followed by the place of its next word.
<%namespace name="types" file="/lib/types.mako"/>
${types.basics()}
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

__kernel SLICEABLE void shuffle_rows(__global int *orders, const int rows, __global uint *generators,
                                     __global const int *live)
{
    const long model = live[get_global_id(0)];
    __global int *order = orders + model * rows;
    __global uint *words = generators + model * (WORDS + 1);
    uint place = words[WORDS], last = rows - 1;
    // A draw is masked to the bits of `last`, and drawn again if it is greater. That takes no branch.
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
