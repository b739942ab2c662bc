## Backprop layer by layer on the tiled product (lib/tile_gpu.mako). Bias and activation, the
## activation's slope, and the optimiser's step are applied to the sums while they are in registers.
##
## A work-group owns a tile. `acts` and `deltas` are [unit][capacity] with a chunk's `count` samples
## side by side; the first layer reads the caller's rows through `order`. Parameters: recipe, tile.
<%namespace name="network" file="lib/network.mako"/>
<%namespace name="units" file="lib/units.mako"/>
<%namespace name="tiles" file="lib/tile_gpu.mako"/>
<%def name="chunk()">\
${network.arguments()},
    __global real *acts, __global real *deltas, const long capacity, const long first, const long count\
</%def>
${network.declare(recipe)}
${units.declare("__global")}
${tiles.declare(tile)}

// The scratch leaves out the network's inputs.
#define AT(unit, sample) (((unit) - net.layers[0].outputs) * capacity + (sample))
#define INPUT(k, sample) (l ? acts[AT(layer.inputs + k, sample)] : feature(&net, row_at(&net, first + sample), k))

__kernel void forward(${chunk()}, const int l)
{
    const Net net = NET;
    const Layer layer = net.layers[l];
    const long across = CEIL_DIV(count, TILE);
    const long top = get_group_id(0) / across * TILE, left = get_group_id(0) % across * TILE;
<%tiles:product top="top" left="left" m="layer.fan_out" n="count" first="0" last="layer.fan_in"
    a="state[layer.weights + i * layer.stride + k]" a_along_k="1" b="INPUT(k, j)" b_along_k="l == 0">
                acts[AT(layer.outputs + i, j)] =
                    pass_on(&net, l, i, first + j, sum + state[layer.biases + i]);
</%tiles:product>
}

// A work-item per sample: its loss and deltas if there are targets, its outputs if they are wanted.
__kernel void head(${chunk()}, __global real *outputs, const long step)
{
    const Net net = NET;
    const Layer last = net.layers[depth - 1];
    const long s = get_global_id(0);
    real loss = 0;
    if (s < count && y)
        loss = judge_sample(&net, acts + AT(last.outputs, s), deltas + AT(last.outputs, s),
                            capacity, first + s);
    if (s < count && outputs) {
        __global const real *z = acts + AT(last.outputs, s);
        const Shared shared = share_of(z, capacity, last.fan_out);
        for (long j = 0; j < last.fan_out; j++)
            outputs[(first + s) * last.fan_out + j] = prediction(z[j * capacity], shared);
    }
${units.tally_group("loss * net.steps[step].share")}
}

// The deltas of the inputs of layer `l`.
__kernel void backward(${chunk()}, const int l)
{
    const Net net = NET;
    const Layer layer = net.layers[l];
    const long across = CEIL_DIV(count, TILE);
    const long top = get_group_id(0) / across * TILE, left = get_group_id(0) % across * TILE;
<%tiles:product top="top" left="left" m="layer.fan_in" n="count" first="0" last="layer.fan_out"
    a="state[layer.weights + k * layer.stride + i]" a_along_k="0"
    b="deltas[AT(layer.outputs + k, j)]" b_along_k="0">
                const long place = AT(layer.inputs + i, j);
                deltas[place] = sum * slope(&net, l - 1, i, (uint)(first + j), acts[place]);
</%tiles:product>
}

// Every layer's gradient in one launch; the biases' is that of an input which is always 1.
// Without `gradients` the chunk is the whole batch and the parameters move at once. With it, the
// samples are cut into `parts`, so that a small network still fills the device.
__kernel void gradient(${chunk()}, __global real *gradients, const int parts, const long step)
{
    const Net net = NET;
    const Step now = net.steps[step];
    const int part = get_group_id(0) % parts;
    long tile = get_group_id(0) / parts;
    int l = 0;
    for (;; l++) {
        const long here = CEIL_DIV(net.layers[l].fan_out, TILE) * CEIL_DIV(net.layers[l].fan_in + 1, TILE);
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
                    gradients[part * size + place_of(layer, i, j)] += sum;
                else
                    penalty += descend_at(&net, now, place_of(layer, i, j), sum);
</%tiles:product>
${units.tally_group("penalty * now.share")}
}

${units.apply_kernel(capture(network.arguments))}
