## A network's outputs for a few rows on a CPU, straight from the caller's array. See rows_cpu.mako.
##
## A work-item is a thread. With one part, each takes its own chunks of MOST_ROWS rows and has its own
## `area` of the scratch. With several, all share each chunk's layers (lib/phases.mako).
##
## `given` is scaled by `scaling`, which is null or has a shift for each column and then a scale.
## For a first layer that reads entries, it is instead the values of a CSR matrix, which are scaled already.
## `outputs` and `choices` may each be null; a choice is the likeliest class's number. `failed` is set if
## an input or an output is not finite. Parameters: spec, lanes, most_rows, and the C type `given_type`.
<%namespace name="network" file="/network/layout.mako"/>
<%namespace name="few" file="/network/rows_cpu.mako"/>
<%namespace name="phases" file="/lib/phases.mako"/>
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
${few.declare(spec, lanes, most_rows, False)}

% if spec.reads_entries:
// Tells whether the rows are not a sound CSR matrix of finite numbers.
OUTLINE int is_faulty(const Net *net, const long rows, const long entries)
{
    int faults = net->row_starts[0] != 0 || net->row_starts[rows] != entries;
    for (long row = 0; row < rows; row++)
        faults |= net->row_starts[row + 1] < net->row_starts[row];
    for (long e = 0; e < entries; e++)
        faults |= (uint)net->columns[e] >= net->layers[0].fan_in | !IS_FINITE(net->x[e]);
    return faults;
}
% endif

OUTLINE int gather(const Rows *rows, const long width, __global const ${given_type} *restrict given,
                   __global const double *restrict scaling)
{
    vec flags = (vec)(0);
    for (int s = 0; s < rows->count; s++) {
        __global const ${given_type} *row = given + (rows->first + s) * width;
        __global real *restrict to = ACTS(s, 0);
        if (scaling)
            for (long k = 0; k < width; k++)
                to[k] = (real)((row[k] - scaling[k]) / scaling[width + k]);
        else
            for (long k = 0; k < width; k++)
                to[k] = (real)row[k];
        for (long k = 0; k < width; k += LANES)
            flags = flag(flags, LOAD(to + k));
    }
    return is_flagged(flags);
}

OUTLINE int head(const Net *net, const Rows *rows, __global vec *z, __global real *outputs, __global long *choices)
{
    const Layer last = net->layers[net->depth - 1];
    const long width = last.fan_out;
    vec flags = (vec)(0);
    for (int first = 0; first < rows->count; first += LANES) {
        const int count = MIN(LANES, rows->count - first);
        const long row = rows->first + first;
        lay_across(rows, last, first, z);
        const Softmax softmax = softmax_of(z, 1, width);
        vec best = (vec)(width > 1 ? -INFINITY : 0), choice = (vec)(0);
        for (long j = 0; j < width; j++) {
            const vec value = prediction(z[j], softmax);
            flags = flag(flags, value);
            choice = value > best ? (vec)(j + (width == 1)) : choice;
            best = value > best ? value : best;
            #pragma unroll 1
            for (int s = 0; outputs && s < count; s++)
                outputs[(row + s) * width + j] = lane_of(value, s);
        }
        #pragma unroll 1
        for (int s = 0; choices && s < count; s++)
            choices[row + s] = (long)lane_of(choice, s);
    }
    return is_flagged(flags);
}

// `sizes` has the depth, the units and the area, and then the table of layers.
__kernel void predict(__global const long *sizes, __global real *state, __global const double *scaling,
                      __global real *scratch, __global int *failed, __global int *board, const int parts,
                      __global const ${given_type} *given, const long total,
% if spec.reads_entries:
                      __global const int *columns, __global const long *row_starts, const long entries,
% endif
                      __global real *outputs, __global long *choices)
{
    Net net = {(__global const Layer *)(sizes + 3), sizes[0], state};
% if spec.reads_entries:
    net.x = given, net.columns = columns, net.row_starts = row_starts;
    if (is_faulty(&net, total, entries)) {
        *failed = 1;
        return;
    }
% endif
    const int stages = net.depth + 2, teams = parts == 1 ? get_num_groups(0) : 1, team = get_group_id(0) % teams;
    const long first = total * team / teams, end = total * (team + 1) / teams;
    __global real *mine = scratch + team * sizes[2];
    Rows rows = {mine, mine, 0, sizes[1], 0, 0, 0, parts};
<%phases:each count="CEIL_DIV(end - first, MOST_ROWS) * stages">
        const int stage = phase % stages;
        rows.first = first + (long)(phase / stages) * MOST_ROWS;
        rows.count = MIN(MOST_ROWS, end - rows.first);
        rows.part = part;
        if (0 < stage && stage <= net.depth)
            ${network.by_kind(spec, "row_forward", "net.layers[stage - 1]", "&net, &rows, stage - 1")};
        else if (part == 0 && (stage ? head(&net, &rows, (__global vec *)(mine + MOST_ROWS * rows.units), outputs, choices)
                                     : ${0 if spec.reads_entries else "gather(&rows, net.layers[0].fan_in, given, scaling)"}))
            *failed = 1;
</%phases:each>
}
