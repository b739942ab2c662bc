## The dense layers' three products, on the tiled product (lib/tile_gpu.mako). Bias and activation, the
## activation's slope, and the optimiser's step are applied to the sums while they are in registers.
##
## A work-group owns a tile. Forwards and backwards it has one `span` of the inner dimension; if that is not
## the whole, the sums go to `pieces`. See stages_gpu.mako and layers/dense.mako. Parameters: spec, tile.
<%namespace name="network" file="/network/layout.mako"/>
<%namespace name="stages" file="/network/stages_gpu.mako"/>
<%namespace name="units" file="/network/units.mako"/>
<%namespace name="dense" file="/network/layers/dense.mako"/>
<%namespace name="tiles" file="/lib/tile_gpu.mako"/>
${stages.declare(spec)}
${tiles.declare(tile, dtype)}
${dense.place()}
${dense.results()}
#define GROUP TILE_GROUP

<%def name="begin(rows, inner, a_along_k, b_along_k)">\
${network.take_model("acts", "deltas", "pieces")}
    const Layer layer = net.layers[l];
    const uint across = CEIL_DIV(count, TILE), blocks = across * CEIL_DIV(${rows}, TILE);
    const uint block = GROUP_NUMBER % blocks, cut = GROUP_NUMBER / blocks;
    const int from = cut * span, length = MIN(span, ${inner} - from);
${tiles.lines("block / across * TILE", "block % across * TILE", rows, "count", a_along_k, b_along_k)}\
</%def>

__kernel SLICEABLE TILED void dense_forward(${stages.chunk()}, const int l, const int span, __global real *pieces)
{
${begin("layer.fan_out", "layer.fan_in", "1", "l == 0")}
    __global const real *weights = state + layer.weights + a_index * layer.weights_stride + from;
    const long row = l ? 0 : row_at(&net, first + b_index);
    __global const real *inputs = l ? acts + AT(layer.inputs + from, b_index) : ${"x" if spec.sparse else "x + row * layer.fan_in + from"};
    const int apart = l ? capacity : 1;
<%tiles:product tile="${tile}" length="length" a="weights[k]"
    b="${'(l ? inputs[k * apart] : feature(&net, row, from + k))' if spec.sparse else 'inputs[k * apart]'}">
                if (span < layer.fan_in)
                    pieces[(cut * layer.fan_out + i) * capacity + j] = sum;
                else
                    SET_OUTPUT(layer, i, j, sum);
</%tiles:product>
}

__kernel SLICEABLE TILED void dense_backward(${stages.chunk()}, const int l, const int span, __global real *pieces)
{
${begin("layer.fan_in", "layer.fan_out", "0", "0")}
    __global const real *weights = state + layer.weights + from * layer.weights_stride + a_index;
    __global const real *above = OF_UNIT(deltas, layer, from, b_index);
<%tiles:product tile="${tile}" length="length" a="weights[k * layer.weights_stride]" b="above[k * (int)capacity]">
                if (span < layer.fan_out)
                    pieces[(cut * layer.fan_in + i) * capacity + j] = sum;
                else
                    SET_DELTA(net.layers[l - 1], i, j, sum);
</%tiles:product>
}

// Every dense layer's gradient in one launch; the biases' is that of an input which is always 1.
// Without `gradients` the chunk is the whole batch and the parameters move at once. With it, the
// samples are cut into `parts`, so that a small network still fills the device.
__kernel SLICEABLE TILED void dense_gradient(${stages.chunk()}, __global real *gradients, const int parts, const long step)
{
${network.take_model("acts", "deltas", "gradients")}
    const int part = GROUP_NUMBER % parts;
    uint block = GROUP_NUMBER / parts;
    int l = 0;
    for (;; l++) {
        const uint here = (net.layers[l].kind == DENSE)
            * CEIL_DIV(net.layers[l].fan_out, TILE) * CEIL_DIV(net.layers[l].fan_in + 1, TILE);
        if (block < here)
            break;
        block -= here;
    }
    const Layer layer = net.layers[l];
    const uint across = CEIL_DIV(layer.fan_in + 1, TILE);
    const long from = count * part / parts, to = count * (part + 1) / parts;
${tiles.lines("block / across * TILE", "block % across * TILE", "layer.fan_out", "layer.fan_in + 1", "1", "l > 0")}
    const int is_bias = b_index == layer.fan_in;
    __global const real *above = OF_UNIT(deltas, layer, a_index, from);
    __global const real *inputs = l ? acts + AT(layer.inputs + b_index - is_bias, from) : x + b_index - is_bias;
    real penalty = 0;
<%
    row = "row_at(&net, first + from + k)"
    value = f"l ? inputs[k] : feature(&net, {row}, b_index)" if spec.sparse else f"inputs[l ? k : {row} * layer.fan_in]"
%>\
<%tiles:product tile="${tile}" length="to - from" a="above[k]" b="(is_bias ? 1 : ${value})">
                if (gradients)
                    gradients[part * size + dense_place(layer, i, j)] += sum;
                else
                    penalty += update_at(&net, net.steps[step], dense_place(layer, i, j), sum);
</%tiles:product>
${units.tally_group("penalty * net.steps[step].share")}
}
