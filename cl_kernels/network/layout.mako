## What every backprop kernel shares: its arguments, the table of layers, and a unit's activation with
## dropout. network/layout.py is the host's side of it.
##
## `state` holds up to three arrays of `size` reals: the parameters, and the optimiser's state. In each,
## the tensors that the L2 penalty applies to come first, up to `penalised`. Padding is zero.
##
## A cohort's program trains many models of one shape. Each buffer then has their parts one after the
## other, and a row of `models` says where one model's parts begin.
##
## `spec` is a `KernelSpec`; `space` is the address space of the activations and deltas. A vec holds
## one unit of several samples, or with `units_across`, several units of one sample.
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="samples" file="/lib/samples.mako"/>
<%namespace name="draws" file="/lib/random.mako"/>
<%namespace name="activations" file="/network/activations.mako"/>
<%namespace name="losses" file="/network/losses.mako"/>
<%namespace name="optimizers" file="/network/optimizers.mako"/>

<%def name="arguments()">\
__global const long *table, const int depth, __global real *state, const long size, const long penalised,
    __global const real *settings, __global const real *steps, const int learning, uint key,
    __global const uint *places,
% if spec.is_cohort:
    __global const long *models,
% endif
    ${samples.arguments()},
    __global const int *links, __global uint *stamps, __global real *tallies\
</%def>

## Declares `net`. In a cohort, it first moves the arguments and the kernel's `own` buffers to one model.
<%def name="take_model(*own, number='get_global_id(1)')">\
% if spec.is_cohort:
    const Model model = ((__global const Model *)models)[${number}];
    key = model.key;
${move_arguments("+=", own)}\
% endif
    Net net = NET;\
</%def>

<%def name="leave_model(*own)">${move_arguments("-=", own)}</%def>

<%def name="move_arguments(sign, own)">\
% for name in ("state", "settings", "steps", "order", "x", "y", "sample_weights", "tallies", *own):
    ${name} ${sign} model.${name};
% endfor
</%def>

## Writes out one group of pieces for each kind of layer in the network, from layers/KIND.mako.
<%def name="pieces(spec, group, *arguments)">
% for kind in spec.kinds:
${getattr(local.get_namespace(f"/network/layers/{kind}.mako"), group)(*arguments)}
% endfor
</%def>

## A call of the piece KIND_`name` that suits the C expression `layer`.
<%def name="by_kind(spec, name, layer, arguments)">\
(${"".join(f"{layer}.kind == {kind.upper()} ? {kind}_{name}({arguments}) : " for kind in spec.kinds[:-1])}\
${spec.kinds[-1]}_${name}(${arguments}))\
</%def>

## Whether the kind of the C expression `layer` has this flag of layers/base.py.
<%def name="kind_that(spec, flag, layer)">\
(${" || ".join(f"{layer}.kind == {kind.upper()}" for kind in spec.kinds_that(flag)) or 0})\
</%def>

<%def name="declare(spec, lanes=1, space='__global', units_across=False)">
<% unit = "uvec" if units_across else "uint" %>
${types.declare(spec.dtype, lanes)}
${activations.declare(spec.dtype, lanes)}
% for number, name in enumerate(spec.activations):
${activations.function(f"activation{number}", name, spec.dtype, lanes)}
% endfor
${losses.declare(spec.head, space, spec.dtype, lanes)}
${losses.declare_gradient(spec.head, space)}

enum { ${", ".join(kind.upper() for kind in spec.kinds)} };
// `inputs` and `outputs` number the layer's first input and output among all the network's units.
// A tensor's field is its offset in the state.
typedef struct { long ${", ".join(spec.layer_fields)}; } Layer;
typedef struct { real alpha, dropout, momentum, nesterov, decay_1, decay_2, epsilon, weight_decay, loss_parameter; } Settings;
// One batch: its learning rate, 1 / its total weight, what its losses count in the epoch's, and the
// rate without Adam's bias correction.
typedef struct { real rate, scale, share, scheduled_rate; } Step;
% if spec.is_cohort:
// A model's key for dropout, and its offset in each buffer. That is 0 in a null one.
typedef struct { long ${", ".join(spec.model_fields)}; } Model;
% endif

typedef struct {
    __global const Layer *layers;
    int depth;
    __global real *state;
    long size, penalised;
    Settings settings;
    __global const Step *steps;
    int learning;
    uint key;
    __global const uint *places;
${samples.fields()}
    __global const int *links;  // the layers' arrays of integers
    __global uint *stamps;      // the step that each input of a layer that reads entries has reached
} Net;

#define NET {(__global const Layer *)table, depth, state, size, penalised, *(__global const Settings *)settings, ${"\\"}
             (__global const Step *)steps, learning, key, places, ${samples.values()}, links, stamps}
// The parameters that take their steps late. They come first.
#define DEFERRED ${"(stamps ? net.layers[0].fan_in * net.layers[0].weights_stride : 0)" if spec.reads_entries else 0}

${samples.declare(spec)}
${optimizers.declare(spec)}

% if spec.dropout:
${draws.declare(unit)}
// 0 for a dropped unit, and for a kept one the factor that keeps its mean. A pass over a part of
// the epoch has `places`: each sample's position in the whole, padded to whole tiles.
INLINE vec dropout_factor(const Net *net, const Layer layer, const ${unit} unit, uvec position)
{
    if (net->places)
        position = ${"net->places[position]" if lanes == 1 else "(uvec)(net->places[position.s0])" if units_across else f"vload{lanes}(0, net->places + position.s0)"};
    const real rate = net->settings.dropout;
    const vec draw = random_fraction(net->key, unit * (uint)net->depth + (uint)layer.number, position);
    return draw < rate ? (vec)(0) : (vec)(1 / (1 - rate));
}
% endif

// A unit's output for the weighted sum z. If the output will not tell the slope, that waits in the
// unit's `delta` for the backward pass. Passes that only predict have a dropout rate of 0.
INLINE vec activate(const Net *net, const Layer layer, const ${unit} unit, const uvec position,
                    const vec z, ${space} vec *delta)
{
    vec a = z, factor = (vec)(1);
% if spec.dropout:
    if (layer.dropout && net->settings.dropout != 0)
        factor = dropout_factor(net, layer, unit, position);
% endif
% for number, name in enumerate(spec.activations):
    if (layer.activation == ${number}) {
        a = activation${number}_of(z);
% if name in spec.stored_slopes:
        if (net->learning)
            *delta = factor * activation${number}_slope(z, a);
% endif
    }
% endfor
    return a * factor;
}

// The slope of `activate`, given what it returned and left.
INLINE vec slope(const Net *net, const Layer layer, const ${unit} unit, const uvec position,
                 vec a, ${space} const vec *delta)
{
% for name in spec.stored_slopes:
    if (layer.activation == ${spec.activations.index(name)})
        return *delta;
% endfor
    vec factor = (vec)(1);
% if spec.dropout:
    if (layer.dropout) {
        factor = dropout_factor(net, layer, unit, position);
        a *= 1 - net->settings.dropout;
    }
% endif
% for number, name in enumerate(spec.activations):
% if name not in spec.stored_slopes:
    if (layer.activation == ${number})
        return factor * activation${number}_slope(a, a);
% endif
% endfor
    return factor;
}
</%def>
