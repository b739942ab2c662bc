## The hidden probabilities of the rows of a CSR matrix, at a cost in proportion to its entries.
##
## `weights` has a row of `units` for each input, of the C type `stored_type`. A work-item owns `together`
## vecs of one row's units at a time. There are at least LANES units, so the last vec of a row may overlap
## the one before it. Parameters: dtype, family, lanes, together, stored_type.
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="activations" file="/network/activations.mako"/>
<%namespace name="sparse" file="/sparse/matrix.mako"/>
% if stored_type == "double":
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
% endif
${types.declare(dtype, lanes)}
${sparse.declare(family, basics=False)}
${activations.declare(dtype, lanes)}
#define STORED(p) ((vec)(${", ".join(f"(real)(p)[{i}]" for i in range(lanes))}))

__kernel void transform(__global const real *restrict x, __global const int *restrict columns,
                        __global const long *restrict row_starts, const long count, const long units,
                        __global const ${stored_type} *restrict weights, __global const real *restrict biases,
                        __global real *restrict out)
{
    const long blocks = CEIL_DIV(units, ${together} * LANES);
% if family == "cpu":
    EACH(row, count) for (long block = 0; block < blocks; block++) {
% else:
    EACH(task, count * blocks) {
        const long row = task / blocks, block = task % blocks;
% endif
% for v in range(together):
        const long unit${v} = MIN((block * ${together} + ${v}) * LANES, units - LANES);
        vec sum${v} = STORED(biases + unit${v});
% endfor
        for (long e = row_starts[row], end = row_starts[row + 1]; e < end; e++) {
% for v in range(together):
            PREFETCH(weights + columns[MIN(e + 8, end - 1)] * units + unit${v});
            sum${v} += x[e] * STORED(weights + columns[e] * units + unit${v});
% endfor
        }
% for v in range(together):
% if lanes > 1:
        STORE(logistic_of(sum${v}), out + row * units + unit${v});
% else:
        out[row * units + unit${v}] = logistic_of(sum${v});
% endif
% endfor
    }
}
