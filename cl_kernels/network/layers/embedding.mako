## The first layer of a network for tables. layers/embedding.py is the host's side of it.
##
## Its weights are a table with rows of four. Each slot, a number or a lookup, has four outputs, which
## are a weighted sum of rows. A lookup takes its category's row. A number has a block of rows:
##
##   its slope, which its value multiplies;
##   its gap, which is all that a missing number takes;
##   the edges of its coarse bins, and then of its fine ones. Its percentile lies between two of each.
##
## So each output is a piecewise-linear function of the number, which is learned. Adam moves all
## weights at one pace, and the gains set the pace of each sort of row. Saved models depend on them.
## The layer reads the caller's dense rows itself, and has no activation.
<%namespace name="network" file="/network/layout.mako"/>
<%namespace name="units" file="/network/units.mako"/>

<%def name="declare()">
#define SLOPE_GAIN R(16.0)
#define COARSE_GAIN R(2.0)
#define FINE_GAIN R(0.25)
#define CATEGORY_GAIN R(2.0)
#define SLOTS (layer.fan_out / 4)
#define NUMBER_ROWS (layer.coarse + layer.fine + 4)
#define FIRST_CATEGORY (layer.numbers * NUMBER_ROWS)
#define TABLE_ROWS (FIRST_CATEGORY + layer.categories)

typedef ${"double" if dtype == "float64" else "float"}4 Quad;
#define QUAD(p, apart) ((Quad)((p)[0], (p)[apart], (p)[2 * (apart)], (p)[3 * (apart)]))
INLINE void set_quad(__global real *p, const long apart, const Quad q)
{
    p[0] = q.x, p[apart] = q.y, p[2 * apart] = q.z, p[3 * apart] = q.w;
}

// The row of a bin's lower edge within a number's block, and the weights of that and of the next.
typedef struct { int row; real below, above; } Bin;

INLINE Bin bin_of(const real percentile, const int first, const int bins, const real gain)
{
    const real place = percentile * bins;
    const int bin = MIN((int)place, bins - 1);
    const Bin found = {first + bin, gain * (bin + 1 - place), gain * (place - bin)};
    return found;
}
#define COARSE_BIN(percentile) bin_of(percentile, 2, layer.coarse, COARSE_GAIN)
#define FINE_BIN(percentile) bin_of(percentile, layer.coarse + 3, layer.fine, FINE_GAIN)

INLINE Quad between_edges(__global const real *block, const Bin bin)
{
    return bin.below * QUAD(block + 4 * bin.row, 1) + bin.above * QUAD(block + 4 * bin.row + 4, 1);
}

// A slot's outputs for one sample's `inputs`.
INLINE Quad embedded(__global const real *table, const Layer layer, __global const real *inputs, const long slot)
{
    const real percentile = inputs[layer.numbers + slot];  // or a lookup's category
    if (slot >= layer.numbers)
        return CATEGORY_GAIN * QUAD(table + 4 * (FIRST_CATEGORY + (int)percentile), 1);
    __global const real *block = table + 4 * slot * NUMBER_ROWS;
    if (percentile < 0)
        return CATEGORY_GAIN * QUAD(block + 4, 1);
    return SLOPE_GAIN * inputs[slot] * QUAD(block, 1)
        + between_edges(block, COARSE_BIN(percentile)) + between_edges(block, FINE_BIN(percentile));
}
</%def>

## For backprop_cpu. The outputs are written by unit, where a slot's four lie together, and then turned.
<%def name="cpu()">
${declare()}
OUTLINE void embedding_forward(const Net *net, const Chunk *chunk, const int l)
{
    const Layer layer = net->layers[l];
    __global const real *table = net->state + layer.weights;
    for (long p = chunk->first_panel; p < chunk->last_panel; p++)
        for (long j = FIRST_UNIT(layer.fan_out); j < LAST_UNIT(layer.fan_out); j += PANEL) {
            __global real *tile = BY_UNIT(layer.outputs + j) + p * PANEL * PANEL;
            const long width = MIN(PANEL, layer.fan_out - j);
            for (long s = 0; s < PANEL; s++) {  // lanes past the last sample repeat it
                const long row = row_at(net, chunk->first + MIN(p * PANEL + s, chunk->count - 1));
                __global const real *inputs = net->x + row * layer.fan_in;
                __global const real *coming = net->x + layer.fan_in
                    * row_at(net, chunk->first + MIN(p * PANEL + s + 8, chunk->count - 1));
                PREFETCH(coming + j / 4);
                PREFETCH(coming + j / 4 + layer.numbers);
                PREFETCH(coming + (j + width) / 4 + layer.numbers);
                #pragma unroll 1
                for (long k = 0; k < width; k += 4)
                    set_quad(tile + s * PANEL + k, 1, embedded(table, layer, inputs, (j + k) / 4));
            }
            transpose_tile(PANEL_OF(acts, layer.outputs, layer.fan_out, p) + j * PANEL, tile, PANEL, width);
        }
}

// No stage asks for the deltas of a first layer's inputs.
#define embedding_backward(net, chunk, l) (void)0

INLINE void add_to_row(__global real *row, const Quad term) { set_quad(row, 1, QUAD(row, 1) + term); }

INLINE void add_to_edges(__global real *block, const Bin bin, const Quad delta)
{
    add_to_row(block + 4 * bin.row, bin.below * delta);
    add_to_row(block + 4 * bin.row + 4, bin.above * delta);
}

