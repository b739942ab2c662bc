## Lines that repeat the one before, shifted by one place, as the rows of a stencil do.
##
## If a line of A does, and so do all the lines of B that it takes, then C's line does too. It then needs
## no accumulator and no sort: each term goes to the same slot as in the line before. A run of such
## lines is made ABREAST at a time, so that they share the loops and the lookups.
<%namespace name="product" file="/sparse/product.mako"/>
<%! ABREAST = 4 %>

<%def name="declare()">
#define MOST_TERMS 1024  // of a line
#define MOST_SLOTS 256

INLINE int is_shifted(__global const int *pointers, __global const int *indices, const long line)
{
    const long first = pointers[line], count = pointers[line + 1] - first;
    if (!line || count != first - pointers[line - 1])
        return 0;
    #pragma unroll 1
    for (long p = first; p < first + count; p++)
        if (indices[p] != indices[p - count] + 1)
            return 0;
    return 1;
}

__kernel void find_shifts(__global const int *b_pointers, __global const int *b_indices, const long b_lines,
                          __global uchar *restrict shifted)
{
    EACH(line, b_lines)
        shifted[line] = is_shifted(b_pointers, b_indices, line);
}

INLINE int repeats(__global const int *a_pointers, __global const int *a_indices,
                   __global const uchar *shifted, const long line)
{
    const long first = a_pointers[line], count = a_pointers[line + 1] - first;
    if (!line || count != first - a_pointers[line - 1])
        return 0;
    #pragma unroll 1
    for (long p = first; p < first + count; p++)
        if (a_indices[p] != a_indices[p - count] + 1 || !shifted[a_indices[p]])
            return 0;
    return 1;
}
#define REPEATS(line) repeats(a_pointers, a_indices, shifted, line)

// Fills the lines from..to, which are at least ${ABREAST} and each repeat the one before.
OUTLINE void fill_run(${product.operands()}, ${product.result()}, const long from, const long to)
{
    const long a_count = a_pointers[from + 1] - a_pointers[from], count = c_pointers[from + 1] - c_pointers[from];
    __global const int *pattern = c_indices + c_pointers[from - 1];
    uchar slots[MOST_TERMS];
    element sums[MOST_SLOTS][${ABREAST}];
    for (long p = a_pointers[from - 1], term = 0; p < a_pointers[from]; p++)
        #pragma unroll 1
        for (long q = b_pointers[a_indices[p]]; q < b_pointers[a_indices[p] + 1]; q++)
            slots[term++] = count_below(pattern, count, b_indices[q]);
    for (long i = 0; i < count; i++)
        ${" = ".join(f"sums[i][{r}]" for r in range(ABREAST))} = ZERO;
    for (long next = from; next < to; next += ${ABREAST}) {
        const long line = MIN(next, to - ${ABREAST});  // the last lines may be made twice
        const uchar *slot = slots;
        #pragma unroll 1
        for (long p = a_pointers[line], a_end = p + a_count; p < a_end; p++) {
            const element ${", ".join(f"a{r} = a_values[p + {r} * a_count]" for r in range(ABREAST))};
            const long first = b_pointers[a_indices[p]], b_count = b_pointers[a_indices[p] + 1] - first;
            #pragma clang loop vectorize(disable) unroll(disable)
            for (__global const element *b = b_values + first, *end = b + b_count; b < end; b++) {
                element *sum = sums[*slot++];
% for r in range(ABREAST):
                sum[${r}] = MAD(sum[${r}], a${r}, b[${r} * b_count]);
% endfor
            }
        }
        int ${", ".join(f"kept{r} = 0" for r in range(ABREAST))};
        #pragma clang loop vectorize(disable) unroll(disable)
        for (long i = 0, at = c_pointers[line]; i < count; i++, at++) {
            const int index = pattern[i] + (line - from + 1);
            FETCH_RESULT(at + ${ABREAST - 1} * i + ${ABREAST} * count);
% for r in range(ABREAST):
            const element value${r} = FINISHED(sums[i][${r}], line + ${r}, index + ${r});
            c_indices[at + ${r} * count] = index + ${r};
            c_values[at + ${r} * count] = value${r};
            kept${r} += IS_NONZERO(value${r});
% endfor
            ${" = ".join(f"sums[i][{r}]" for r in range(ABREAST))} = ZERO;
        }
% for r in range(ABREAST):
        kept[line + ${r}] = kept${r};
% endfor
    }
}
</%def>

## The start of the symbolic pass's loop. `previous` is the last line that this thread did.
<%def name="count()">\
        const int follows = previous == line - 1;
        previous = line;
        if (follows && REPEATS(line)) {
            counts[line] = counts[line - 1];
            continue;
        }
</%def>

## The same for the numeric pass.
<%def name="fill()">\
        const int may_repeat = previous == line - 1 && work[line + 1] - work[line] <= MOST_TERMS
                               && c_pointers[line] - c_pointers[line - 1] <= MOST_SLOTS;
        long run_end = previous = line;
        while (may_repeat && run_end < last_line && REPEATS(run_end))
            run_end++;
        if (run_end - line >= ${ABREAST}) {
            for (long i = line; !counted && i < run_end; i++)
                c_pointers[i + 1] = c_pointers[i] + (c_pointers[i] - c_pointers[i - 1]);
            fill_run(a_pointers, a_indices, a_values, b_pointers, b_indices, b_values, lines, length,
                     c_pointers, c_indices, c_values, kept, bias, bias_along, cap, line, run_end);
            previous = line = run_end - 1;
            continue;
        }
</%def>
