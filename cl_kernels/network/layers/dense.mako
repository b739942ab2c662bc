## A dense layer: z = inputs · weights + biases. layers/dense.py is the host's side of it.
## Its weights lie as [fan_out][weights_stride]. Every layer kind has the first three groups of pieces.
<%namespace name="tiles" file="/lib/tile_gpu.mako"/>
<%namespace name="registers" file="/lib/tile_cpu.mako"/>
<%namespace name="scalar" file="/network/units.mako"/>
<%namespace name="few" file="/network/layers/dense_rows_cpu.mako"/>
<%namespace name="few_on_gpu" file="/network/layers/dense_rows_gpu.mako"/>
<%namespace name="gradient" file="/network/layers/dense_gradient_cpu.mako"/>

## For units.mako: one unit of one sample. A unit owns `count` parameters, numbered by k.
<%def name="units()">
// The weighted sum of unit `j`.
INLINE real dense_sum(const Net *net, const Sample sample, const Layer layer, const long j)
{
    real sum = 0;
    for (long k = 0; k < layer.fan_in; k++)
        sum = sample.parameters[layer.weights + j * layer.weights_stride + k] * input_of(net, sample, layer, k) + sum;
    return sample.parameters[layer.biases + j] + sum;
}

// The loss's slope against input `k`.
INLINE real dense_back(const Net *net, const Sample sample, const Layer layer, const long k)
{
    real sum = 0;
    for (long j = 0; j < layer.fan_out; j++)
        sum = sample.parameters[layer.weights + j * layer.weights_stride + k] * delta_of(sample, layer, j) + sum;
    return sum;
}

// The slope of unit `j`'s sum against its parameter `k`. The last one is its bias.
INLINE real dense_factor(const Net *net, const Sample sample, const Layer layer, const long j, const long k)
{
    return k < layer.fan_in ? input_of(net, sample, layer, k) : 1;
}

INLINE long dense_count(const Layer layer) { return layer.fan_in + 1; }
${place()}
</%def>

<%def name="place()">
INLINE long dense_place(const Layer layer, const long j, const long k)
{
    return k < layer.fan_in ? layer.weights + j * layer.weights_stride + k : layer.biases + j;
}
</%def>

## For backprop_cpu: one thread's share of a chunk of samples.
<%def name="cpu()">
// Tiles are 6 or 4 rows high, mixed so that at most 3 rows are padding.
INLINE int tile_height(const long left) { return left > 8 || left == 6 || left == 5 ? 6 : 4; }

// c = a · b for one tile. Along k, `a` comes in runs of `run` elements that are `jump` apart.
OUTLINE void multiply(__global vec *restrict c, const int height,
                      __global const real *restrict a, const long row_stride, const long k_stride,
                      __global const real *restrict b, long depth, const long run, const long jump)
{
% for rows in (6, 4):
    if (height == ${rows}) {
${registers.declare(rows, vectors)}
        for (; depth > 0; depth -= run, a += jump, b += run * PANEL) {
            const long length = MIN(run, depth);
${registers.accumulate(rows, vectors, lambda r, k: f"a[{r} * row_stride + {k} * k_stride]", "b", "length")}
        }
% for r in range(rows):
% for v in range(vectors):
        c[${r * vectors + v}] = c${r}_${v};
% endfor
% endfor
    }
% endfor
}

OUTLINE void dense_forward(const Net *net, const Chunk *chunk, const int l)
{
    const Layer layer = net->layers[l];
    const long to = LAST_UNIT(layer.fan_out), stride = layer.weights_stride;
    for (long j = FIRST_UNIT(layer.fan_out); j < to;) {
        const int height = tile_height(to - j);
        for (long p = chunk->first_panel; p < chunk->last_panel; p++) {
            __global vec *out = ROW_OF(acts, layer.outputs, layer.fan_out, p, j);
            __global vec *delta = ROW_OF(deltas, layer.outputs, layer.fan_out, p, j);
            multiply(out, height, net->state + layer.weights + j * stride, stride, 1,
                     PANEL_OF(acts, layer.inputs, layer.fan_in, p), layer.fan_in, layer.fan_in, 0);
            #pragma unroll 1
            for (long r = 0; r < MIN(height, to - j); r++)
                for (int v = 0; v < VECTORS; v++) {
                    const vec z = out[r * VECTORS + v] + net->state[layer.biases + j + r];
                    out[r * VECTORS + v] = activate(net, layer, j + r, POSITIONS(p, v), z, delta + r * VECTORS + v);
                }
        }
        j += height;
    }
}

