## Backprop one unit and one sample at a time, for the kernels that are not written in vectors.
## It is composed of each layer kind's `units` pieces: see layers/dense.mako.
##
## Activations and deltas are [unit][stride] with the samples of a chunk side by side, in the address
## space `space`, where the parameters are read too.
<%namespace name="network" file="/network/layout.mako"/>
<%namespace name="group" file="/lib/group.mako"/>

<%def name="declare(spec, space)">
// One sample: its column of the activations and deltas, and its position in the pass.
typedef struct {
    ${space} const real *parameters;
    ${space} real *acts, *deltas;
    long stride, position;
} Sample;

INLINE real input_of(const Net *net, const Sample sample, const Layer layer, const long k)
{
    return sample.acts[(layer.inputs + k) * sample.stride];
}

INLINE real delta_of(const Sample sample, const Layer layer, const long j)
{
    return sample.deltas[(layer.outputs + j) * sample.stride];
}

${network.pieces(spec, "units")}
#define PARAMETERS_OF_UNIT(layer) ${network.by_kind(spec, "count", "(layer)", "layer")}
#define PLACE_OF(layer, j, k) ${network.by_kind(spec, "place", "(layer)", "layer, j, k")}

INLINE void forward_unit(const Net *net, const Sample sample, const Layer layer, const long j)
{
    const long at = (layer.outputs + j) * sample.stride;
    const real z = ${network.by_kind(spec, "sum", "layer", "net, sample, layer, j")};
    sample.acts[at] = activate(net, layer, j, (uint)sample.position, z, sample.deltas + at);
}

// Sets the delta of input `k` of a layer, from the deltas of its outputs.
INLINE void backward_unit(const Net *net, const Sample sample, const Layer layer, const long k)
{
    const long at = (layer.inputs + k) * sample.stride;
    const real sum = ${network.by_kind(spec, "back", "layer", "net, sample, layer, k")};
    sample.deltas[at] = sum * slope(net, net->layers[layer.number - 1], k, (uint)sample.position,
                                    sample.acts[at], sample.deltas + at);
}

// One sample's gradient for parameter `k` of unit `j`.
INLINE real unit_gradient(const Net *net, const Sample sample, const Layer layer, const long j, const long k)
{
    return delta_of(sample, layer, j) * ${network.by_kind(spec, "factor", "layer", "net, sample, layer, j, k")};
}
${declare_loss(space)}
</%def>

<%def name="declare_loss(space)">
// Sets a sample's last deltas and returns its loss. Both pointers are at the first output.
INLINE real sample_loss(const Net *net, ${space} const real *z, ${space} real *delta,
                        const long stride, const long position)
{
    const long row = row_at(net, position), count = net->layers[net->depth - 1].fan_out;
    for (long j = 0; j < count; j++)
        delta[j * stride] = target(net, row, j, count);
    return loss_gradients(z, delta, stride, count, sample_weight(net, row), net->settings.loss_parameter);
}
</%def>

## Adds the sum of `value` over a group of GROUP items, a power of two, to the group's tally.
## Every item must get here.
<%def name="tally_group(value)">\
    __local real partial[GROUP];
${group.sum("partial", value)}
    if (get_local_id(0) == 0)
        tally(tallies, GROUP_NUMBER, partial[0]);
</%def>

## The kernel that ends a batch whose gradient was gathered in `parts`: a work-item per parameter.
<%def name="update_kernel()">
__kernel void update_all(${network.arguments()}, __global real *gradients, const int parts, const long step)
{
${network.take_model("gradients")}
    const Step now = net.steps[step];
    const long place = DEFERRED + get_global_id(0);
    const real penalty = place < size ? update_by_parts(&net, now, gradients, parts, place) : 0;
${tally_group("penalty * now.share")}
}
</%def>
