## Krpan and Jakobović's backprop for dense layers: one sample at a time, a launch for each layer
## forwards and backwards, and one for all the weights.
##
## A work-item owns a neuron. On a CPU it owns a vec of them, as a driver that vectorises would have it.
## Going forwards it reads its rows of weights in vectors, and going back neighbours read neighbouring
## weights. It updates its rows on a CPU, and on a GPU the weights that leave it, which again lie side by side.
##
## `acts` and `deltas` have one real for each unit, and zeros for padding. Parameters: spec, lanes.
<%namespace name="network" file="/network/layout.mako"/>
${network.declare(spec, lanes, units_across=True)}
#define VEC(array, at) (*(__global vec *)((array) + (at)))
#define ROW(layer, j) (state + (layer).weights + (j) * (layer).weights_stride)
% if lanes > 1:
#define RUN LANES
typedef vec run;
% else:
#define LANE_NUMBERS 0
#define RUN 4
#define LOAD(p) vload4(0, p)
typedef ${"double4" if spec.dtype == "float64" else "float4"} run;
INLINE real sum_lanes(const run x) { return x.s0 + x.s1 + x.s2 + x.s3; }
% endif
typedef union { vec all; real each[LANES]; } Lanes;

INLINE vec first_lanes(const vec x, const long count) { return TO_VEC(LANE_NUMBERS) < (real)count ? x : (vec)(0); }

INLINE real input(const Net *net, __global const real *acts, const Layer layer, const long row, const long k)
{
    return layer.number ? acts[layer.inputs + k] : feature(net, row, k);
}

// A layer's inputs that can be read in whole runs: where they lie, and how many there are.
#define INPUTS(layer) ((layer).number ? acts + (layer).inputs : x + row * (layer).fan_in)
#define WHOLE(layer) ((layer).number ? ${"CEIL_DIV((layer).fan_in, RUN)" if lanes > 1 else "(layer).fan_in / RUN"} * RUN ${"\\"}
                                     : ${0 if spec.sparse else "(layer).fan_in / RUN * RUN"})

__kernel void forward(${network.arguments()}, __global real *acts, __global real *deltas,
                      const int l, const long position)
{
    const Net net = NET;
    const Layer layer = net.layers[l];
    const long j = get_global_id(0) * LANES, row = row_at(&net, position), whole = WHOLE(layer);
    if (j >= layer.fan_out)
        return;
<% together = range(min(4, lanes)) %>
    __global const real *inputs = INPUTS(layer);
    Lanes sums;
    for (int first = 0; first < LANES; first += ${len(together)}) {
% for r in together:
        __global const real *row${r} = ROW(layer, MIN(j + first + ${r}, layer.fan_out - 1));
        run sum${r} = (run)(0);
% endfor
        for (long k = 0; k < whole; k += RUN) {
% for r in together:
            sum${r} += LOAD(row${r} + k) * LOAD(inputs + k);
% endfor
        }
% for r in together:
        sums.each[first + ${r}] = sum_lanes(sum${r});
% endfor
        for (long k = whole; k < layer.fan_in; k++) {
            const real a = input(&net, acts, layer, row, k);
% for r in together:
            sums.each[first + ${r}] += row${r}[k] * a;
% endfor
        }
    }
    const vec z = sums.all + VEC(state, layer.biases + j);
    const vec a = activate(&net, layer, (uint)j + LANE_NUMBERS, (uvec)((uint)position), z, &VEC(deltas, layer.outputs + j));
    VEC(acts, layer.outputs + j) = first_lanes(a, layer.fan_out - j);
}

