## What the swarm's fitness kernels share. swarm/fitness.py is the host's side of it.
##
## Particle p's position begins at POSITION(p), and holds for each layer its
## (fan_in, fan_out) weights by row, then its biases. The kernels add weighted losses into `parts`
## tallies for each particle, and `finish` turns those into its fitness.
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="activations" file="/network/activations.mako"/>
<%namespace name="losses" file="/network/losses.mako"/>
<%namespace name="samples" file="/lib/samples.mako"/>
<%namespace name="group" file="/lib/group.mako"/>

<%def name="arguments()">\
__global const long *table, const int depth,
    __global const real *positions, const long offset, const long stride, const long particles,
    __global real *tallies, const int parts,
    ${samples.arguments()}\
</%def>

## `total` is the type in which a particle's tallies are added up.
<%def name="declare(spec, lanes=1, space='__global', total='real')">
${types.declare(spec.dtype, lanes)}
${activations.declare(spec.dtype, lanes)}
${losses.declare(spec.head, space)}
<% hidden, *_ = (*spec.activations, "identity") %>
#define activate ${"quick_logistic" if hidden == "logistic" else f"{hidden}_of"}

typedef struct { long fan_in, fan_out, weights, biases; } Layer;
typedef struct {
    __global const Layer *layers;
    int depth;
${samples.fields()}
} Net;
#define POSITION(p) (positions + offset + (p) * stride)
#define NET {(__global const Layer *)table, depth, ${samples.values()}}
${samples.declare(spec)}

% if lanes == 1:
// The weighted loss of one sample, from its last layer's sums.
INLINE real sample_loss(const Net *net, ${space} const real *z, const long stride, const long row)
{
    const long count = net->layers[net->depth - 1].fan_out;
    const Softmax softmax = softmax_of(z, stride, count);
    real loss = 0;
    for (long j = 0; j < count; j++)
        loss += loss_of(z[j * stride], softmax, target(net, row, j, count), count);
    return loss * sample_weight(net, row);
}
% endif

// A work-group for each particle: scale · (its tallies + the L2 penalty), or infinity for whatever
// is not finite. The tallies are left at zero for the next time.
__kernel void finish(${arguments()}, __global real *fitness, const real scale, const real alpha,
                     __local real *room)
{
    __global const Layer *layers = (__global const Layer *)table;
    const long p = get_group_id(0), item = get_local_id(0), items = get_local_size(0);
    ${total} loss = 0;
    real squares = 0;
    for (long slot = 2 * p * parts + item; slot < 2 * (p + 1) * parts; slot += items) {
        loss += tallies[slot];
        tallies[slot] = 0;
    }
    for (int l = 0; alpha != 0 && l < depth; l++)
        for (long i = layers[l].weights + item; i < layers[l].biases; i += items)
            squares += POSITION(p)[i] * POSITION(p)[i];
${group.sum("room", "(real)loss + R(0.5) * alpha * squares")}
    if (item == 0)
        fitness[p] = isfinite(room[0] * scale) ? room[0] * scale : INFINITY;
}
</%def>

## The papers' way through the network, for one sample. It reads the position `w`, and the two
## arrays `in` and `out`, whose units are `apart`; `in` is left with the last layer's sums.
<%def name="propagate(space, apart)">\
        for (long k = 0; k < net.layers[0].fan_in; k++)
            in[k * ${apart}] = feature(&net, row, k);
        for (int l = 0; l < depth; l++) {
            const Layer layer = net.layers[l];
            for (int j = 0; j < layer.fan_out; j++) {
                real z = w[layer.biases + j];
                for (int k = 0; k < layer.fan_in; k++)
                    z = in[k * ${apart}] * w[layer.weights + k * layer.fan_out + j] + z;
                out[j * ${apart}] = l + 1 < depth ? activate(z) : z;
            }
            ${space} real *const swap = in;
            in = out;
            out = swap;
        }
</%def>
