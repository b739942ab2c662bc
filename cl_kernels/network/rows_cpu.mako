## What the CPU kernels for a few samples share. A vec holds several units of one sample.
##
## A sample's activations are a row of `units` reals, with each layer padded by zeros to whole vecs, and
## so are its deltas. Threads share a layer by cutting its outputs into `parts`. Each part then has its
## own row of `backs` for each sample: its terms of the loss's slope against the layer's inputs.
##
## Each layer kind supplies KIND_row_forward and KIND_row_backward: see layers/dense_rows_cpu.mako.
<%namespace name="network" file="/network/layout.mako"/>
<%namespace name="phases" file="/lib/phases.mako"/>

<%def name="declare(spec, lanes, most_rows, learning)">
${network.declare(spec, lanes, units_across=True)}
${phases.declare()}
#define MOST_ROWS ${most_rows}

typedef struct {
    __global real *acts, *deltas, *backs;
    long units;
    long first;  // the position of the first sample
    int count, part, parts;
} Rows;

#define ACTS(s, unit) (rows->acts + (s) * rows->units + (unit))
#define DELTAS(s, unit) (rows->deltas + (s) * rows->units + (unit))
#define BACKS(part, s, unit) (rows->backs + ((part) * MOST_ROWS + (s)) * rows->units + (unit))
#define CUT(width, part) (rows->parts == 1 ? (part) * (width) ${"\\"}
    : MIN(width, (long)((uint)CEIL_DIV(width, LANES) * (part) / (uint)rows->parts) * LANES))
#define FIRST_UNIT(width) CUT(width, rows->part)
#define LAST_UNIT(width) CUT(width, rows->part + 1)
#define UNITS_FROM(j) ((uint)(j) + LANE_NUMBERS)
#define POSITION(s) ((uvec)((uint)(rows->first + (s))))

// Keeps the first `count` lanes, and makes the others zero.
INLINE vec first_lanes(const vec x, const long count)
{
    return TO_VEC(LANE_NUMBERS) < (real)count ? x : (vec)(0);
}

INLINE real lane_of(const vec x, const int lane)
{
    const union { vec all; real each[LANES]; } lanes = {x};
    return lanes.each[lane];
}

// Sets the outputs from unit `j` on of sample `s`, given their weighted sums.
INLINE void set_outputs(const Net *net, const Rows *rows, const Layer layer, const int s, const long j, const vec z)
{
    __global vec *delta = (__global vec *)DELTAS(s, layer.outputs + j);
    const vec a = activate(net, layer, UNITS_FROM(j), POSITION(s), z, delta);
    STORE(first_lanes(a, layer.fan_out - j), ACTS(s, layer.outputs + j));
}

// The head takes samples across the lanes. This lays the last sums of those from `first` on out so.
INLINE void lay_across(const Rows *rows, const Layer last, const int first, __global vec *z)
{
    for (long j = 0; j < last.fan_out; j++) {
        vec sums = (vec)(*ACTS(first, last.outputs + j));
        #pragma unroll 1
        for (int s = 1; s < MIN(LANES, rows->count - first); s++)
            sums = TO_VEC(LANE_NUMBERS) == (real)s ? (vec)(*ACTS(first + s, last.outputs + j)) : sums;
        z[j] = sums;
    }
}

${network.pieces(spec, "rows_cpu", lanes, learning)}
</%def>