// The deltas of the outputs of layer `l`. One item does the last layer's, in two vecs of `spare` each.
__kernel void backward(${network.arguments()}, __global real *acts, __global real *deltas, __global real *spare,
                       const int l, const long position, const long step)
{
    const Net net = NET;
    const Layer layer = net.layers[l];
    const long k = get_global_id(0) * LANES, row = row_at(&net, position), count = layer.fan_out;
    if (l + 1 < depth && k < count) {
        const Layer above = net.layers[l + 1];
        vec sum = (vec)(0);
        for (long j = 0; j < above.fan_out; j++) {
            PREFETCH(ROW(above, j + 16) + k);
            sum += deltas[above.outputs + j] * VEC(ROW(above, j), k);
        }
        __global vec *delta = &VEC(deltas, layer.outputs + k);
        sum *= slope(&net, layer, (uint)k + LANE_NUMBERS, (uvec)((uint)position), VEC(acts, layer.outputs + k), delta);
        *delta = first_lanes(sum, count - k);
    } else if (l + 1 == depth && k == 0) {
        __global vec *z = (__global vec *)spare, *delta = z + count;
        for (long j = 0; j < count; j++) {
            z[j] = (vec)(acts[layer.outputs + j]);
            delta[j] = (vec)(target(&net, row, j, count));
        }
        const Lanes loss = {loss_gradients(z, delta, 1, count, (vec)(sample_weight(&net, row)), net.settings.loss_parameter)};
        for (long j = 0; j < count; j++)
            deltas[layer.outputs + j] = *(__global real *)(delta + j);
        tally(tallies, 0, loss.each[0] * net.steps[step].share);
    }
}

// Adds a gradient to those of the batch so far, and if that `ends` moves the parameters. A `plain` step
// is the gradient times the rate and no more. Returns the penalty.
INLINE vec learn(const Net *net, const Step step, __global real *gradients, const int ends, const int plain,
                 const long place, vec gradient)
{
    if (gradients) {
        gradient += VEC(gradients, place);
        VEC(gradients, place) = ends ? (vec)(0) : gradient;
    }
    if (ends && plain)
        VEC(net->state, place) -= step.rate * step.scale * gradient;
    return ends && !plain ? update_at(net, step, place, gradient) : (vec)(0);
}
#define LEARN(place, gradient) penalty += learn(&net, now, gradients, ends, plain, place, gradient)

// With batches of one sample, this is the paper's online rule. The last sample of a pass is never plain,
// so that it leaves the optimiser's true state.
__kernel void update_unit(${network.arguments()}, __global real *acts, __global real *deltas,
                          __global real *gradients, const long position, const long step, const int ends,
                          const long last_position)
{
    const Net net = NET;
    const Step now = net.steps[step];
    const long unit = get_global_id(0) * LANES, row = row_at(&net, position);
    const int plain = ${int(spec.optimizer == "sgd" and not spec.keeps_zeros)} && net.settings.momentum == 0
        && net.settings.alpha == 0 && position < last_position;
    vec penalty = (vec)(0);
    for (int l = 0; l < depth; l++) {
        const Layer layer = net.layers[l];
        const long j = unit - layer.outputs;
        if (0 <= j && j < layer.fan_out)
            LEARN(layer.biases + j, VEC(deltas, unit));
% if lanes > 1:
        const long whole = WHOLE(layer), end = j < 0 ? 0 : MIN(j + LANES, layer.fan_out);
        __global const real *inputs = INPUTS(layer);
        for (long r = MAX(j, 0); r < end; r++) {
            const real delta = deltas[layer.outputs + r];
            for (long k = 0; k < whole; k += LANES)
                LEARN(layer.weights + r * layer.weights_stride + k, delta * LOAD(inputs + k));
        }
        for (long k = whole; k < layer.fan_in && MAX(j, 0) < end; k += LANES) {
            Lanes rest;
            for (int i = 0; i < LANES; i++)
                rest.each[i] = k + i < layer.fan_in ? feature(&net, row, k + i) : 0;
            for (long r = j; r < end; r++)
                LEARN(layer.weights + r * layer.weights_stride + k, deltas[layer.outputs + r] * rest.all);
        }
% else:
        const long k = unit - layer.inputs;
        if (0 <= k && k < layer.fan_in) {
            const real a = input(&net, acts, layer, row, k);
            for (long r = 0; r < layer.fan_out; r++)
                LEARN(layer.weights + r * layer.weights_stride + k, deltas[layer.outputs + r] * a);
        }
% endif
    }
    const real own = ${"sum_lanes(penalty)" if lanes > 1 else "penalty"};
    if (own != 0)
        tally(tallies, get_global_id(0), own * now.share);
}
