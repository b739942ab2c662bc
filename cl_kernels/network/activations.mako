## The activation functions on `vec`: NAME_of(z) and NAME_slope for each row of network/activations.py.
## A slope takes the function's output, unless its row says `stores_slope`; then it takes z.
## None gives NaN for a large argument, and each passes a NaN on, so that divergence shows.

## With `inlined`, scalars get the vectors' functions too. A CPU's driver can put work-items across its
## lanes only if they call nothing.
<%def name="declare(dtype, lanes, inlined=False)">
<% width = lanes if lanes > 1 else "" %>\
% if dtype == "float32" and (lanes > 1 or inlined):
// e^x as power · (1 + rest): the power of two straight from exponent bits, and the rest from its
// series, to 2 ulp. Several times faster on a CPU than the built-in. Saturates at |x| = 87.
INLINE vec split_exp(vec x, vec *power)
{
    x = x < -87.0f ? (vec)(-87.0f) : x;
    x = x > 87.0f ? (vec)(87.0f) : x;
    const float shift = 0x1.8p23f + 127;  // rounds to a whole number and adds the exponent's bias
    const vec shifted = x * M_LOG2E_F + shift, n = shifted - shift;
    const vec r = (x - n * 0x1.63p-1f) + n * 2.12194440e-4f;  // ln 2 in two parts
    *power = as_float${width}(as_uint${width}(shifted) << 23);
    return r * r * (0.5f + r * (1.0f / 6 + r * (1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720))))) + r;
}
INLINE vec fast_exp(const vec x)
{
    vec power;
    const vec rest = split_exp(x, &power);
    return power * rest + power;
}
INLINE vec fast_tanh(const vec x)
{
    vec power;
    const vec rest = split_exp(x + x, &power), grown = power * rest + (power - 1.0f);
    return grown / (grown + 2.0f);
}
// The normal distribution function, to 3e-7, from Numerical Recipes' Chebyshev fit of erfc.
INLINE vec normal_cdf(const vec z)
{
    const vec x = (z < 0.0f ? -z : z) * M_SQRT1_2_F, t = 1.0f / (1.0f + 0.5f * x);
    const vec rest = -0.18628806f + t * (0.27886807f + t * (-1.13520398f + t * (1.48851587f
                     + t * (-0.82215223f + t * 0.17087277f))));
    const vec tail = 0.5f * t * fast_exp(-x * x - 1.26551223f
                     + t * (1.00002368f + t * (0.37409196f + t * (0.09678418f + t * rest))));
    return z < 0.0f ? tail : 1.0f - tail;
}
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
// The logarithm of a positive number, to 2 ulp: that of the power of two, and of the rest by its series.
INLINE vec inlined_log(const vec x)
{
    const int exponent = (as_int(x) - 0x3f3504f3) >> 23;
    const vec rest = as_float(as_int(x) - exponent * 0x800000), s = (rest - 1.0f) / (rest + 1.0f), t = s * s;
    const vec series = s * (2.0f + t * (2.0f / 3 + t * (2.0f / 5 + t * (2.0f / 7 + t * (2.0f / 9)))));
    return x < INFINITY ? exponent * M_LN2_F + series : x;
}
#undef log
#define log inlined_log
% endif
% else:
#define normal_cdf(z) (R(0.5) * erfc((z) * R(-0.70710678118654752)))
#define quick_logistic logistic_of
#define fast_exp exp
#define fast_tanh tanh
% endif
INLINE vec magnitude(const vec x) { return x < R(0.0) ? -x : x; }

INLINE vec identity_of(const vec z) { return z; }
INLINE vec identity_slope(const vec a) { return (vec)(1); }
INLINE vec relu_of(const vec z) { return z < R(0.0) ? (vec)(0) : z; }
INLINE vec relu_slope(const vec a) { return a > R(0.0) ? (vec)(1) : (vec)(0); }
INLINE vec leaky_relu_of(const vec z) { return z < R(0.0) ? R(0.01) * z : z; }
INLINE vec leaky_relu_slope(const vec a) { return a > R(0.0) ? (vec)(1) : (vec)(R(0.01)); }
INLINE vec logistic_of(const vec z) { return R(1.0) / (R(1.0) + fast_exp(-z)); }
INLINE vec logistic_slope(const vec a) { return a * (R(1.0) - a); }
INLINE vec tanh_of(const vec z) { return fast_tanh(z); }
INLINE vec tanh_slope(const vec a) { return R(1.0) - a * a; }
INLINE vec softsign_of(const vec z) { return z / (R(1.0) + magnitude(z)); }
INLINE vec softsign_slope(const vec a) { return (R(1.0) - magnitude(a)) * (R(1.0) - magnitude(a)); }
INLINE vec silu_of(const vec z) { return z < R(-87.0) ? (vec)(0) : z * logistic_of(z); }
INLINE vec silu_slope(const vec z) { return logistic_of(z) + silu_of(z) * (R(1.0) - logistic_of(z)); }
INLINE vec gelu_of(const vec z) { return z * normal_cdf(z); }
INLINE vec gelu_slope(const vec z) { return normal_cdf(z) + z * R(0.3989422804014327) * fast_exp(R(-0.5) * z * z); }
INLINE vec exp_of(const vec z) { return exp(z); }
</%def>
