## A wide dense layer's three products in bfloat16 (lib/bfloat16_cpu.mako). A thread packs both operands into
## its own spare memory as it goes, so the weights, activations and deltas stay as they are in float32.
##
## That memory has a tile's sums, then the left operand, then the right one as [group][pair][PAIR_COLUMNS].
<%namespace name="pairs" file="/lib/bfloat16_cpu.mako"/>

<%def name="declare()">
${pairs.declare(lanes, rounding)}
#define IS_ROUNDED(layer) (MIN((layer).fan_in, (layer).fan_out) >= ${narrowest})
#define GROUP_PANELS (PAIR_COLUMNS / PANEL)
#define BACK_STRIP 48  // inputs whose weights are packed at once on the way back: whole tiles and whole vecs
#define SUMS ((__global vec *)chunk->spare)
#define SUMS_STRIDE (PAIR_COLUMNS / LANES)
#define LEFT (chunk->spare + PAIR_ROWS * PAIR_COLUMNS)
#define RIGHT(pairs, group) (LEFT + (BACK_STRIP + (group) * PAIR_COLUMNS) * (pairs))

// Packs this thread's samples of a layer whose first panel is `panels`.
OUTLINE void pair_samples(const Chunk *chunk, __global const real *panels, const long width)
{
    for (long i = 0; i < chunk->last_panel - chunk->first_panel; i++)
        pair_rows(RIGHT(PAIRS(width), i / GROUP_PANELS) + i % GROUP_PANELS * PANEL, PAIR_COLUMNS,
                  panels + (chunk->first_panel + i) * PADDED(width) * PANEL, PANEL, width, PANEL);
}

INLINE void rounded_forward(const Net *net, const Chunk *chunk, const Layer layer)
{
    const long from = FIRST_UNIT(layer.fan_out), to = LAST_UNIT(layer.fan_out), pairs = PAIRS(layer.fan_in);
    if (from < to)
        pair_samples(chunk, PANEL_OF(acts, layer.inputs, layer.fan_in, 0), layer.fan_in);
    for (long j = from; j < to; j += PAIR_ROWS) {
        for (long r = 0; r < MIN(PAIR_ROWS, to - j); r++)
            pair_line(LEFT + r * pairs, net->state + layer.weights + (j + r) * layer.weights_stride, layer.fan_in);
        for (long i = 0; i < chunk->last_panel - chunk->first_panel; i++) {
            if (i % GROUP_PANELS == 0)
                multiply_pairs(chunk->spare, PAIR_COLUMNS, 0, LEFT, pairs, 1, RIGHT(pairs, i / GROUP_PANELS), pairs);
            set_outputs(net, chunk, layer, j, MIN(PAIR_ROWS, to - j), chunk->first_panel + i,
                        SUMS + i % GROUP_PANELS * VECTORS, SUMS_STRIDE);
        }
    }
}

INLINE void rounded_backward(const Net *net, const Chunk *chunk, const Layer layer, const Layer below)
{
    const long from = FIRST_UNIT(layer.fan_in), to = LAST_UNIT(layer.fan_in), pairs = PAIRS(layer.fan_out);
    if (from < to)
        pair_samples(chunk, PANEL_OF(deltas, layer.outputs, layer.fan_out, 0), layer.fan_out);
    for (long k = from; k < to; k += PAIR_ROWS) {
        const long within = (k - from) % BACK_STRIP;
        if (!within)
            pair_rows(LEFT, BACK_STRIP, net->state + layer.weights + k, layer.weights_stride, layer.fan_out,
                      MIN(BACK_STRIP, to - k));
        for (long i = 0; i < chunk->last_panel - chunk->first_panel; i++) {
            if (i % GROUP_PANELS == 0)
                multiply_pairs(chunk->spare, PAIR_COLUMNS, 0, LEFT + within, 1, BACK_STRIP,
                               RIGHT(pairs, i / GROUP_PANELS), pairs);
            set_deltas(net, chunk, below, k, MIN(PAIR_ROWS, to - k), chunk->first_panel + i,
                       SUMS + i % GROUP_PANELS * VECTORS, SUMS_STRIDE);
        }
    }
}
</%def>

## It follows dense_gradient_cpu's `Block` and `apply_tile`.
<%def name="gradient()">
OUTLINE vec rounded_gradient(const Net *net, const Chunk *chunk, const Layer *layer, const Sink *sink,
                             const Block block)
{
    const long pairs = PAIRS(chunk->count), slab = CEIL_DIV(SLAB_BYTES / 4, pairs * PAIR_COLUMNS) * PAIR_COLUMNS;
    vec penalty = (vec)(0);
    for (long left = block.left; left < block.right; left += slab) {
        const long width = MIN(slab, block.right - left);
        for (long k = 0; k < width; k += PANEL)
            pair_rows(RIGHT(pairs, k / PAIR_COLUMNS) + k % PAIR_COLUMNS, PAIR_COLUMNS,
                      BY_UNIT(layer->inputs + left + k), PANEL, chunk->count, PANEL);
        for (long j = block.top; j < block.bottom; j += PAIR_ROWS) {
            const long rows = MIN(PAIR_ROWS, block.bottom - j);
            for (long r = 0; r < rows; r++)
                for (long s = 0; s < chunk->count; s += PANEL)
                    pair_line(LEFT + r * pairs + s / 2,
                              PANEL_OF(deltas, layer->outputs, layer->fan_out, s / PANEL) + (j + r) * PANEL,
                              MIN(PANEL, chunk->count - s));
            for (long k = 0; k < width; k += PAIR_COLUMNS) {
                const int vecs = CEIL_DIV(MIN(PAIR_COLUMNS, width - k), LANES);
                prefetch_tile(net, layer, sink, j, rows, left + k, vecs);
                multiply_pairs(chunk->spare, PAIR_COLUMNS, 0, LEFT, pairs, 1, RIGHT(pairs, k / PAIR_COLUMNS), pairs);
                penalty += apply_tile(net, layer, sink, j, rows, left + k, vecs, SUMS, SUMS_STRIDE);
            }
        }
    }
    return penalty;
}
</%def>
