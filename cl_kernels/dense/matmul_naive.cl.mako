## C = A · B as Rao and Ramana compute it: a work-item owns one element of C and walks a row of A
## and a column of B in global memory.
##
## A and B have any strides, in elements; C is row-major. Parameters: dtype.
<%namespace name="types" file="/lib/types.mako"/>
${types.declare(dtype)}

__kernel SLICEABLE void matmul(
    __global const real *a, const long a_offset, const long a_row_stride, const long a_column_stride,
    __global const real *b, const long b_offset, const long b_row_stride, const long b_column_stride,
    __global real *c, const long m, const long n, const long depth)
{
    const long element = get_global_id(0), row = element / n, column = element % n;
    if (row >= m)
        return;
    real sum = 0;
    for (long k = 0; k < depth; k++)
        sum += a[a_offset + row * a_row_stride + k * a_column_stride]
             * b[b_offset + k * b_row_stride + column * b_column_stride];
    c[element] = sum;
}
