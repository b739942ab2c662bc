## The output layer: from a sample's weighted sums z to its outputs, its loss and the loss's slope.
##
## Losses are taken from z rather than from the outputs, so saturated units stay finite. They are
## scikit-learn's: squared error is halved and averaged over the outputs although its gradient is
## summed, and a log loss stops at -log(2^-52).
##
## `recipe` is an ops.network.Recipe; `space` is the address space where z lies.
<%namespace name="activations" file="activation.mako"/>

<%def name="declare(recipe, space)">
<%
    output, loss = recipe.output, recipe.loss
    sums_to_one = recipe.labels or output == "softmax"
    # Logistic outputs for exclusive classes are made to sum to 1, as a softmax of their logarithms.
    share = "log_logistic" if output == "logistic" else ""
%>
INLINE vec log_logistic(const vec z)
{
    return (z < R(0.0) ? z : (vec)(0)) - log(R(1.0) + fast_exp(-magnitude(z)));
}

INLINE vec capped(const vec loss)
{
    const real cap = R(36.04365338911715);
    return loss > cap ? (vec)(cap) : loss;
}

// What the outputs of one sample have in common: for a softmax, the largest z and the sum.
typedef struct { vec top, sum, log_sum; } Shared;

INLINE Shared share_of(${space} const vec *z, const long stride, const long count)
{
    Shared shared = {(vec)(0), (vec)(0), (vec)(0)};
% if sums_to_one:
    shared.top = (vec)(-INFINITY);
    for (long j = 0; j < count; j++) {
        const vec value = ${share}(z[j * stride]);
        shared.top = value > shared.top ? value : shared.top;
    }
    for (long j = 0; j < count; j++)
        shared.sum += fast_exp(${share}(z[j * stride]) - shared.top);
    shared.log_sum = log(shared.sum);
% endif
    return shared;
}

// An output as the loss sees it.
INLINE vec output(const vec z, const Shared shared)
{
% if output == "softmax":
    return fast_exp(z - shared.top) / shared.sum;
% else:
    return ${activations.function(output)}(z);
% endif
}

// And as the host gets it.
INLINE vec prediction(const vec z, const Shared shared)
{
% if recipe.logits and sums_to_one:
    return (${share}(z) - shared.top) - shared.log_sum;
% elif recipe.logits:
    return z;
% elif sums_to_one:
    return fast_exp(${share}(z) - shared.top) / shared.sum;
% else:
    return output(z, shared);
% endif
}

// One output's part of a sample's loss. `count` is the number of outputs.
INLINE vec loss_of(const vec z, const Shared shared, const vec target, const long count)
{
% if loss == "squared_error":
    const vec error = output(z, shared) - target;
    return error * error * (R(0.5) / (real)count);
% elif loss == "poisson":
    return output(z, shared) - target + target * (log(target > R(0.0) ? target : (vec)(1)) - z);
% elif output == "softmax":
    return target * capped(shared.log_sum - (z - shared.top));
% else:
    const vec if_right = -log_logistic(magnitude(z)), if_wrong = if_right + magnitude(z);
    const vec agreeing = z < R(0.0) ? R(1.0) - target : target;
    return agreeing * if_right + (R(1.0) - agreeing) * capped(if_wrong);
% endif
}

// Adds to one slot of a sum of losses. Compensated, since the sum may have millions of terms.
INLINE void tally(__global real *tallies, const long slot, const real value)
{
    const real sum = tallies[2 * slot], wanted = value + tallies[2 * slot + 1], total = sum + wanted;
    tallies[2 * slot] = total;
    tallies[2 * slot + 1] = wanted - (total - sum);
}
</%def>

<%def name="declare_slopes(recipe, space)">
// Adds one output's part to `loss`, and returns the slope against z.
INLINE vec judge(const vec z, const Shared shared, const vec target, const long count, vec *loss)
{
    const vec out = output(z, shared);
    *loss += loss_of(z, shared, target, count);
% if recipe.loss == "squared_error":
    return (out - target) * ${recipe.output}_slope(out);
% else:
    return out - target;
% endif
}

// Replaces the targets in `delta` by the weighted slopes, and returns the weighted loss.
INLINE vec judge_all(${space} const vec *z, ${space} vec *delta, const long stride,
                     const long count, const vec weight)
{
    const Shared shared = share_of(z, stride, count);
    vec loss = (vec)(0);
    for (long j = 0; j < count; j++)
        delta[j * stride] = weight * judge(z[j * stride], shared, delta[j * stride], count, &loss);
    return weight * loss;
}
</%def>
