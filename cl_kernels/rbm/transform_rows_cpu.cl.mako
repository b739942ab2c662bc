## The hidden probabilities of a few rows on one thread, with units across the lanes.
##
## `weights` has a row of `units` for each input, and is read where it lies, as the C type `stored_type`.
## There are at least LANES units, so the last vec of a row may overlap the one before it.
<%! from itertools import product %>
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="activations" file="/network/activations.mako"/>
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
${types.declare(dtype, lanes)}
${activations.declare(dtype, lanes)}
<% together = range(4) %>
INLINE vec stored_vec(__global const ${stored_type} *p)
{
    return (vec)(${", ".join(f"(real)p[{i}]" for i in range(lanes))});
}

__kernel void transform(__global const real *restrict x, const long count, const long inputs, const long units,
                        __global const ${stored_type} *restrict weights, __global const ${stored_type} *restrict biases,
                        __global real *restrict out)
{
    for (long first = 0; first < units; first += ${len(together)} * LANES) {
% for v in together:
        const long unit${v} = MIN(first + ${v} * LANES, units - LANES);
% endfor
        long row = 0;
% for height in (3, 1):
        for (; row + ${height} <= count; row += ${height}) {
% for r, v in product(range(height), together):
            vec sum${r}${v} = stored_vec(biases + unit${v});
% endfor
            for (long k = 0; k < inputs; k++) {
% for v, r in product(together, range(height)):
                sum${r}${v} += x[(row + ${r}) * inputs + k] * stored_vec(weights + k * units + unit${v});
% endfor
            }
% for r, v in product(range(height), together):
            STORE(logistic_of(sum${r}${v}), out + (row + ${r}) * units + unit${v});
% endfor
        }
% endfor
    }
}
