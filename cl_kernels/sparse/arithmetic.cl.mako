## Small operations on a device matrix. A work-item owns a share of the lines or of the entries.
## Parameters: family, dtype.
<%namespace name="sparse" file="/sparse/matrix.mako"/>
${sparse.declare(family)}
${sparse.number(dtype)}

// A sum of two is the product of the mixer M, which has the two `factors` in each line, and a matrix that
// has A's lines and then B's. This makes M and that matrix's pointers.
__kernel void prepare_sum(__global const int *a_pointers, __global const int *b_pointers, const long lines,
                          __global const element *factors, __global int *both_pointers, ${sparse.matrix("m_", "")})
{
    EACH(line, lines + 1) {
        both_pointers[lines + line] = a_pointers[lines] + b_pointers[line];
        m_pointers[line] = 2 * line;
        if (line < lines) {
            both_pointers[line] = a_pointers[line];
            for (int i = 0; i < 2; i++) {
                m_indices[2 * line + i] = i * lines + line;
                m_values[2 * line + i] = factors[i];
            }
        }
    }
}

// Adds up the entries from `p` on that have this index. The line must be in order.
INLINE element sum_of_equals(${sparse.matrix()}, const long line, long p, const long index)
{
    element sum = ZERO;
    for (; p < pointers[line + 1] && indices[p] == index; p++)
        sum = ADD(sum, values[p]);
    return sum;
}

// `dense` is [line][length], and arrives zeroed.
__kernel void to_dense(${sparse.matrix()}, const long lines, const long length, __global element *restrict dense)
{
% if family == "cpu":
    EACH(line, lines)
        for (long p = pointers[line]; p < pointers[line + 1]; p++) {
% else:
    EACH(p, pointers[lines]) {
            const long line = LINE_OF(pointers, lines, p);
% endif
            if (p == pointers[line] || indices[p - 1] != indices[p])
                dense[line * length + indices[p]] = sum_of_equals(pointers, indices, values, line, p, indices[p]);
        }
}

__kernel void diagonal(${sparse.matrix()}, const long first_line, const long first_index, const long count,
                       __global element *restrict dense)
{
    EACH(i, count) {
        const long line = first_line + i, first = pointers[line];
        const long p = first + count_below(indices + first, pointers[line + 1] - first, first_index + i);
        dense[i] = sum_of_equals(pointers, indices, values, line, p, first_index + i);
    }
}
