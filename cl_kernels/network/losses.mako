## A network's head: from a sample's last weighted sums z to its outputs, its loss and the loss's slope.
##
## Losses are taken from z rather than from the outputs, so saturated units stay finite. They are
## scikit-learn's: squared error is halved and averaged over the outputs although its gradient is
## summed, and a log loss stops at -log(2^-52). The robust losses are means over the outputs, and
## their `parameter` is the quantile or Huber's delta.
##
## Each row of network/losses.py has two defs here. NAME is the body of `loss_of`, and NAME_slope is
## the slope against z, given the output `out`. `head` is a `Head`, and z lies in address space `space`.
<%namespace name="activations" file="/network/activations.mako"/>

## A user's formula is averaged and summed as the squared error is. It sees values times the `parameter`.
<%def name="formula(head)">\
    return formula_of(target * parameter, output(z, softmax) * parameter) / (real)count;
</%def>
<%def name="formula_slope(head)">\
formula_slope(target * parameter, out * parameter, formula_of(target * parameter, out * parameter))
           * parameter * output_slope(z, out)</%def>

<%def name="squared_error(head)">\
    const vec error = output(z, softmax) - target;
    return error * error * (R(0.5) / (real)count);
</%def>
<%def name="squared_error_slope(head)">(out - target) * output_slope(z, out)</%def>

<%def name="absolute_error(head)">\
    return magnitude(output(z, softmax) - target) / (real)count;
</%def>
<%def name="absolute_error_slope(head)">${robust_slope(head, "by_side(out - target, R(-1.0), R(1.0))")}</%def>

<%def name="huber(head)">\
    const vec error = output(z, softmax) - target, near = limited(error, parameter);
    return near * (error - R(0.5) * near) / (real)count;
</%def>
<%def name="huber_slope(head)">${robust_slope(head, "limited(out - target, parameter)")}</%def>

<%def name="quantile(head)">\
    const vec error = output(z, softmax) - target;
    return error * by_side(error, -parameter, R(1.0) - parameter) / (real)count;
</%def>
<%def name="quantile_slope(head)">${robust_slope(head, "by_side(out - target, -parameter, R(1.0) - parameter)")}</%def>

<%def name="robust_slope(head, against_output)">${against_output} * output_slope(z, out) / (real)count</%def>

<%def name="poisson(head)">\
    return output(z, softmax) - target + target * (log(target > R(0.0) ? target : (vec)(1)) - z);
</%def>
<%def name="poisson_slope(head)">out - target</%def>

<%def name="log_loss(head)">\
% if head.output == "softmax":
    return target * capped(softmax.log_sum - (z - softmax.top));
% else:
    const vec if_right = -log_logistic(magnitude(z)), if_wrong = if_right + magnitude(z);
    const vec agreeing = z < R(0.0) ? R(1.0) - target : target;
    return agreeing * if_right + (R(1.0) - agreeing) * capped(if_wrong);
% endif
</%def>
<%def name="log_loss_slope(head)">out - target</%def>

<%def name="declare(head, space, dtype, lanes)">
<%
    sums_to_one = head.labels or head.output == "softmax"
    # Logistic outputs for exclusive classes are made to sum to 1, as a softmax of their logarithms.
    score = "log_logistic" if head.output == "logistic" else ""
%>
% if head.output != "softmax":
${activations.function("output", head.output, dtype, lanes)}
% endif
% if callable(head.loss):
${activations.function("formula", head.loss, dtype, lanes, 2)}
% endif
INLINE vec log_logistic(const vec z)
{
    return (z < R(0.0) ? z : (vec)(0)) - log(R(1.0) + fast_exp(-magnitude(z)));
}

INLINE vec capped(const vec loss)
{
    const real cap = R(36.04365338911715);
    return loss > cap ? (vec)(cap) : loss;
}

INLINE vec by_side(const vec error, const real below, const real above)
{
    return error < R(0.0) ? (vec)(below) : error > R(0.0) ? (vec)(above) : (vec)(0);
}

INLINE vec limited(const vec error, const real reach)
{
    return error < -reach ? (vec)(-reach) : error > reach ? (vec)(reach) : error;
}

// The largest z of one sample, and the sum of its exponentials. Other heads leave it unused.
typedef struct { vec top, sum, log_sum; } Softmax;

INLINE Softmax softmax_of(${space} const vec *z, const long stride, const long count)
{
    Softmax softmax = {(vec)(0), (vec)(0), (vec)(0)};
% if sums_to_one:
    softmax.top = (vec)(-INFINITY);
    for (long j = 0; j < count; j++) {
        const vec value = ${score}(z[j * stride]);
        softmax.top = value > softmax.top ? value : softmax.top;
    }
    for (long j = 0; j < count; j++)
        softmax.sum += fast_exp(${score}(z[j * stride]) - softmax.top);
    softmax.log_sum = log(softmax.sum);
% endif
    return softmax;
}

// An output as the loss sees it.
INLINE vec output(const vec z, const Softmax softmax)
{
% if head.output == "softmax":
    return fast_exp(z - softmax.top) / softmax.sum;
% else:
    return output_of(z);
% endif
}

// An output as the host gets it.
INLINE vec prediction(const vec z, const Softmax softmax)
{
% if head.logits and sums_to_one:
    return (${score}(z) - softmax.top) - softmax.log_sum;
% elif head.logits:
    return z;
% elif sums_to_one:
    return fast_exp(${score}(z) - softmax.top) / softmax.sum;
% else:
    return output(z, softmax);
% endif
}

// One output's part of a sample's loss. `count` is the number of outputs.
INLINE vec loss_of(const vec z, const Softmax softmax, const vec target, const long count, const real parameter)
{
${getattr(local, "formula" if callable(head.loss) else head.loss)(head)}\
}

// Adds to one slot of a sum of losses. Compensated, since the sum may have millions of terms.
INLINE void tally(__global real *tallies, const long slot, const real value)
{
    const real sum = tallies[2 * slot], wanted = value + tallies[2 * slot + 1], total = sum + wanted;
    tallies[2 * slot] = total;
    tallies[2 * slot + 1] = wanted - (total - sum);
}
</%def>

<%def name="declare_gradient(head, space)">
// Adds one output's part to `loss`, and returns the loss's slope against z.
INLINE vec loss_gradient(const vec z, const Softmax softmax, const vec target, const long count,
                         const real parameter, vec *loss)
{
    const vec out = output(z, softmax);
    *loss += loss_of(z, softmax, target, count, parameter);
    return ${getattr(local, ("formula" if callable(head.loss) else head.loss) + "_slope")(head)};
}

// Replaces the targets in `delta` by the weighted slopes, and returns the weighted loss.
INLINE vec loss_gradients(${space} const vec *z, ${space} vec *delta, const long stride,
                          const long count, const vec weight, const real parameter)
{
    const Softmax softmax = softmax_of(z, stride, count);
    vec loss = (vec)(0);
    for (long j = 0; j < count; j++)
        delta[j * stride] = weight * loss_gradient(z[j * stride], softmax, delta[j * stride], count, parameter, &loss);
    return weight * loss;
}
</%def>
