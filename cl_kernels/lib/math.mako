## The functions that formulas call (clnn/formula/operations.py), as NAME_`scalar` on `lanes` of that type.
## It needs the basics of types.mako. Each function passes a NaN on.
##
## In float, vectors have functions of their own, which are several times as fast on a CPU as the
## built-in ones. With `inlined`, scalars get them too: a CPU's driver can put work-items across its lanes
## only if they call nothing.
<%namespace name="types" file="/lib/types.mako"/>

<%def name="declare(scalar, lanes, inlined=False)">
<% vec = f"{scalar}{lanes if lanes > 1 else ''}" %>\
#ifdef NATIVE
#define CONVERT(type, x) __builtin_convertvector(x, type)
#else
#define CONVERT(type, x) convert_##type(x)
#endif
% if scalar.endswith("2"):
INLINE ${vec} divide_${scalar}(const ${vec} a, const ${vec} b)
{
    const ${scalar[:-1]} size = fmax(fabs(b.x), fabs(b.y));
    const ${vec} unit = b / size;
    return size == 0 ? a / size : (a * unit.x + (${vec})(a.y, -a.x) * unit.y) / dot(unit, unit) / size;
}
% else:
INLINE ${vec} ${"whole_" if scalar in ("float", "double") else ""}power_${scalar}(${vec} x, ulong exponent)
{
    ${vec} result = (${vec})(1);
    for (; exponent; exponent /= 2, x *= x)
        result = exponent % 2 ? result * x : result;
    return result;
}
% endif
% if scalar in ("float", "double"):
${types.square_root(f"sqrt_{scalar}", scalar, lanes)}
% if scalar == "double" and lanes > 1:
${lane_by_lane("pow_double", "pow", vec, lanes, "ab")}  // PoCL 3.0's own is wrong on vectors
% else:
#define pow_${scalar} pow
% endif
% if scalar == "float" and lanes > 1:
${waves(vec, lanes)}
% else:
% for name in ("sin", "cos", "tan"):
#define ${name}_${scalar} ${name}
% endfor
% endif
INLINE ${vec} power_${scalar}(const ${vec} x, const ${scalar} exponent)
{
    if (exponent >= -8 && exponent <= 8 && exponent == (int)exponent)
        return exponent < 0 ? whole_power_${scalar}(1 / x, -(int)exponent) : whole_power_${scalar}(x, (int)exponent);
    return exponent == 0.5f ? sqrt_${scalar}(x) : pow_${scalar}(x, (${vec})(exponent));
}
% if scalar == "double":
#ifdef NATIVE
// PoCL 3.0's own never ends for some large quotients. Each turn here is exact, and takes off 40 bits.
INLINE double exact_rest(const double a, const double b)
{
    double rest = fabs(a);
    if (!(rest < INFINITY && fabs(b) > 0))
        return NAN;
    while (rest >= fabs(b)) {
        const double part = ldexp(fabs(b), MAX(ilogb(rest) - ilogb(b) - 40, 0));
        rest = fma(-floor(rest / part), part, rest);
        rest += rest < 0 ? part : 0;
    }
    return copysign(rest, a);
}
${lane_by_lane("fmod_double", "exact_rest", vec, lanes, "ab")}
#else
#define fmod_double fmod
#endif
% else:
#define fmod_float fmod
% endif
% if scalar == "float" and (lanes > 1 or inlined):
${own_functions(vec, vec.replace("float", "int"), lanes)}
% else:
% for name in ("exp", "log", "log1p", "tanh", "erf"):
#define ${name}_${scalar} ${name}
% endfor
INLINE ${vec} expit_${scalar}(const ${vec} z) { return 1 / (1 + exp(-z)); }
INLINE ${vec} ndtr_${scalar}(const ${vec} z) { return erfc(z * -M_SQRT1_2${"_F" if scalar == "float" else ""}) / 2; }
% endif
% endif
</%def>

<%def name="lane_by_lane(name, function, vec, lanes, operands)">\
<% picks = [f".s{i:x}" for i in range(lanes)] if lanes > 1 else [""] %>\
OUTLINE ${vec} ${name}(${", ".join(f"const {vec} {x}" for x in operands)})
{
    return (${vec})(${", ".join(f"{function}({', '.join(x + pick for x in operands)})" for pick in picks)});
}\
</%def>

## PoCL 3.0's own sine of a vector is wrong in its small lanes if another lane is huge.
<%def name="waves(vec, lanes)">
// The sine of x + `turned` · π, for |x| below 8192: the series for what is left of x after whole half turns.
INLINE ${vec} wave(const ${vec} x, const float turned)
{
    const ${vec} shifted = (x * M_1_PI_F + turned) + 0x1.8p23f, n = (shifted - 0x1.8p23f) - turned;
    const ${vec} r = (((x - n * 3.140625f) - n * 9.670257568359375e-4f) - n * 6.2771141529e-7f) - n * 1.2154201257e-10f;
    const ${vec} s = r * r, rest = 1.0f / 5040 - s * (1.0f / 362880 - s * (1.0f / 39916800 - s * (1.0f / 6227020800)));
    return as_${vec}(as_uint${lanes}(r - r * s * (1.0f / 6 - s * (1.0f / 120 - s * rest))) ^ as_uint${lanes}(shifted) << 31);
}
% for name, turned in (("sin", 0.0), ("cos", 0.5)):
${lane_by_lane(f"far_{name}", name, vec, lanes, "x")}
INLINE ${vec} ${name}_float(const ${vec} x)
{
    const int${lanes} is_far = x * x > 0x1p26f, x${lanes} = is_far;
${types.halve("int", lanes)}
    return x2.s0 + x2.s1 ? (is_far ? far_${name}(x) : wave(x, ${turned}f)) : wave(x, ${turned}f);
}
% endfor
INLINE ${vec} tan_float(const ${vec} x) { return sin_float(x) / cos_float(x); }
</%def>

