## A dense layer's gradient on a CPU: its deltas times its inputs, into the optimiser's step or into a
## team's sums. It uses backprop_cpu's `Chunk` and macros. With `skips_zeros`, deltas that are mostly
## zero are listed first, and taken against `strip` panels of inputs at a time.
<%namespace name="tile" file="/lib/tile_cpu.mako"/>
<%namespace name="rounded" file="/network/layers/dense_bfloat16_cpu.mako"/>

<%def name="declare(skips_zeros)">
#define BLOCK_OUTPUTS ${block_outputs}
#define SLAB_BYTES (128 * 1024)  // of `by_unit`, kept in L2 while a layer's deltas pass it

// A block of a layer's weights: from inputs `left`..`right` to outputs `top`..`bottom`.
typedef struct { long top, bottom, left, right; } Block;

// Starts fetching what `apply_gradient` will need for one cache line of parameters.
INLINE void prefetch_line(const Net *net, const Sink *sink, const long place)
{
    if (sink->gradients)
        PREFETCH(sink->gradients + place);
    else
        for (int array = 0; array < 3; array++)
            PREFETCH(net->state + array * net->size + place);
}

// The same for so many `rows` from output `j` and `vecs` from input `k`. A small network stays near anyway.
INLINE void prefetch_tile(const Net *net, const Layer *layer, const Sink *sink, const long j, const long rows,
                          const long k, const int vecs)
{
    #pragma unroll 1
    for (long r = j; r < j + rows && net->size > 32768; r++)
        #pragma unroll 1
        for (int i = 0; i < vecs * LANES; i += 64 / sizeof(real))
            prefetch_line(net, sink, layer->weights + r * layer->weights_stride + k + i);
}

OUTLINE vec apply_tile(const Net *net, const Layer *layer, const Sink *sink, const long j, const long rows,
                       const long k, const int vecs, __global const vec *sums, const int stride)
{
    return apply_gradient(net, sink, layer->weights + j * layer->weights_stride + k, layer->weights_stride,
                          sums, stride, rows, vecs, 1);
}

OUTLINE vec tiled_gradient(const Net *net, const Chunk *chunk, const Layer *layer, const Sink *sink,
                           const Block block)
{
    __global const real *deltas = PANEL_OF(deltas, layer->outputs, layer->fan_out, 0);
    __global vec *sums = (__global vec *)chunk->spare;
    const long slab = PADDED(CEIL_DIV((uint)(SLAB_BYTES / sizeof(real)), (uint)chunk->count));
    vec penalty = (vec)(0);
    for (long left = block.left; left < block.right; left += slab)
        for (long j = block.top, height; j < block.bottom; j += height) {
            height = tile_height(block.bottom - j);
            const long rows = MIN(height, block.bottom - j);
            for (long k = left; k < MIN(left + slab, block.right); k += PANEL) {
                const int vecs = MIN(VECTORS, CEIL_DIV(block.right - k, LANES));
                prefetch_tile(net, layer, sink, j, rows, k, vecs);
                multiply(sums, height, vecs, deltas + j * PANEL, PANEL, 1, BY_UNIT(layer->inputs + k),
                         chunk->count, PANEL, PADDED(layer->fan_out) * PANEL);
                penalty += apply_tile(net, layer, sink, j, rows, k, vecs, sums, VECTORS);
            }
        }
    return penalty;
}

% if skips_zeros:
// ReLU and dropout make most deltas exactly zero. Leaving those out changes no bit of the sums.
typedef struct { real delta; int offset; } Entry;
#define STRIP ${strip}  // panels whose sums fit the registers, and whose samples fit L1

// Lists the nonzero deltas of a block's outputs, one output after the other. Returns how many.
OUTLINE int list_deltas(const Chunk *chunk, const Layer *layer, const Block block,
                        __global Entry *restrict entries, int *restrict ends)
{
    const long panels = CEIL_DIV(chunk->count, PANEL), jump = PADDED(layer->fan_out) * PANEL;
    __global const real *deltas = PANEL_OF(deltas, layer->outputs, layer->fan_out, 0);
    long n = 0;
    for (long j = block.top; j < block.bottom; j++) {
        for (long p = 0; p < panels; p++)
            #pragma unroll 4
            for (int s = 0; s < FILLED(p) * LANES; s++) {
                const real delta = deltas[p * jump + j * PANEL + s];
                entries[n].delta = delta;
                entries[n].offset = (p * PANEL + s) * PANEL;
                n += delta != 0;
            }
        ends[j - block.top] = n;
    }
    return n;
}

