## Kharbanda and Campbell's batch backprop. A work-item takes one sample through the whole network
## and writes that sample's own gradient; then a tree of launches adds the gradients in pairs.
##
## `acts`, `deltas` and `each` are [unit or parameter][capacity], samples side by side.
## Parameters: spec, group.
<%namespace name="network" file="/network/layout.mako"/>
<%namespace name="units" file="/network/units.mako"/>
${network.declare(spec)}
${units.declare(spec, "__global")}
#define GROUP ${group}

__kernel SLICEABLE void propagate(${network.arguments()}, __global real *acts, __global real *deltas,
                        __global real *each, const long capacity,
                        const long first, const long count, const long step)
{
    const Net net = NET;
    const long s = get_global_id(0), position = first + s;
    if (s >= count)
        return;
    const Sample sample = {state, acts + s, deltas + s, capacity, position};
    for (long k = 0; k < net.layers[0].fan_in; k++)
        sample.acts[k * capacity] = feature(&net, row_at(&net, position), k);
    for (int l = 0; l < depth; l++)
        for (long j = 0; j < net.layers[l].fan_out; j++)
            forward_unit(&net, sample, net.layers[l], j);
    const long outputs = net.layers[depth - 1].outputs * capacity;
    const real loss = sample_loss(&net, sample.acts + outputs, sample.deltas + outputs, capacity, position);
    tally(tallies, s, loss * net.steps[step].share);
    for (int l = depth - 1; l >= 0; l--) {
        const Layer layer = net.layers[l];
        for (long j = 0; j < layer.fan_out; j++)
            for (long k = 0; k < PARAMETERS_OF_UNIT(layer); k++)
                each[PLACE_OF(layer, j, k) * capacity + s] = unit_gradient(&net, sample, layer, j, k);
        for (long k = 0; l > 0 && k < layer.fan_in; k++)
            backward_unit(&net, sample, layer, k);
    }
}

// One level of the tree: `count` gradients become half as many, and the last goes to `gradients`.
// A work-group stays within one parameter, so that its items' reads lie side by side.
__kernel void add_pairs(__global real *each, __global real *gradients, const long capacity, const long count)
{
    const long pairs = (count + 1) / 2, groups = CEIL_DIV(pairs, GROUP);
    const long place = get_group_id(0) / groups, s = get_group_id(0) % groups * GROUP + get_local_id(0);
    if (s >= pairs)
        return;
    __global real *mine = each + place * capacity + s;
    const real sum = *mine + (s + pairs < count ? mine[pairs] : 0);
    if (pairs == 1)
        gradients[place] += sum;
    else
        *mine = sum;
}

${units.update_kernel()}
