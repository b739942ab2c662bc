## Krpan and Jakobović's backprop: one sample at a time, a launch for each layer forwards and
## backwards, and one for all the weights. A work-item owns a neuron.
##
## `acts` and `deltas` have one real for each unit. Parameters: spec.
<%namespace name="network" file="/network/layout.mako"/>
<%namespace name="units" file="/network/units.mako"/>
${network.declare(spec)}
${units.declare(spec, "__global", reads_rows=True)}
#define SAMPLE ((Sample){state, acts, deltas, 1, position})

__kernel void forward(${network.arguments()}, __global real *acts, __global real *deltas,
                      const int l, const long position)
{
    const Net net = NET;
    if (get_global_id(0) < net.layers[l].fan_out)
        forward_unit(&net, SAMPLE, net.layers[l], get_global_id(0));
}

// The deltas of the outputs of layer `l`.
__kernel void backward(${network.arguments()}, __global real *acts, __global real *deltas,
                       const int l, const long position, const long step)
{
    const Net net = NET;
    const Layer layer = net.layers[l];
    const long j = get_global_id(0), row = row_at(&net, position), count = layer.fan_out;
    if (j >= count)
        return;
    if (l + 1 < depth) {
        backward_unit(&net, SAMPLE, net.layers[l + 1], j);
        return;
    }
    __global const real *z = acts + layer.outputs;
    const real weight = sample_weight(&net, row);
    real loss = 0;
    deltas[layer.outputs + j] =
        weight * loss_gradient(z[j], softmax_of(z, 1, count), target(&net, row, j, count), count, &loss);
    tally(tallies, layer.outputs + j, weight * loss * net.steps[step].share);
}

// The weights move when a batch ends. With batches of one sample, that is the paper's online rule.
__kernel void update_unit(${network.arguments()}, __global real *acts, __global real *deltas,
                          __global real *gradients, const long position, const long step, const int ends)
{
    const Net net = NET;
    const long unit = net.layers[0].outputs + get_global_id(0);
    int l = 0;
    while (l + 1 < depth && unit >= net.layers[l + 1].outputs)
        l++;
    const Layer layer = net.layers[l];
    const long j = unit - layer.outputs;
    if (j >= layer.fan_out)
        return;
    real penalty = 0;
    for (long k = 0; k < PARAMETERS_OF_UNIT(layer); k++) {
        const long place = PLACE_OF(layer, j, k);
        gradients[place] += unit_gradient(&net, SAMPLE, layer, j, k);
        if (ends)
            penalty += update_by_parts(&net, net.steps[step], gradients, 1, place);
    }
    tally(tallies, unit, penalty * net.steps[step].share);
}
