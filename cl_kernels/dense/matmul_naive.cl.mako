## C = A · B as Rao and Ramana compute it: a work-item owns one element of C and walks a row of A
## and a column of B in global memory.
##
## A and B have any strides, in elements; C is row-major. With `abreast`, a group takes neighbouring
## elements of one row and stays in step, so that a CPU's driver can put its items across the lanes.
## Parameters: dtype, abreast.
<%namespace name="types" file="/lib/types.mako"/>
${types.declare(dtype)}

__kernel SLICEABLE void matmul(
    __global const real *a, const long a_offset, const long a_row_stride, const long a_column_stride,
    __global const real *b, const long b_offset, const long b_row_stride, const long b_column_stride,
    __global real *c, const long m, const long n, const long depth)
{
% if abreast:
    const long group = get_global_offset(0) / get_local_size(0) + get_group_id(0);
    // A row's last group moves back to end with it.
    const long items = get_local_size(0), across = CEIL_DIV(n, items), first = group % across * items;
    const long row = group / across, start = MIN(first, n - items);
    a += a_offset + row * a_row_stride;
    b += b_offset + start;
    real sum = 0;
    for (long k = 0; k + 8 <= depth; k += 8) {
        barrier(CLK_LOCAL_MEM_FENCE);
% for i in range(8):
        sum += a[(k + ${i}) * a_column_stride] * b[(k + ${i}) * b_row_stride + get_local_id(0)];
% endfor
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (long rest = depth / 8 * 8; rest < depth; rest++)
        sum += a[rest * a_column_stride] * b[rest * b_row_stride + get_local_id(0)];
    if (start + get_local_id(0) >= first)
        c[row * n + start + get_local_id(0)] = sum;
% else:
    const long element = get_global_id(0), row = element / n, column = element % n;
    if (row >= m)
        return;
    real sum = 0;
    for (long k = 0; k < depth; k++)
        sum += a[a_offset + row * a_row_stride + k * a_column_stride]
             * b[b_offset + k * b_row_stride + column * b_column_stride];
    c[element] = sum;
% endif
}
