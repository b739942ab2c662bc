## Krpan and Jakobović's backprop: one sample at a time, a launch for each layer forwards and
## backwards, and one for all the weights. A work-item owns a neuron.
##
## `acts` and `deltas` have one real for each unit. Parameters: recipe.
<%namespace name="network" file="lib/network.mako"/>
<%namespace name="units" file="lib/units.mako"/>
${network.declare(recipe)}
${units.declare("__global")}

__kernel void forward(${network.arguments()}, __global real *acts, const int l, const long position)
{
    const Net net = NET;
    const Layer layer = net.layers[l];
    const long j = get_global_id(0), row = row_at(&net, position);
    if (j >= layer.fan_out)
        return;
    if (l > 0) {
        forward_unit(&net, state, acts, 1, l, j, position);
        return;
    }
    real z = state[layer.biases + j];
    for (long k = 0; k < layer.fan_in; k++)
        z += state[place_of(layer, j, k)] * feature(&net, row, k);
    acts[layer.outputs + j] = pass_on(&net, 0, j, position, z);
}

// The deltas of the outputs of layer `l`.
__kernel void backward(${network.arguments()}, __global const real *acts, __global real *deltas,
                       const int l, const long position, const long step)
{
    const Net net = NET;
    const Layer layer = net.layers[l];
    const long j = get_global_id(0), row = row_at(&net, position), count = layer.fan_out;
    if (j >= count)
        return;
    if (l + 1 < depth) {
        backward_unit(&net, state, acts, deltas, 1, l + 1, j, position);
        return;
    }
    __global const real *z = acts + layer.outputs;
    const real weight = sample_weight(&net, row);
    real loss = 0;
    deltas[layer.outputs + j] =
        weight * judge(z[j], share_of(z, 1, count), target(&net, row, j, count), count, &loss);
    tally(tallies, layer.outputs + j, weight * loss * net.steps[step].share);
}

// The weights move when a batch ends. With batches of one sample, that is the paper's online rule.
__kernel void update(${network.arguments()}, __global const real *acts, __global const real *deltas,
                     __global real *gradients, const long position, const long step, const int ends)
{
    const Net net = NET;
    const long unit = net.layers[0].outputs + get_global_id(0), row = row_at(&net, position);
    int l = 0;
    while (l + 1 < depth && unit >= net.layers[l + 1].outputs)
        l++;
    const Layer layer = net.layers[l];
    const long j = unit - layer.outputs;
    if (j >= layer.fan_out)
        return;
    real penalty = 0;
    for (long k = 0; k <= layer.fan_in; k++) {
        const real input = k == layer.fan_in ? 1 : l ? acts[layer.inputs + k] : feature(&net, row, k);
        const long place = place_of(layer, j, k);
        gradients[place] += deltas[unit] * input;
        if (ends)
            penalty += descend_parts(&net, net.steps[step], gradients, 1, place);
    }
    tally(tallies, unit, penalty * net.steps[step].share);
}
