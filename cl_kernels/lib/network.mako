## What every backprop kernel shares: its arguments, the network's layout, dropout,
## the optimiser's rule and the tally of the loss. ops/network.py is the host's side of it.
##
## `state` holds three arrays of `size` reals: the parameters and two of optimiser state. In each, a
## layer's weights are [fan_out][stride], and all biases follow all weights. Padding is zero.
##
## `recipe` is an ops.network.Recipe; `space` is the address space of the activations.
<%namespace name="types" file="types.mako"/>
<%namespace name="activations" file="activation.mako"/>
<%namespace name="losses" file="loss.mako"/>
<%namespace name="samples" file="samples.mako"/>
<%namespace name="draws" file="random.mako"/>

<%def name="arguments()">\
__global const long *table, const int depth, __global real *state, const long size,
    __global const real *settings, __global const real *steps, const uint key,
    __global const uint *places,
    ${samples.arguments()},
    __global real *tallies\
</%def>

<%def name="declare(recipe, lanes=1, space='__global')">
${types.declare(recipe.dtype, lanes)}
${activations.declare(recipe.dtype, lanes)}
${losses.declare(recipe, space)}
${losses.declare_slopes(recipe, space)}

// `inputs` and `outputs` number the layer's first input and output among all the network's units.
typedef struct { long fan_in, fan_out, stride, weights, biases, inputs, outputs; } Layer;
typedef struct { real alpha, dropout, momentum, nesterov, decay_1, decay_2, epsilon; } Settings;
// One batch: its learning rate, 1 / its total weight, and what its losses count in the epoch's.
typedef struct { real rate, scale, share; } Step;

typedef struct {
    __global const Layer *layers;
    int depth;
    __global real *state;
    long size;
    Settings settings;
    __global const Step *steps;
    uint key;
    __global const uint *places;
${samples.fields()}
} Net;

#define NET {(__global const Layer *)table, depth, state, size, *(__global const Settings *)settings, ${"\\"}
             (__global const Step *)steps, key, places, ${samples.values()}}

${samples.declare(recipe)}

% if recipe.dropout:
${draws.declare()}
// 0 for a dropped unit, and for a kept one the factor that keeps its mean. A pass over a part of
// the epoch has `places`: each sample's position in the whole, padded to whole tiles.
INLINE vec kept(const Net *net, const int layer, const long unit, uvec position)
{
    if (net->places)
        position = ${"net->places[position]" if lanes == 1 else f"vload{lanes}(0, net->places + position.s0)"};
    const real rate = net->settings.dropout;
    const vec draw = uniform(net->key, (uint)unit * (uint)net->depth + (uint)layer, position);
    return draw < rate ? (vec)(0) : (vec)(1 / (1 - rate));
}
% endif

// A hidden unit's output. Passes that only predict have a dropout rate of 0.
INLINE vec activate(const Net *net, const int layer, const long unit, const uvec position, const vec z)
{
    vec a = ${activations.function(recipe.activation)}(z);
% if recipe.dropout:
    a *= kept(net, layer, unit, position);
% endif
    return a;
}

// The slope of `activate`, given what it returned.
INLINE vec slope(const Net *net, const int layer, const long unit, const uvec position, const vec a)
{
% if recipe.dropout:
    const vec factor = kept(net, layer, unit, position);
    return factor * ${recipe.activation}_slope(a * (1 - net->settings.dropout));
% else:
    return ${recipe.activation}_slope(a);
% endif
}

// Moves the weights or biases at `w` by the batch's summed gradient.
// Returns their penalty before the move. `apart` is the distance between the three arrays, in vecs.
INLINE vec descend(__global vec *w, const long apart, const Settings settings, const Step step,
                   vec sum, const int is_weight)
{
    const real decay = is_weight ? settings.alpha : 0;
    const vec old = *w;
% if recipe.masked:
    sum = is_weight ? (old == R(0.0) ? old : sum) : sum;
% endif
    const vec g = (old * decay + sum) * step.scale;
    __global vec *first = w + apart, *second = first + apart;
% if recipe.solver == "adam":
    const vec m = *first + settings.decay_1 * (g - *first);
    const vec v = *second + settings.decay_2 * (g * g - *second);
    *first = m;
    *second = v;
    *w = old - step.rate * m / (SQRT(v) + settings.epsilon);
% elif recipe.solver == "sgd":
    const vec velocity = settings.momentum * *first - step.rate * g;
    *first = velocity;
    *w = old + (settings.nesterov != 0 ? settings.momentum * velocity - step.rate * g : velocity);
% elif recipe.solver == "rprop":
    ## iRprop-: `first` is the last direction, forgotten after a turn; `second` is the step's length.
    const vec sign = g > R(0.0) ? (vec)(1) : g < R(0.0) ? (vec)(-1) : g, trend = sign * *first;
    const vec before = *second > R(0.0) ? *second : (vec)(step.rate);
    const vec longer = before * R(1.2), shorter = before * R(0.5);
    const vec length = trend > R(0.0) ? (longer > R(50.0) ? (vec)(50) : longer)
                     : trend < R(0.0) ? (shorter < R(1e-6) ? (vec)(R(1e-6)) : shorter) : before;
    const vec direction = trend < R(0.0) ? (vec)(0) : sign;
    *first = direction;
    *second = length;
    *w = old - direction * length;
% else:
    *first = g;  // for an optimiser on the host
% endif
% if recipe.masked:
    if (is_weight)  // the optimiser may have momentum from before the pruning
        *w = old == R(0.0) ? old : *w;
% endif
    return old * old * (decay * R(0.5));
}

// Sums and clears the `parts` gradients of the parameters at `place`, and moves them.
INLINE vec descend_parts(const Net *net, const Step step, __global real *gradients,
                         const int parts, const long place)
{
    vec sum = (vec)(0);
    for (int part = 0; part < parts; part++) {
        __global vec *gradient = (__global vec *)(gradients + part * net->size + place);
        sum += *gradient;
        *gradient = (vec)(0);
    }
    return descend((__global vec *)(net->state + place), net->size / LANES, net->settings, step, sum,
                   place < net->layers[0].biases);
}
</%def>
