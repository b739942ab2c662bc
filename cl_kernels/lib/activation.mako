## Activation functions on `vec`, and their slopes as functions of their own output.
## None gives NaN for a large argument, and each passes a NaN on, so that divergence shows.

<%def name="declare(dtype, lanes)">
% if dtype == "float32" and lanes > 1:
// e^x as power · (1 + rest): the power of two straight from exponent bits, and the rest from its
// series, to 2 ulp. Several times faster on a CPU than the built-in. Saturates at |x| = 87.
INLINE vec split_exp(vec x, vec *power)
{
    x = x < -87.0f ? (vec)(-87.0f) : x;
    x = x > 87.0f ? (vec)(87.0f) : x;
    const float shift = 0x1.8p23f + 127;  // rounds to a whole number and adds the exponent's bias
    const vec shifted = x * M_LOG2E_F + shift, n = shifted - shift;
    const vec r = (x - n * 0x1.63p-1f) + n * 2.12194440e-4f;  // ln 2 in two parts
    *power = as_float${lanes}(as_uint${lanes}(shifted) << 23);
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
    return below / (as_float${lanes}(as_uint${lanes}(shifted) << 23) * above + below);
}
% else:
#define quick_logistic logistic
#define fast_exp exp
#define fast_tanh tanh
% endif
INLINE vec magnitude(const vec x) { return x < R(0.0) ? -x : x; }

INLINE vec identity(const vec z) { return z; }
INLINE vec identity_slope(const vec a) { return (vec)(1); }
INLINE vec relu(const vec z) { return z < R(0.0) ? (vec)(0) : z; }
INLINE vec relu_slope(const vec a) { return a > R(0.0) ? (vec)(1) : (vec)(0); }
INLINE vec logistic(const vec z) { return R(1.0) / (R(1.0) + fast_exp(-z)); }
INLINE vec logistic_slope(const vec a) { return a * (R(1.0) - a); }
INLINE vec tanh_slope(const vec a) { return R(1.0) - a * a; }
INLINE vec softsign(const vec z) { return z / (R(1.0) + magnitude(z)); }
INLINE vec softsign_slope(const vec a) { return (R(1.0) - magnitude(a)) * (R(1.0) - magnitude(a)); }
</%def>

## The C name of an activation function.
<%def name="function(activation)">${"fast_tanh" if activation == "tanh" else activation}</%def>
