## A dense layer for backprop_cpu: one thread's share of a chunk of samples, forwards and back.
## Of a panel that the samples do not fill, it takes only the vecs that have some.
<%namespace name="registers" file="/lib/tile_cpu.mako"/>
<%namespace name="gradient" file="/network/layers/dense_gradient_cpu.mako"/>
<%namespace name="rounded" file="/network/layers/dense_bfloat16_cpu.mako"/>

<%def name="declare()">
// Tiles are 6 or 4 rows high, mixed so that at most 3 rows are padding.
INLINE int tile_height(const long left) { return left > 8 || left == 6 || left == 5 ? 6 : 4; }

// c = a · b for the first `width` vecs of one tile. Along k, `a` comes in runs of `run` elements that are
// `jump` apart.
OUTLINE void multiply(__global vec *restrict c, const int height, const int width,
                      __global const real *restrict a, const long row_stride, const long k_stride,
                      __global const real *restrict b, long depth, const long run, const long jump)
{
% for width in range(vectors, 0, -1):
% for rows in (6, 4):
    if (height == ${rows} && width == ${width}) {
${registers.declare(rows, width)}
        #pragma unroll 1
        for (; depth > 0; depth -= run, a += jump, b += run * PANEL) {
            const long length = MIN(run, depth);
${registers.accumulate(rows, width, lambda r, k: f"a[{r} * row_stride + {k} * k_stride]", "b", "length",
                       4 if (rows, width) == (6, vectors) else 1, "PANEL")}
        }
% for r in range(rows):
% for v in range(width):
        c[${r * vectors + v}] = c${r}_${v};
% endfor
% endfor
        return;
    }
% endfor
% endfor
}

// Turns a tile's `sums`, whose rows are `stride` vecs apart, into the outputs from `j` on in panel `p`.
INLINE void set_outputs(const Net *net, const Chunk *chunk, const Layer layer, const long j, const long rows,
                        const long p, __global const vec *sums, const int stride)
{
    __global vec *out = ROW_OF(acts, layer.outputs, layer.fan_out, p, j);
    __global vec *delta = ROW_OF(deltas, layer.outputs, layer.fan_out, p, j);
    const int width = FILLED(p);
    #pragma unroll 1
    for (long r = 0; r < rows; r++) {
        const real bias = net->state[layer.biases + j + r];
        #pragma unroll
        for (int v = 0; v < VECTORS; v++)
            if (v < width)
                out[r * VECTORS + v] = activate(net, layer, j + r, POSITIONS(p, v), sums[r * stride + v] + bias,
                                                delta + r * VECTORS + v);
    }
}

// The same on the way back, for the deltas of the layer `below`.
INLINE void set_deltas(const Net *net, const Chunk *chunk, const Layer below, const long k, const long rows,
                       const long p, __global const vec *sums, const int stride)
{
    __global const vec *a = ROW_OF(acts, below.outputs, below.fan_out, p, k);
    __global vec *delta = ROW_OF(deltas, below.outputs, below.fan_out, p, k);
    const int width = FILLED(p);
    #pragma unroll 1
    for (long r = 0; r < rows; r++)
        #pragma unroll
        for (int v = 0; v < VECTORS; v++) {
            const long at = r * VECTORS + v;
            if (v < width)
                delta[at] = sums[r * stride + v] * slope(net, below, k + r, POSITIONS(p, v), a[at], delta + at);
            else if (WHOLE_PANELS)
                delta[at] = (vec)(0);
        }
}

${rounded.declare() if rounding else ""}
OUTLINE void dense_forward(const Net *net, const Chunk *chunk, const int l)
{
    const Layer layer = net->layers[l];
% if rounding:
    if (IS_ROUNDED(layer))
        return rounded_forward(net, chunk, layer);
% endif
    const long to = LAST_UNIT(layer.fan_out), stride = layer.weights_stride;
    for (long j = FIRST_UNIT(layer.fan_out); j < to;) {
        const int height = tile_height(to - j);
        for (long p = chunk->first_panel; p < chunk->last_panel; p++) {
            __global vec *sums = ROW_OF(acts, layer.outputs, layer.fan_out, p, j);
            multiply(sums, height, FILLED(p), net->state + layer.weights + j * stride, stride, 1,
                     PANEL_OF(acts, layer.inputs, layer.fan_in, p), layer.fan_in, layer.fan_in, 0);
            set_outputs(net, chunk, layer, j, MIN(height, to - j), p, sums, VECTORS);
        }
        j += height;
    }
}

OUTLINE void dense_backward(const Net *net, const Chunk *chunk, const int l)
{
    const Layer layer = net->layers[l], below = net->layers[l - 1];
% if rounding:
    if (IS_ROUNDED(layer))
        return rounded_backward(net, chunk, layer, below);
% endif
    __global vec *sums = (__global vec *)chunk->spare;
    const long to = LAST_UNIT(layer.fan_in);
    for (long k = FIRST_UNIT(layer.fan_in); k < to;) {
        const int height = tile_height(to - k);
        for (long p = chunk->first_panel; p < chunk->last_panel; p++) {
            multiply(sums, height, FILLED(p), net->state + layer.weights + k, 1, layer.weights_stride,
                     PANEL_OF(deltas, layer.outputs, layer.fan_out, p), layer.fan_out, layer.fan_out, 0);
            set_deltas(net, chunk, below, k, MIN(height, to - k), p, sums, VECTORS);
        }
        k += height;
    }
}

${gradient.declare(strip and ("relu" in spec.activations or spec.dropout))}
</%def>