OUTLINE vec listed_gradient(const Net *net, const Chunk *chunk, const Layer *layer, const Sink *sink,
                            const Block block, __global const Entry *entries, const int *ends)
{
    __global vec *sums = (__global vec *)chunk->spare;
    vec penalty = (vec)(0);
    for (long k = block.left; k < block.right; k += STRIP * PANEL) {
        const int panels = MIN(STRIP, CEIL_DIV(block.right - k, PANEL));
% for r in range(strip):
        __global const real *inputs${r} = BY_UNIT(layer->inputs + k + MIN(${r}, panels - 1) * PANEL);
% endfor
        for (long j = block.top, e = 0; j < block.bottom; j++) {
            const long place = layer->weights + j * layer->weights_stride + k;
            for (int r = 0; r < STRIP; r++)
                prefetch_line(net, sink, place + r * PANEL);
${tile.declare(strip, vectors)}
            #pragma unroll 1
            for (const long end = ends[j - block.top]; e < end; e++) {
                const vec delta = (vec)(entries[e].delta);
                const long offset = entries[e].offset;
% for r in range(strip):
% for v in range(vectors):
                c${r}_${v} += delta * LOAD(inputs${r} + offset + ${v} * LANES);
% endfor
% endfor
            }
% for r in range(strip):
% for v in range(vectors):
            sums[${r * vectors + v}] = c${r}_${v};
% endfor
% endfor
            penalty += apply_gradient(net, sink, place, 0, sums, 0, 1, panels * VECTORS, 1);
        }
    }
    return penalty;
}
% endif

${rounded.gradient() if rounding else ""}
// Members cut the outputs in fours and the inputs in panels, so that the largest block has the least to
// compute and to fetch. experiments/cores.py counts their work by the same rule.
INLINE Block block_of(const Layer *layer, const uint member, const uint members)
{
    const uint fours = CEIL_DIV(layer->fan_out, 4), panels = CEIL_DIV(layer->fan_in, PANEL);
    if (members == 1)
        return (Block){0, layer->fan_out, 0, layer->fan_in};
    uint across = 1;
    long least = LONG_MAX;
    #pragma unroll 1
    for (uint cuts = 1; cuts <= MIN(members, panels); cuts++) {
        const long rows = 4 * CEIL_DIV(fours, members / cuts), columns = MIN(layer->fan_in, PANEL * CEIL_DIV(panels, cuts));
        if ((rows + ${fetch_cost}) * (columns + ${fetch_cost}) < least) {
            least = (rows + ${fetch_cost}) * (columns + ${fetch_cost});
            across = cuts;
        }
    }
    const long down = members / across, row = member / across, column = member % across;
    return (Block){fours * row / down * 4, MIN(fours * (row + 1) / down * 4, layer->fan_out),
                   panels * column / across * PANEL, MIN(panels * (column + 1) / across * PANEL, layer->fan_in)};
}

// This member's share of one layer's gradient, over all the chunk's samples.
OUTLINE real dense_gradient(const Net *net, const Chunk *chunk, const int l, const Sink *sink,
                            const uint member, const uint members)
{
    const Layer layer = net->layers[l];
    Block block = block_of(&layer, member, members);
    const long bottom = block.bottom;
    bias_gradient(net, chunk, layer, sink, member, members);
% if rounding:
    if (IS_ROUNDED(layer))
        return sum_lanes(rounded_gradient(net, chunk, &layer, sink, block));
% endif
    vec penalty = (vec)(0);
    for (; block.top < bottom; block.top = block.bottom) {
        block.bottom = MIN(block.top + BLOCK_OUTPUTS, bottom);
% if skips_zeros:
        // The list pays for itself over a wide layer, and then only if enough deltas are zero.
        if (l + 1 < net->depth && block.right - block.left >= 128${"" if "relu" in spec.activations else " && net->settings.dropout > R(0.3)"}) {
            __global Entry *entries = (__global Entry *)(chunk->spare + 8 * PANEL);
            int ends[BLOCK_OUTPUTS];
            const long listed = list_deltas(chunk, &layer, block, entries, ends);
            if (10 * listed < 7 * (block.bottom - block.top) * chunk->count) {
                penalty += listed_gradient(net, chunk, &layer, sink, block, entries, ends);
                continue;
            }
        }
% endif
        penalty += tiled_gradient(net, chunk, &layer, sink, block);
    }
    return sum_lanes(penalty);
}
</%def>
