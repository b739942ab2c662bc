## A matrix times a few vectors, for GPUs, where a tile would be nearly empty. It reads the matrix once.
##
## The matrix is A if the product is `turned`, else B; its lines are A's rows or B's columns. So many
## items are `sharing` each line, and their sums are added in `room`. They are neighbours if the line's
## elements are, which is `along_k`; else neighbours take neighbouring lines. A work-group has one cut of
## the inner dimension (dense/cuts.mako).
##
## Parameters: dtype, turned, along_k, and the `count` of vectors.
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="cuts" file="/dense/cuts.mako"/>
${types.declare(dtype)}
#define A(i, k) a[a_offset + (i) * a_row_stride + (k) * a_column_stride]
#define B(j, k) b[b_offset + (k) * b_row_stride + (j) * b_column_stride]
<% matrix, vectors, lines = ("A", "B", "m") if turned else ("B", "A", "n") %>

__kernel SLICEABLE void matmul(${cuts.operands()}, const int sharing, __local real *room)
{
    const int item = get_local_id(0), abreast = get_local_size(0) / sharing;
% if along_k:
    const int own = item / sharing, share = item % sharing, apart = 1;
% else:
    const int own = item % abreast, share = item / abreast, apart = abreast;
% endif
${cuts.take("GROUP_NUMBER", f"(uint)CEIL_DIV({lines}, abreast)")}
    const long line = block * abreast + own;
    real ${", ".join(f"sum{v} = 0" for v in range(count))};
    #pragma unroll 4
    for (long k = line < ${lines} ? first + share : last; k < last; k += sharing) {
        const real value = ${matrix}(line, k);
% for v in range(count):
        sum${v} += value * ${vectors}(${v}, k);
% endfor
    }
% for v in range(count):
    for (int reach = sharing / 2; reach > 0; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        room[item] = sum${v};
        barrier(CLK_LOCAL_MEM_FENCE);
        if (share < reach)
            sum${v} += room[item + reach * apart];
    }
    if (share == 0 && line < ${lines})
        part[${f"line * n + {v}" if turned else f"{v} * n + line"}] = sum${v};
% endfor
}

${cuts.add_kernel("gpu")}
