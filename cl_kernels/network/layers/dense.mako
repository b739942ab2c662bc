## A dense layer: z = inputs · weights + biases. layers/dense.py is the host's side of it.
## Its weights lie as [fan_out][weights_stride]. Every layer kind has the first three groups of pieces.
<%namespace name="network" file="/network/layout.mako"/>
<%namespace name="on_cpu" file="/network/layers/dense_cpu.mako"/>
<%namespace name="narrow" file="/network/layers/dense_narrow_gpu.mako"/>
<%namespace name="few" file="/network/layers/dense_rows_cpu.mako"/>
<%namespace name="few_on_gpu" file="/network/layers/dense_rows_gpu.mako"/>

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
${on_cpu.declare()}
</%def>

## For backprop_gemm_gpu. The layers' tiled products are a program of their own, network/dense_gpu.
<%def name="gpu(chunk)">
${results()}
// Adds up a product that was cut along its inner dimension, an element to a work-item.
__kernel void dense_finish(${chunk}, const int l, const int is_back, __global const real *pieces, const int cuts)
{
${network.take_model("acts", "deltas", "pieces")}
    const Layer layer = net.layers[l];
    const long units = is_back ? layer.fan_in : layer.fan_out, i = get_global_id(0) / count, s = get_global_id(0) % count;
    if (i >= units)
        return;
    const real sum = sum_of_pieces(pieces, cuts, units, capacity, i, s);
    if (is_back)
        SET_DELTA(net.layers[l - 1], i, s, sum);
    else
        SET_OUTPUT(layer, i, s, sum);
}
${narrow.kernel(chunk)}
</%def>

## What becomes of a product's `sum` for a `unit` of a `layer` and a sample `s`, forwards and backwards.
## The `pieces` of a product that is cut are [cut][unit][capacity].
<%def name="results()">
#define OF_UNIT(area, layer, unit, s) (area + AT((layer).outputs + (unit), s))
#define SET_OUTPUT(layer, unit, s, sum) (*OF_UNIT(acts, layer, unit, s) = activate( ${"\\"}
    &net, layer, unit, (uint)(first + (s)), (sum) + state[(layer).biases + (unit)], OF_UNIT(deltas, layer, unit, s)))
#define SET_DELTA(layer, unit, s, sum) (*OF_UNIT(deltas, layer, unit, s) = (sum) * slope( ${"\\"}
    &net, layer, unit, (uint)(first + (s)), *OF_UNIT(acts, layer, unit, s), OF_UNIT(deltas, layer, unit, s)))

INLINE real sum_of_pieces(__global const real *pieces, const int cuts, const long units, const long capacity,
                          const long unit, const long s)
{
    real sum = 0;
    for (int cut = 0; cut < cuts; cut++)
        sum += pieces[(cut * units + unit) * capacity + s];
    return sum;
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
