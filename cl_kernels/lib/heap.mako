## Keeps the best few of many (score, index) pairs, in two arrays. A higher score is better, and of equal
## scores the lower index. `is_above(a, b)` gives the C condition that one score is higher than another.

<%def name="declare(score, is_above)">
#define IS_BETTER(a, i, b, j) ((${is_above("a", "b")}) || (!(${is_above("b", "a")}) && (i) < (j)))

## Each puts a pair at `place` in a heap of `count`, or further down. The root is the worst, or the last.
% for name, stays_below in (("sift", "IS_BETTER(a, i, b, j)"), ("sift_by_index", "(i) < (j)")):
#define STAYS_BELOW(a, i, b, j) (${stays_below})
INLINE void ${name}(__global ${score} *scores, __global int *indices, const long count, long place,
                    const ${score} score, const int index)
{
    for (long child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && STAYS_BELOW(scores[child], indices[child], scores[child + 1], indices[child + 1]);
        if (!STAYS_BELOW(score, index, scores[child], indices[child]))
            break;
        scores[place] = scores[child];
        indices[place] = indices[child];
    }
    scores[place] = score;
    indices[place] = index;
}
#undef STAYS_BELOW
% endfor

// Takes a pair in if it is among the best `room`, which is at least 1. Returns the new `count`.
INLINE long offer(__global ${score} *scores, __global int *indices, long count, const long room,
                  const ${score} score, const int index)
{
    if (count < room) {
        scores[count] = score;
        indices[count++] = index;
        for (long place = count == room ? room / 2 : 0; place--;)
            sift(scores, indices, count, place, scores[place], indices[place]);
    } else if (IS_BETTER(score, index, scores[0], indices[0])) {
        sift(scores, indices, count, 0, score, index);
    }
    return count;
}

INLINE void sort_by_index(__global ${score} *scores, __global int *indices, long count)
{
    for (long place = count / 2; place--;)
        sift_by_index(scores, indices, count, place, scores[place], indices[place]);
    while (--count > 0) {
        const ${score} score = scores[count];
        const int index = indices[count];
        scores[count] = scores[0];
        indices[count] = indices[0];
        sift_by_index(scores, indices, count, 0, score, index);
    }
}
</%def>
