## A matrix times a vector for CPUs, by way of panels of `height` rows. A work-item is a thread, and takes a panel.
##
## A panel lists its entries column by column, from its place in `starts` on, each with its column and its row
## within the panel. A product then reads the vector in order, its sums stay in cache, and no loop depends on a
## row's length. Parameter: dtype.
<%namespace name="sparse" file="/sparse/matrix.mako"/>
${sparse.declare("cpu")}
${sparse.number(dtype)}

<%def name="panels(const)">\
const uint height, __global ${const} int *restrict starts, __global ${const} int *restrict columns,
    __global ${const} ushort *restrict rows, __global ${const} element *restrict p_values\
</%def>

// One thread sorts a matrix that is stored by columns. `starts` has two zeros more than there are panels.
__kernel void find_panels(${sparse.matrix()}, const long lines, const long count, ${panels("")})
{
    for (long p = 0; p < pointers[lines]; p++)
        starts[(uint)indices[p] / height + 2]++;
    for (long panel = 0; panel < count; panel++)
        starts[panel + 2] += starts[panel + 1];
    for (long line = 0; line < lines; line++)
        for (long p = pointers[line]; p < pointers[line + 1]; p++) {
            const uint row = indices[p], slot = starts[row / height + 1]++;
            columns[slot] = line, rows[slot] = row % height, p_values[slot] = values[p];
        }
}

__kernel void gather(${panels("const")}, const long all_rows, __global const element *restrict b, __global element *restrict c)
{
    const long first = get_group_id(0) * height;
    __global element *sums = c + first;
    for (long i = 0; i < MIN(height, all_rows - first); i++)
        sums[i] = ZERO;
    #pragma clang loop vectorize(disable) unroll_count(4)
    for (long p = starts[get_group_id(0)], end = starts[get_group_id(0) + 1]; p < end; p++)
        sums[rows[p]] = MAD(sums[rows[p]], p_values[p], b[(uint)columns[p]]);
}
