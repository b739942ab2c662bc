## A product at the places of a mask alone. C has the mask's pointers and indices, in order. A place that the
## mask repeats gets a zero. A work-item owns one place, of those from `first` on, at a time.
##
## Any `stays` says which places have a term. Parameters: family, dtype, semiring, and `operands`, which is one of
##   "sparse"  B has a line for each index of C, and both it and A are in order;
##   "mixed"   A is by lines, and `b` is dense with `length` elements in a line;
##   "dense"   `a` has `depth` elements for each line of C, and `b` as many for each index.
<%namespace name="product" file="/sparse/product.mako"/>
<%namespace name="sparse" file="/sparse/matrix.mako"/>
${product.declare(family, dtype, False)}
typedef uchar truth;
#define ADD_TERM(a, b) (sum = MAD(sum, a, b), has_term = 1)

__kernel void masked(${sparse.matrix("a_")}, ${sparse.matrix("b_")}, const long lines, const long length, const long depth,
                     __global const int *c_pointers, __global const int *c_indices, __global element *c_values,
                     __global truth *stays, const long first, const long count)
{
    EACH(number, count) {
        const long place = first + number, line = LINE_OF(c_pointers, lines, place), index = c_indices[place];
        element sum = ZERO;
        int has_term = 0;
        if (place == c_pointers[line] || c_indices[place - 1] != index)
% if operands == "dense":
            for (long k = 0; k < depth; k++)
                ADD_TERM(a_values[line * depth + k], b_values[index * depth + k]);
% elif operands == "mixed":
            for (long p = a_pointers[line]; p < a_pointers[line + 1]; p++)
                ADD_TERM(a_values[p], b_values[a_indices[p] * length + index]);
% else:
            // Each line leaps to the other's next index, so the shorter one sets the cost.
            for (long p = a_pointers[line], a_end = a_pointers[line + 1], q = b_pointers[index], b_end = b_pointers[index + 1];
                 p < a_end && q < b_end;)
                if (a_indices[p] < b_indices[q]) {
                    p += count_below(a_indices + p, a_end - p, b_indices[q]);
                } else if (b_indices[q] < a_indices[p]) {
                    q += count_below(b_indices + q, b_end - q, a_indices[p]);
                } else {
                    for (long same = q; same < b_end && b_indices[same] == b_indices[q]; same++)
                        ADD_TERM(a_values[p], b_values[same]);
                    p++;
                }
% endif
        c_values[place] = sum;
        if (stays)
            stays[place] = has_term;
    }
}
