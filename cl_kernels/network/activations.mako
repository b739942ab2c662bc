## What activations and losses share, on `vec`. The activations themselves are formulas: `function` writes
## NAME_of(z) and NAME_slope(z, a) for one, where a is its output. See network/activations.py.
<%namespace name="math" file="/lib/math.mako"/>
<%! from clnn.network.activations import derived %>

<%def name="function(name, formula, dtype, lanes, arity=1)">${derived(formula, arity).source(name, dtype, lanes)}</%def>

## See lib/math.mako for `inlined`.
<%def name="declare(dtype, lanes, inlined=False)">
<% width, real = lanes if lanes > 1 else "", "double" if dtype == "float64" else "float" %>\
${math.declare(real, lanes, inlined)}
#define logistic_of expit_${real}
% if dtype == "float32" and (lanes > 1 or inlined):
#define fast_exp bounded_exp
// The logistic function to 2e-6 of its value, for where it is most of the work. 2^f on |f| <= 1/2
// is the minimax ratio (f² + bf + a) / (f² - bf + a), whose division merges with the function's own.
INLINE vec quick_logistic(vec z)
{
    z = z < -80.0f ? (vec)(-80.0f) : z;
    z = z > 80.0f ? (vec)(80.0f) : z;
    const float shift = 0x1.8p23f + 127;
    const vec shifted = z * -M_LOG2E_F + shift, f = z * -M_LOG2E_F + (shift - shifted);
    // Sums rather than two more multiply-adds: the adders are idle here and the multipliers are not.
    const vec even = f * f + 25.0391067f, odd = f * 8.67783884f;
    const vec above = even + odd, below = even - odd;
    return below / (as_float${width}(as_uint${width}(shifted) << 23) * above + below);
}
% if inlined:
#undef log
#define log log_float
% endif
% else:
#define quick_logistic logistic_of
#define fast_exp exp
% endif
INLINE vec magnitude(const vec x) { return x < R(0.0) ? -x : x; }
</%def>
