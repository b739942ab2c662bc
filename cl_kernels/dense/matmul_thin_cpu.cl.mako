## A few vectors times a matrix, for CPUs. Memory bounds it, so the matrix is read once, where it lies.
##
## The vectors are the rows of A, or if `turned` the columns of B, and lie one after the other. The
## other operand is the matrix, whose neighbours in memory differ in k if `along_k`, and else in the
## place j along a result. A work-item is a thread with `block_width` places, and one cut of the inner
## dimension (dense/cuts.mako). Parameters: dtype, lanes, turned, along_k, and the `count` of vectors.
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="cuts" file="/dense/cuts.mako"/>
<%
    lines = 4 if count <= 2 else 2  # of the matrix, whose sums are made at once
    vectors = range(count)
%>
${types.declare(dtype, lanes)}
#define RUN 1024  // places or steps of k whose sums or factors stay in L1

% if along_k:
// Adds the dot products of the vectors with `width` lines, which are `stride` apart.
OUTLINE void add_products(__global real *restrict sums, __global const real *restrict x, const long x_stride,
                          __global const real *restrict matrix, const long stride,
                          const long width, const long depth)
{
    for (long j = 0; j < width; j += ${lines}) {
% for r in range(lines):
        __global const real *line${r} = matrix + MIN(j + ${r}, width - 1) * stride;
% for v in vectors:
        real sum${r}_${v} = 0;
% endfor
% endfor
        long k = 0;
        while (k + LANES <= depth) {
% for r in range(lines):
            vec ${", ".join(f"c{r}_{v} = (vec)(0)" for v in vectors)};
% endfor
            #pragma unroll 2
            for (const long end = MIN(k + RUN, depth); k + LANES <= end; k += LANES) {
% for r in range(lines):
% for v in vectors:
                c${r}_${v} += LOAD(line${r} + k) * LOAD(x + ${v} * x_stride + k);
% endfor
% endfor
            }
% for r in range(lines):
% for v in vectors:
            sum${r}_${v} += sum_lanes(c${r}_${v});
% endfor
% endfor
        }
        #pragma unroll 1
        for (; k < depth; k++) {
% for r in range(lines):
% for v in vectors:
            sum${r}_${v} += line${r}[k] * x[${v} * x_stride + k];
% endfor
% endfor
        }
% for r in range(lines):
% for v in vectors:
        sums[${v} * RUN + j + ${r}] += sum${r}_${v};
% endfor
% endfor
    }
}
% else:
// Adds `depth` lines, which are `stride` apart, each times its element of a vector.
OUTLINE void add_products(__global real *restrict sums, __global const real *restrict x, const long x_stride,
                          __global const real *restrict matrix, const long stride,
                          const long width, const long depth)
{
    long k = 0;
% for step in (8, 1):
    for (; k + ${step} <= depth; k += ${step}) {
        __global const real *line = matrix + k * stride;
        long j = 0;
        #pragma unroll 1
        for (; j + LANES <= width; j += LANES) {
% for v in vectors:
            STORE(${" + ".join(f"x[{v} * x_stride + k + {r}] * LOAD(line + {r} * stride + j)" for r in range(step))}
                  + LOAD(sums + ${v} * RUN + j), sums + ${v} * RUN + j);
% endfor
        }
        #pragma unroll 1
        for (; j < width; j++) {
% for v in vectors:
            sums[${v} * RUN + j] += ${" + ".join(f"x[{v} * x_stride + k + {r}] * line[{r} * stride + j]" for r in range(step))};
% endfor
        }
    }
% endfor
}
% endif

// `scratch` has `count` · RUN reals for each work-item.
__kernel void matmul(${cuts.operands()}, const long block_width, __global real *scratch)
{
% if turned:
    __global const real *x = b + b_offset, *matrix = a + a_offset;
    const long width = m, j_stride = a_row_stride, k_stride = a_column_stride;
% else:
    __global const real *x = a + a_offset, *matrix = b + b_offset;
    const long width = n, j_stride = b_column_stride, k_stride = b_row_stride;
% endif
${cuts.take("get_group_id(0)", "CEIL_DIV(width, block_width)")}
    __global real *sums = scratch + get_group_id(0) * ${count} * RUN;
    for (long left = block * block_width, right = MIN(left + block_width, width); left < right; left += RUN) {
        const long places = MIN(RUN, right - left);
        for (long j = 0; j < places; j += LANES) {
% for v in vectors:
            STORE((vec)(0), sums + ${v} * RUN + j);
% endfor
        }
        add_products(sums, x + first, depth, matrix + left * j_stride + first * k_stride,
                     ${"j_stride" if along_k else "k_stride"}, places, last - first);
        for (long j = 0; j < places; j++) {
% for v in vectors:
            part[${f"(left + j) * {count} + {v}" if turned else f"{v} * n + left + j"}] = sums[${v} * RUN + j];
% endfor
        }
    }
}

${cuts.add_kernel("cpu")}
