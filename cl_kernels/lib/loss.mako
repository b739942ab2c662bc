## The output layer: from a sample's weighted sums z to its outputs, its loss and the loss's slope.
##
## Losses are taken from z rather than from the outputs, so saturated units stay finite. They are
## scikit-learn's: squared error is halved and averaged over the outputs although its gradient is
## summed, and a log loss stops at -log(2^-52).
##
## `output` is identity, exp, logistic or softmax; `loss` is squared_error, poisson or log_loss.
## `labels` says that the outputs are classes of which one is right. `space` is where z lies.

<%def name="declare(output, loss, labels, space)">
<%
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
% if labels:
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

INLINE vec prediction(const vec z, const Shared shared)
{
% if labels:
    return fast_exp(${share}(z) - shared.top) / shared.sum;
% else:
    return ${output}(z);
% endif
}

// Adds one output's part to `loss`, and returns the slope against z.
INLINE vec judge(const vec z, const Shared shared, const vec target, const long count, vec *loss)
{
    const vec out = ${"prediction(z, shared)" if output == "softmax" else f"{output}(z)"};
    const vec error = out - target;
% if loss == "squared_error":
    *loss += error * error * (R(0.5) / (real)count);
    return error * ${output}_slope(out);
% else:
% if loss == "poisson":
    *loss += error + target * (log(target > R(0.0) ? target : (vec)(1)) - z);
% elif output == "softmax":
    *loss += target * capped(shared.log_sum - (z - shared.top));
% else:
    *loss += capped(-log_logistic(target > R(0.5) ? z : -z));
% endif
    return error;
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
