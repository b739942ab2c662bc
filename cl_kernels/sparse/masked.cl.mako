## A product at the places of a mask alone. C has the mask's pointers and indices, in order. A place that the
## mask repeats gets a zero. A work-item owns one place, of those from `first` on, at a time.
##
## Parameters: family, dtype, and `operands`, which is one of
##   "sparse"  A and B are both by lines, and B is in order;
##   "mixed"   A is by lines, and `b` is dense with `length` elements in a line;
##   "dense"   `a` has `depth` elements for each line of C, and `b` as many for each index.
<%namespace name="product" file="/sparse/product.mako"/>
<%namespace name="sparse" file="/sparse/matrix.mako"/>
${product.declare(family, dtype, False)}

__kernel void masked(${sparse.matrix("a_")}, ${sparse.matrix("b_")}, const long lines, const long length, const long depth,
                     __global const int *c_pointers, __global const int *c_indices, __global element *c_values,
                     const long first, const long count)
{
    EACH(number, count) {
        const long place = first + number, line = LINE_OF(c_pointers, lines, place), index = c_indices[place];
        element sum = ZERO;
        if (place == c_pointers[line] || c_indices[place - 1] != index)
% if operands == "dense":
            for (long k = 0; k < depth; k++)
                sum = MAD(sum, a_values[line * depth + k], b_values[index * depth + k]);
% else:
            for (long p = a_pointers[line]; p < a_pointers[line + 1]; p++) {
                const long k = a_indices[p];
% if operands == "mixed":
                sum = MAD(sum, a_values[p], b_values[k * length + index]);
% else:
                const long start = b_pointers[k], end = b_pointers[k + 1];
                for (long q = start + count_below(b_indices + start, end - start, index); q < end && b_indices[q] == index; q++)
                    sum = MAD(sum, a_values[p], b_values[q]);
% endif
            }
% endif
        c_values[place] = sum;
    }
}