OUTLINE void dense_backward(const Net *net, const Chunk *chunk, const int l)
{
    const Layer layer = net->layers[l], below = net->layers[l - 1];
    const long to = LAST_UNIT(layer.fan_in);
    for (long k = FIRST_UNIT(layer.fan_in); k < to;) {
        const int height = tile_height(to - k);
        for (long p = chunk->first_panel; p < chunk->last_panel; p++) {
            __global const vec *a = ROW_OF(acts, layer.inputs, layer.fan_in, p, k);
            __global vec *delta = ROW_OF(deltas, layer.inputs, layer.fan_in, p, k);
            __global vec *sums = ${"(__global vec *)chunk->spare" if spec.stored_slopes else "delta"};
            multiply(sums, height, net->state + layer.weights + k, 1, layer.weights_stride,
                     PANEL_OF(deltas, layer.outputs, layer.fan_out, p), layer.fan_out, layer.fan_out, 0);
            #pragma unroll 1
            for (long r = 0; r < MIN(height, to - k); r++)
                for (int v = 0; v < VECTORS; v++) {
                    const long at = r * VECTORS + v;
                    delta[at] = sums[at] * slope(net, below, k + r, POSITIONS(p, v), a[at], delta + at);
                }
        }
        k += height;
    }
}

${gradient.declare(lanes, vectors, strip, "relu" in spec.activations or spec.dropout)}
</%def>

## For backprop_gemm_gpu: a kernel for each action, in which a work-group owns a tile of the product.
<%def name="gpu(chunk)">
${place()}
__kernel void dense_forward(${chunk}, const int l)
{
    const Net net = NET;
    const Layer layer = net.layers[l];
    const long across = CEIL_DIV(count, TILE);
    const long top = get_group_id(0) / across * TILE, left = get_group_id(0) % across * TILE;
<%tiles:product top="top" left="left" m="layer.fan_out" n="count" first="0" last="layer.fan_in"
    a="state[layer.weights + i * layer.weights_stride + k]" a_along_k="1" b="INPUT(k, j)" b_along_k="l == 0">
                const long at = AT(layer.outputs + i, j);
                acts[at] = activate(&net, layer, i, (uint)(first + j), sum + state[layer.biases + i], deltas + at);
</%tiles:product>
}

__kernel void dense_backward(${chunk}, const int l)
{
    const Net net = NET;
    const Layer layer = net.layers[l], below = net.layers[l - 1];
    const long across = CEIL_DIV(count, TILE);
    const long top = get_group_id(0) / across * TILE, left = get_group_id(0) % across * TILE;
<%tiles:product top="top" left="left" m="layer.fan_in" n="count" first="0" last="layer.fan_out"
    a="state[layer.weights + k * layer.weights_stride + i]" a_along_k="0"
    b="deltas[AT(layer.outputs + k, j)]" b_along_k="0">
                const long at = AT(layer.inputs + i, j);
                deltas[at] = sum * slope(&net, below, i, (uint)(first + j), acts[at], deltas + at);
</%tiles:product>
}

// Every dense layer's gradient in one launch; the biases' is that of an input which is always 1.
// Without `gradients` the chunk is the whole batch and the parameters move at once. With it, the
// samples are cut into `parts`, so that a small network still fills the device.
__kernel void dense_gradient(${chunk}, __global real *gradients, const int parts, const long step)
{
    const Net net = NET;
    const Step now = net.steps[step];
    const int part = get_group_id(0) % parts;
    long tile = get_group_id(0) / parts;
    int l = 0;
    for (;; l++) {
        const long here = (net.layers[l].kind == DENSE)
            * CEIL_DIV(net.layers[l].fan_out, TILE) * CEIL_DIV(net.layers[l].fan_in + 1, TILE);
        if (tile < here)
            break;
        tile -= here;
    }
    const Layer layer = net.layers[l];
    const long across = CEIL_DIV(layer.fan_in + 1, TILE);
    const long top = tile / across * TILE, left = tile % across * TILE;
    const long from = count * part / parts, to = count * (part + 1) / parts;
    real penalty = 0;
<%tiles:product top="top" left="left" m="layer.fan_out" n="layer.fan_in + 1" first="from" last="to"
    a="deltas[AT(layer.outputs + i, k)]" a_along_k="1"
    b="(j < layer.fan_in ? INPUT(j, k) : 1)" b_along_k="l > 0">
                if (gradients)
                    gradients[part * size + dense_place(layer, i, j)] += sum;
                else
                    penalty += update_at(&net, now, dense_place(layer, i, j), sum);
</%tiles:product>
${scalar.tally_group("penalty * now.share")}
}
</%def>

## For rows_cpu and backprop_online_gpu: a few samples, with units across the lanes. A kind may do
## without both.
<%def name="rows_cpu(lanes, learning)">
${few.forward(lanes)}
${few.backward(lanes) if learning else ""}
</%def>

<%def name="rows_gpu(chunk, most_rows)">
${few_on_gpu.kernels(chunk, most_rows)}
</%def>
