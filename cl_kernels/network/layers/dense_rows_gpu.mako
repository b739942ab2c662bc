## A dense layer for backprop_online_gpu. Each direction reads the weights once, along their rows.
##
## A group is SLICES slices. The ABREAST items of one, its lanes, read neighbouring weights.

<%def name="kernels(chunk, most_rows)">
<% samples = range(most_rows) %>
// A slice owns one unit.
__kernel void dense_row_forward(${chunk}, const int l)
{
    const Net net = NET;
    const Layer layer = net.layers[l];
    const long j = get_group_id(0) * SLICES + SLICE;
    __global const real *row = state + layer.weights + j * layer.weights_stride;
    real ${", ".join(f"sum{s} = 0" for s in samples)};
    for (long k = LANE; k < (j < layer.fan_out ? layer.fan_in : 0); k += ABREAST) {
        const real w = row[k];
% for s in samples:
        sum${s} += ${s} < count ? w * INPUT(k, ${s}) : 0;
% endfor
    }
${share(samples)}
    for (int s = LANE; s < count && j < layer.fan_out; s += ABREAST) {
        real z = state[layer.biases + j];
        for (int lane = 0; lane < ABREAST; lane++)
            z += shared[s][SLICE * ABREAST + lane];
        const long at = AT(layer.outputs + j, s);
        acts[at] = activate(&net, layer, j, (uint)(first + s), z, deltas + at);
    }
}

// A lane owns the weights of one input, which it moves once they have carried the deltas back. The first
// layer has no deltas to sum, so `cuts` groups may share its outputs.
__kernel void dense_row_backward(${chunk}, const int l, const int cuts, const long step)
{
    const Net net = NET;
    const Layer layer = net.layers[l];
    const Step now = net.steps[step];
    const long k = get_group_id(0) / cuts * ABREAST + LANE, end = k < layer.fan_in ? layer.fan_out : 0;
    real penalty = 0, ${", ".join(f"sum{s} = 0" for s in samples)};
% for s in samples:
    const real a${s} = ${s} < count && end ? INPUT(k, ${s}) : 0;
% endfor
    for (long j = get_group_id(0) % cuts * SLICES + SLICE; j < end; j += cuts * SLICES) {
        const long place = layer.weights + j * layer.weights_stride + k;
        const real w = state[place];
        real gradient = 0;
% for s in samples:
        const real d${s} = ${s} < count ? deltas[AT(layer.outputs + j, ${s})] : 0;
        sum${s} += w * d${s};
        gradient += a${s} * d${s};
% endfor
        penalty += update_at(&net, now, place, gradient);
    }
    for (long j = get_global_id(0); j < layer.fan_out; j += get_global_size(0)) {
        real gradient = 0;
        for (int s = 0; s < count; s++)
            gradient += deltas[AT(layer.outputs + j, s)];
        update_at(&net, now, layer.biases + j, gradient);
    }
${share(samples)}
    for (int s = SLICE; s < count && end && l; s += SLICES) {
        real sum = 0;
        for (int slice = 0; slice < SLICES; slice++)
            sum += shared[s][slice * ABREAST + LANE];
        const long at = AT(layer.inputs + k, s);
        deltas[at] = sum * slope(&net, net.layers[l - 1], k, (uint)(first + s), acts[at], deltas + at);
    }
    if (penalty != 0)
        tally(tallies, get_global_id(0), penalty * now.share);
}
</%def>

## Shows each item's sums to its group.
<%def name="share(samples)">\
    __local real shared[${len(samples)}][GROUP];
% for s in samples:
    shared[${s}][get_local_id(0)] = sum${s};
% endfor
    barrier(CLK_LOCAL_MEM_FENCE);
</%def>
