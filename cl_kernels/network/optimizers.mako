## The optimisers' rules: a def for each row of network/optimizers.py. Each moves `*w`, whose value is
## `old`, by the gradient `g`. Its state is at `first` and `second`.

<%def name="sgd()">\
    const vec velocity = settings.momentum * *first - step.rate * g;
    *first = velocity;
    *w = old + (settings.nesterov != 0 ? settings.momentum * velocity - step.rate * g : velocity);
</%def>

<%def name="adam()">\
    const vec m = *first + settings.decay_1 * (g - *first);
    const vec v = *second + settings.decay_2 * (g * g - *second);
    *first = m;
    *second = v;
    *w = old - step.rate * m / (quick_root(v) + settings.epsilon);
</%def>

<%def name="adamw()">\
${adam()}\
    *w -= is_penalised ? step.scheduled_rate * settings.weight_decay * old : (vec)(0);
</%def>

## It also keeps a moving average of the weights, after `second`.
<%def name="averaged_adamw()">\
${adamw()}\
    second[apart] = *w + settings.momentum * (second[apart] - *w);
</%def>

## iRprop-: `first` is the last direction, forgotten after a turn; `second` is the step's length.
<%def name="rprop()">\
    const vec sign = g > R(0.0) ? (vec)(1) : g < R(0.0) ? (vec)(-1) : g, trend = sign * *first;
    const vec before = *second > R(0.0) ? *second : (vec)(step.rate);
    const vec longer = before * R(1.2), shorter = before * R(0.5);
    const vec length = trend > R(0.0) ? (longer > R(50.0) ? (vec)(50) : longer)
                     : trend < R(0.0) ? (shorter < R(1e-6) ? (vec)(R(1e-6)) : shorter) : before;
    const vec direction = trend < R(0.0) ? (vec)(0) : sign;
    *first = direction;
    *second = length;
    *w = old - direction * length;
</%def>

## It moves nothing, and leaves the gradient for an optimiser on the host.
<%def name="gradient()">\
    *first = g;
</%def>

<%def name="declare(spec)">
// Intel's AVX-512 takes longer for a root than for the rest of Adam. One of Newton's steps gives it to an ulp.
#if ${int(spec.dtype == "float32")} && LANES == 16 && defined(__AVX512F__)
INLINE vec quick_root(const vec x)
{
    const vec inverse = __builtin_ia32_rsqrt14ps512_mask(x + FLT_MIN, x, -1), root = x * inverse;
    return (x - root * root) * (0.5f * inverse) + root;
}
#else
#define quick_root SQRT
#endif

// Moves the parameters at `w` by the batch's summed gradient, and returns their penalty before the
// move. `apart` is the distance between the arrays of the state, in vecs.
INLINE vec update(__global vec *w, const long apart, const Settings settings, const Step step,
                  vec sum, const int is_penalised)
{
    const real alpha = is_penalised ? settings.alpha : 0;
    const vec old = *w;
% if spec.keeps_zeros:
    sum = is_penalised ? (old == R(0.0) ? old : sum) : sum;
% endif
    const vec g = (old * alpha + sum) * step.scale;
    __global vec *first = w + apart, *second = first + apart;
${getattr(local, spec.optimizer)()}\
% if spec.keeps_zeros:
    if (is_penalised)  // the optimiser may have momentum from before the pruning
        *w = old == R(0.0) ? old : *w;
% endif
    return old * old * (alpha * R(0.5));
}

// Moves the parameters at `place` in the state, and returns their penalty.
INLINE vec update_at(const Net *net, const Step step, const long place, const vec sum)
{
    return update((__global vec *)(net->state + place), net->size / LANES, net->settings, step, sum,
                  place < net->penalised);
}

// The same, by the sum of `parts` gradients, which it clears.
INLINE vec update_by_parts(const Net *net, const Step step, __global real *gradients,
                           const int parts, const long place)
{
    vec sum = (vec)(0);
    for (int part = 0; part < parts; part++) {
        __global vec *gradient = (__global vec *)(gradients + part * net->size + place);
        sum += *gradient;
        *gradient = (vec)(0);
    }
    return update_at(net, step, place, sum);
}
</%def>