<%def name="own_functions(vec, ivec, lanes)">
INLINE ${vec} within(${vec} x, const float low, const float high)
{
    x = x < low ? (${vec})(low) : x;
    return x > high ? (${vec})(high) : x;
}
// e^x · 2^scale as power · (1 + rest): the power of two straight from exponent bits, and the rest from
// its series, to 2 ulp. The caller keeps the power within 2^-126 and 2^128, which is infinity.
INLINE ${vec} split_exp(const ${vec} x, const ${vec} scale, ${vec} *power)
{
    const ${vec} shift = 0x1.8p23f + 127 + scale;  // rounds to a whole number and adds the exponent's bias
    const ${vec} shifted = x * M_LOG2E_F + shift, n = shifted - shift;
    const ${vec} r = (x - n * 0x1.63p-1f) + n * 2.12194440e-4f;  // ln 2 in two parts
    *power = as_${vec}(as_u${ivec}(shifted) << 23);
    return r * r * (0.5f + r * (1.0f / 6 + r * (1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720))))) + r;
}
// It saturates at |x| = 87.
INLINE ${vec} bounded_exp(const ${vec} x)
{
    ${vec} power;
    const ${vec} rest = split_exp(within(x, -87, 87), (${vec})(0), &power);
    return power * rest + power;
}
INLINE ${vec} exp_float(const ${vec} x)
{
    ${vec} power;
    const ${vec} rest = split_exp(within(x, -105, 89), x < 0.0f ? (${vec})(32) : (${vec})(-32), &power);
    return (power * rest + power) * (x < 0.0f ? (${vec})(0x1p-32f) : (${vec})(0x1p32f));
}
INLINE ${vec} expit_float(const ${vec} z)
{
    ${vec} power;
    const ${vec} rest = split_exp(within(-z, -87, 89), (${vec})(0), &power);
    return 1.0f / ((rest + 1.0f) * power + 1.0f);
}
INLINE ${vec} tanh_float(const ${vec} x)
{
    ${vec} power;
    const ${vec} rest = split_exp(within(x + x, -87, 87), (${vec})(0), &power), grown = power * rest + (power - 1.0f);
    return grown / (grown + 2.0f);
}
// erfc(|x|) to 3e-7, from Numerical Recipes' Chebyshev fit.
INLINE ${vec} erfc_of_size(const ${vec} x)
{
    const ${vec} t = 1.0f / (1.0f + 0.5f * (x < 0.0f ? -x : x));
    const ${vec} rest = -0.18628806f + t * (0.27886807f + t * (-1.13520398f + t * (1.48851587f
                        + t * (-0.82215223f + t * 0.17087277f))));
    return t * bounded_exp(-x * x - 1.26551223f + t * (1.00002368f + t * (0.37409196f + t * (0.09678418f + t * rest))));
}
INLINE ${vec} ndtr_float(const ${vec} z)
{
    const ${vec} tail = 0.5f * erfc_of_size(z * M_SQRT1_2_F);
    return z < 0.0f ? tail : 1.0f - tail;
}
INLINE ${vec} erf_float(const ${vec} x)
{
    const ${vec} s = x * x, tail = erfc_of_size(x);
    const ${vec} series = 1.0f - s * (1.0f / 3 - s * (1.0f / 10 - s * (1.0f / 42 - s * (1.0f / 216 - s * (1.0f / 1320)))));
    return s < 0.25f ? x * M_2_SQRTPI_F * series : x < 0.0f ? tail - 1.0f : 1.0f - tail;
}
// The logarithm to 2 ulp: that of the power of two, and of the rest by its series.
INLINE ${vec} log_float(const ${vec} x)
{
    const ${ivec} is_tiny = x < 0x1p-100f, bits = as_${ivec}(is_tiny ? x * 0x1p32f : x);
    const ${ivec} exponent = as_${ivec}(as_u${ivec}(bits) - 0x3f3504f3u) >> 23, whole = is_tiny ? exponent - 32 : exponent;
    const ${vec} rest = as_${vec}(as_u${ivec}(bits) - as_u${ivec}(exponent) * 0x800000u), s = (rest - 1.0f) / (rest + 1.0f), t = s * s;
    const ${vec} series = s * (2.0f + t * (2.0f / 3 + t * (2.0f / 5 + t * (2.0f / 7 + t * (2.0f / 9)))));
    const ${vec} usual = ${f"CONVERT({vec}, whole)" if lanes > 1 else "whole"} * M_LN2_F + series;
    return x > 0.0f ? (x < INFINITY ? usual : x) : x == 0.0f ? (${vec})(-INFINITY) : (${vec})(NAN);
}
// The last term makes up for the rounding of 1 + x.
INLINE ${vec} log1p_float(const ${vec} x)
{
    const ${vec} sum = 1.0f + x;
    return log_float(sum) + ((sum > 0.0f & sum < INFINITY) ? (x - (sum - 1.0f)) / sum : (${vec})(0));
}
</%def>