// The team's first member sums the whole table's gradient in its spare memory.
OUTLINE real embedding_gradient(const Net *net, const Chunk *chunk, const int l, const Sink *sink,
                                const uint member, const uint members)
{
    if (member)
        return 0;
    const Layer layer = net->layers[l];
    const int vecs = CEIL_DIV(4 * TABLE_ROWS, LANES);
    __global real *sums = chunk->spare;
    for (int v = 0; v < vecs; v++)
        ((__global vec *)sums)[v] = (vec)(0);
    for (long s = 0; s < chunk->count; s++) {
        __global const real *inputs = net->x + row_at(net, chunk->first + s) * layer.fan_in;
        __global const real *deltas = PANEL_OF(deltas, layer.outputs, layer.fan_out, s / PANEL) + s % PANEL;
        #pragma unroll 1
        for (long slot = 0; slot < SLOTS; slot++) {
            const Quad delta = QUAD(deltas + 4 * slot * PANEL, PANEL);
            const real percentile = inputs[layer.numbers + slot];
            __global real *block = sums + 4 * slot * NUMBER_ROWS;
            if (slot >= layer.numbers) {
                add_to_row(sums + 4 * (FIRST_CATEGORY + (int)percentile), CATEGORY_GAIN * delta);
            } else if (percentile < 0) {
                add_to_row(block + 4, CATEGORY_GAIN * delta);
            } else {
                add_to_row(block, SLOPE_GAIN * inputs[slot] * delta);
                add_to_edges(block, COARSE_BIN(percentile), delta);
                add_to_edges(block, FINE_BIN(percentile), delta);
            }
        }
    }
    return sum_lanes(apply_gradient(net, sink, layer.weights, 0, (__global vec *)sums, 0, 1, vecs, 1));
}
</%def>

## For rows_cpu, which only predicts with this layer.
<%def name="rows_cpu(lanes, learning)">
${declare()}
OUTLINE void embedding_row_forward(const Net *net, const Rows *rows, const int l)
{
    const Layer layer = net->layers[l];
    for (int s = 0; s < rows->count; s++)
        for (long slot = rows->part; slot < SLOTS; slot += rows->parts)
            set_quad(ACTS(s, layer.outputs + 4 * slot), 1,
                     embedded(net->state + layer.weights, layer, ACTS(s, layer.inputs), slot));
}
</%def>

## For backprop_gemm_gpu.
<%def name="gpu(chunk)">
${declare()}
#define INPUTS_OF(s) (x + row_at(&net, first + (s)) * layer.fan_in)

// A work-item for each slot of each sample.
__kernel SLICEABLE void embedding_forward(${chunk}, const int l)
{
${network.take_model("acts")}
    const Layer layer = net.layers[l];
    const long slot = get_global_id(0) / count, s = get_global_id(0) % count;
    if (slot < SLOTS)
        set_quad(acts + AT(layer.outputs + 4 * slot, s), capacity,
                 embedded(state + layer.weights, layer, INPUTS_OF(s), slot));
}

INLINE real edge_weight(const Bin bin, const int row)
{
    return row == bin.row ? bin.below : row == bin.row + 1 ? bin.above : 0;
}

// The weight of a `row` of the table in a slot's outputs for one sample.
INLINE real row_weight(const Layer layer, __global const real *inputs, const long slot, const long row)
{
    const real percentile = inputs[layer.numbers + slot];
    if (slot >= layer.numbers)
        return row == FIRST_CATEGORY + (int)percentile ? CATEGORY_GAIN : 0;
    const int own = row - slot * NUMBER_ROWS;
    if (percentile < 0)
        return own == 1 ? CATEGORY_GAIN : 0;
    return own ? edge_weight(COARSE_BIN(percentile), own) + edge_weight(FINE_BIN(percentile), own) : SLOPE_GAIN * inputs[slot];
}

// A work-item for each row of the table, in each of the `parts` that the samples are cut into.
__kernel SLICEABLE void embedding_gradient(${chunk}, __global real *gradients, const int parts, const long step)
{
${network.take_model("deltas", "gradients")}
    const Layer layer = net.layers[0];
    const int part = GROUP_NUMBER % parts;
    const long row = (long)(GROUP_NUMBER / parts) * GROUP + get_local_id(0);
    real penalty = 0;
    if (row < TABLE_ROWS) {
        long slot = row / NUMBER_ROWS, last_slot = slot;
        if (row >= FIRST_CATEGORY) {
            // Its lookup is one of the two whose categories lie on either side of it in any sample.
            __global const real *categories = INPUTS_OF(0) + layer.numbers;
            for (last_slot = layer.numbers; last_slot + 1 < SLOTS; last_slot++)
                if (FIRST_CATEGORY + (int)categories[last_slot] >= row)
                    break;
            slot = MAX(last_slot - 1, layer.numbers);
        }
        Quad sum = (Quad)(0);
        for (; slot <= last_slot; slot++)
            for (long s = count * part / parts; s < count * (part + 1) / parts; s++)
                sum += row_weight(layer, INPUTS_OF(s), slot, row) * QUAD(deltas + AT(layer.outputs + 4 * slot, s), capacity);
        const real sums[] = {sum.x, sum.y, sum.z, sum.w};
        for (int k = 0; k < 4; k++)
            if (gradients)
                gradients[part * size + layer.weights + 4 * row + k] += sums[k];
            else
                penalty += update_at(&net, net.steps[step], layer.weights + 4 * row + k, sums[k]);
    }
${units.tally_group("penalty * net.steps[step].share")}
}
</%def>
