## A product with too few blocks of C to fill the device is also cut along its inner dimension, every
## `span` steps. Then `c` has a whole result for each cut, and `add_cuts` sums them in a fixed order.
##
## A and B have any strides, in elements; C is row-major.

<%def name="operands()">\
__global const real *a, const long a_offset, const long a_row_stride, const long a_column_stride,
    __global const real *b, const long b_offset, const long b_row_stride, const long b_column_stride,
    __global real *c, const long m, const long n, const long depth, const long span\
</%def>

## Declares a task's `block`, of so many `blocks`, its k from `first` to `last`, and its result `part`.
<%def name="take(task, blocks)">\
    const long block = ${task} % (${blocks}), cut = ${task} / (${blocks});
    const long first = cut * span, last = MIN(first + span, depth);
    __global real *part = c + cut * m * n;
</%def>

<%def name="add_kernel(family)">\
__kernel void add_cuts(__global const real *restrict parts, const long cuts, const long size,
                       __global real *restrict c)
{
% if family == "cpu":
    for (long i = 0; i < size; i++) {
% else:
    for (long i = get_global_id(0); i < size; i += get_global_size(0)) {
% endif
        real sum = 0;
        #pragma unroll 4
        for (long cut = 0; cut < cuts; cut++)
            sum += parts[cut * size + i];
        c[i] = sum;
    }
}
</%def>
