## The samples as every kernel reads them: the caller's rows, dense or CSR, picked by `order`.
## A sample's `position` is its place in `order`; without `order`, that is its row.
##
## The functions take the template's own `Net`, which has `fields()` and `layers[0].fan_in`.

<%def name="arguments()">\
__global const real *x, __global const int *columns, __global const long *row_starts,
    __global const real *y, __global const real *sample_weights, __global const int *order\
</%def>

<%def name="fields()">\
    __global const real *x;
    __global const int *columns;
    __global const long *row_starts;
    __global const real *y, *sample_weights;
    __global const int *order;\
</%def>

<%def name="values()">x, columns, row_starts, y, sample_weights, order</%def>

<%def name="declare(spec)">
INLINE long row_at(const Net *net, const long position)
{
    return net->order ? net->order[position] : position;
}

INLINE real feature(const Net *net, const long row, const long k)
{
% if spec.sparse:
    long low = net->row_starts[row];
    const long end = net->row_starts[row + 1];
    for (long high = end; low < high;) {
        const long middle = (low + high) / 2;
        if (net->columns[middle] < k)
            low = middle + 1;
        else
            high = middle;
    }
    return low < end && net->columns[low] == k ? net->x[low] : 0;
% else:
    return net->x[row * net->layers[0].fan_in + k];
% endif
}

INLINE real target(const Net *net, const long row, const long j, const long count)
{
% if spec.head.labels:
    return net->y[row] == (real)j ? 1 : 0;
% else:
    return net->y[row * count + j];
% endif
}

INLINE real sample_weight(const Net *net, const long row)
{
    return net->sample_weights ? net->sample_weights[row] : 1;
}
</%def>
