## What the swarm's fitness kernels share. swarm/fitness.py is the host's side of it.
##
## Particle p's position begins at POSITION(p), and holds for each layer its
## (fan_in, fan_out) weights by row, then its biases. The kernels add into `parts` sets of MEASURES
## tallies for each particle, and `finish` turns those into its fitness.
## Every template has the parameters spec, measure and measures: see objectives.mako.
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="activations" file="/network/activations.mako"/>
<%namespace name="losses" file="/network/losses.mako"/>
<%namespace name="objectives" file="/swarm/objectives.mako"/>
<%namespace name="samples" file="/lib/samples.mako"/>
<%namespace name="group" file="/lib/group.mako"/>

<%def name="arguments()">\
__global const long *table, const int depth,
    __global const real *positions, const long offset, const long stride, const long particles,
    __global real *tallies, const int parts,
    ${objectives.arguments()},
    ${samples.arguments()}\
</%def>

## `total` is the type in which a particle's tallies are added up. The network's `sizes` may be compiled in.
<%def name="declare(spec, lanes=1, space='__global', total='real', inlined=False, sizes=None, finishes=True)">
${types.declare(spec.dtype, lanes)}
% if inlined:
#if defined(NATIVE) && defined(__AVX512F__)
#define __kernel __kernel __attribute__((min_vector_width(512)))
#endif
% endif
${activations.declare(spec.dtype, lanes, inlined)}
${losses.declare(spec.head, space, spec.dtype, lanes)}
${objectives.declare(spec.head, measure, measures, space)}
<% hidden, *_ = (*spec.activations, "identity") %>
${activations.function("hidden", hidden, spec.dtype, lanes)}
#define activate ${"quick_logistic" if hidden == "logistic" else "hidden_of"}

typedef struct { long fan_in, fan_out, weights, biases; } Layer;
typedef struct {
    __global const Layer *layers;
    int depth;
${samples.fields()}
    real loss_parameter;
    __global real *outputs;
    long output_stride;
} Net;
#define POSITION(p) (positions + offset + (p) * stride)
#define NET {(__global const Layer *)table, depth, ${samples.values()}, loss_parameter, outputs, output_stride}
#define OUTPUT(p, j, position) (net->outputs + ((p) * count + (j)) * net->output_stride + (position))
${samples.declare(spec)}

% if lanes == 1:
#define WIDEN(x) x

// Adds one sample to `sums`, from particle p's last weighted sums.
INLINE void add_sample(const Net *net, real *sums, ${space} const real *z, const long stride, const long p,
                       const long position, const long row, const real weight)
{
    const long count = ${sizes[-1] if sizes else "net->layers[net->depth - 1].fan_out"};
${objectives.add_samples(measure, "stride", "target(net, row, j, count)", "*OUTPUT(p, j, position) = out", bool(sizes))}
}
% endif
% if finishes:

// A work-group for each particle: its cost plus scale · the L2 penalty, or infinity for whatever is not
// finite. A cost that the host works out is in `fitness` already. The tallies are left at zero.
__kernel void finish(${arguments()}, __global real *fitness, const real scale, const real alpha,
                     __local real *room)
{
    __global const Layer *layers = (__global const Layer *)table;
    const long p = get_group_id(0), item = get_local_id(0), items = get_local_size(0);
    __global real *own = tallies + 2 * p * parts * MEASURES;
    ${total} cost = 0;
    real squares = 0;
% if measure == "f1":
    for (long j = item; j < MEASURES / 2; j += items) {
        ${total} mistakes[2] = {0, 0};
        for (long part = 0; part < parts; part++)
            for (int i = 0; i < 4; i++) {
                mistakes[i / 2] += own[2 * part * MEASURES + 4 * j + i];
                own[2 * part * MEASURES + 4 * j + i] = 0;
            }
        cost += f1_cost(mistakes[0], mistakes[1], positives, j);
    }
% elif measure == "outputs":
    cost = item ? 0 : fitness[p];
% else:
    for (long slot = item; slot < 2 * parts; slot += items) {
        cost += own[slot];
        own[slot] = 0;
    }
% endif
    for (int l = 0; alpha != 0 && l < depth; l++)
        for (long i = layers[l].weights + item; i < layers[l].biases; i += items)
            squares += POSITION(p)[i] * POSITION(p)[i];
% if measure in ("loss", "errors"):
    const real before = 1, after = scale;  // The cost is a sum over the samples, as the penalty is.
% else:
    const real before = scale, after = 1;
% endif
${group.sum("room", "(real)cost + R(0.5) * alpha * squares * before")}
    if (item == 0) {
        const real value = room[0] * after;
        fitness[p] = isfinite(value) ? value : INFINITY;
    }
}
% endif
</%def>

## Adds every item's `sums` to the set of tallies numbered `number`. Every item must get here.
<%def name="tally_group(room, number)">\
% if measure != "outputs":
    for (int m = 0; m < MEASURES; m++) {
% if context.get("inlined"):
        // On a CPU each step of a tree would be another loop over all the items.
        ${room}[get_local_id(0)] = sums[m];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (get_local_id(0) == 0) {
            real total = 0;
            for (int i = 0; i < get_local_size(0); i++)
                total += ${room}[i];
            ${room}[0] = total;
        }
% else:
${group.sum(room, "sums[m]")}
% endif
        if (get_local_id(0) == 0)
            tally(tallies, (${number}) * MEASURES + m, ${room}[0]);
% if measures > 1:
        barrier(CLK_LOCAL_MEM_FENCE);
% endif
    }
% endif
</%def>
