## A layer that multiplies each input by a gain of its own. gain.py has its host's side.
<%def name="units()">
INLINE real gain_factor(const Net *net, const Sample sample, const Layer layer, const long j, const long k)
{
    return input_of(net, sample, layer, j);
}
INLINE real gain_sum(const Net *net, const Sample sample, const Layer layer, const long j)
{
    return sample.parameters[layer.gains + j] * input_of(net, sample, layer, j);
}
INLINE real gain_back(const Net *net, const Sample sample, const Layer layer, const long k)
{
    return sample.parameters[layer.gains + k] * delta_of(sample, layer, k);
}
INLINE long gain_count(const Layer layer) { return 1; }
INLINE long gain_place(const Layer layer, const long j, const long k) { return layer.gains + j; }
</%def>

<%def name="cpu()">
#define EACH_VECTOR for (long p = chunk->first_panel; p < chunk->last_panel; p++) ${"\\"}
    for (long j = FIRST_UNIT(layer.fan_out); j < LAST_UNIT(layer.fan_out); j++) for (int v = 0; v < VECTORS; v++)
#define IN(area) (ROW_OF(area, layer.inputs, layer.fan_out, p, j) + v)
#define OUT(area) (ROW_OF(area, layer.outputs, layer.fan_out, p, j) + v)

OUTLINE void gain_forward(const Net *net, const Chunk *chunk, const int l)
{
    const Layer layer = net->layers[l];
    EACH_VECTOR
        *OUT(acts) = activate(net, layer, j, POSITIONS(p, v), *IN(acts) * net->state[layer.gains + j], OUT(deltas));
}

OUTLINE void gain_backward(const Net *net, const Chunk *chunk, const int l)
{
    const Layer layer = net->layers[l];
    EACH_VECTOR
        *IN(deltas) = *OUT(deltas) * net->state[layer.gains + j]
            * slope(net, net->layers[l - 1], j, POSITIONS(p, v), *IN(acts), IN(deltas));
}

OUTLINE real gain_gradient(const Net *net, const Chunk *chunk, const int l, const Sink *sink,
                           const uint member, const uint members)
{
    const Layer layer = net->layers[l];
    for (long first = member * LANES; first < layer.fan_out; first += members * LANES) {
        for (long j = first; j < first + LANES; j++) {
            vec sum = (vec)(0);
            for (long p = 0; p < CEIL_DIV(chunk->count, PANEL); p++)
                for (int v = 0; v < VECTORS; v++)
                    sum += *OUT(deltas) * *IN(acts);
            chunk->spare[j - first] = sum_lanes(sum);
        }
        apply_gradient(net, sink, layer.gains + first, 0, (__global vec *)chunk->spare, 0, 1, 1, 0);
    }
    return 0;
}
</%def>

## A work-item takes one unit of one sample; in the gradient, one unit of every such layer.
<%def name="gpu(chunk)">
__kernel void gain_forward(${chunk}, const int l)
{
    const Net net = NET;
    const Layer layer = net.layers[l];
    const long j = get_global_id(0) / count, s = get_global_id(0) % count, at = AT(layer.outputs + j, s);
    if (j < layer.fan_out)
        acts[at] = activate(&net, layer, j, (uint)(first + s), INPUT(j, s) * state[layer.gains + j], deltas + at);
}

__kernel void gain_backward(${chunk}, const int l)
{
    const Net net = NET;
    const Layer layer = net.layers[l];
    const long j = get_global_id(0) / count, s = get_global_id(0) % count, at = AT(layer.inputs + j, s);
    if (j < layer.fan_out)
        deltas[at] = deltas[AT(layer.outputs + j, s)] * state[layer.gains + j]
            * slope(&net, net.layers[l - 1], j, (uint)(first + s), acts[at], deltas + at);
}

__kernel void gain_gradient(${chunk}, __global real *gradients, const long step)
{
    const Net net = NET;
    const long j = get_global_id(0);
    for (int l = 0; l < depth; l++) {
        const Layer layer = net.layers[l];
        if (layer.kind != GAIN || j >= layer.fan_out)
            continue;
        real sum = 0;
        for (long s = 0; s < count; s++)
            sum += deltas[AT(layer.outputs + j, s)] * INPUT(j, s);
        if (gradients)
            gradients[layer.gains + j] += sum;
        else
            update_at(&net, net.steps[step], layer.gains + j, sum);
    }
}
</%def>
