## Products of floats that are rounded to bfloat16, with sums in float32. runtime/bfloat16.py says when.
##
## A uint holds a pair of them: the elements k and k + LANES of a run of 2 · LANES along the inner
## dimension, which is padded with zeros. Both operands pair alike, so packing needs no shuffles.
## With `rounding` "instruction" the tile uses AVX-512's vdpbf16ps. Else it does the same in plain C.
<%def name="declare(lanes, rounding)">
#define PAIR_ROWS 6      // of a tile
#define PAIR_COLUMNS 64
#define PAIRS(depth) (CEIL_DIV(depth, 2 * LANES) * LANES)

// Rounds to the nearest, and a tie to even. The result is the upper half.
INLINE uvec rounded(const vec x)
{
    const uvec bits = as_uint${lanes}(x);
    return x != x ? (uvec)(0x7fc00000u) : bits + 0x7fffu + (bits >> 16 & 1u);
}

INLINE void store_pairs(const vec low, const vec high, __global real *to)
{
    STORE(as_float${lanes}(rounded(low) >> 16 | (rounded(high) & 0xffff0000u)), to);
}

// Packs `width` columns of a matrix whose `rows` are the inner dimension.
OUTLINE void pair_rows(__global real *restrict to, const long to_stride, __global const real *restrict from,
                       const long stride, const long rows, const int width)
{
    for (long i = 0; i < PAIRS(rows); i++) {
        const long k = i / LANES * LANES + i;
        #pragma unroll 1
        for (int j = 0; j < width; j += LANES)
            store_pairs(k < rows ? LOAD(from + k * stride + j) : (vec)(0),
                        k + LANES < rows ? LOAD(from + (k + LANES) * stride + j) : (vec)(0), to + i * to_stride + j);
    }
}

// Packs one row that lies along the inner dimension.
OUTLINE void pair_line(__global real *restrict to, __global const real *restrict from, const long length)
{
    long k = 0;
    #pragma unroll 1
    for (; k + 2 * LANES <= length; k += 2 * LANES)
        store_pairs(LOAD(from + k), LOAD(from + k + LANES), to + k / 2);
    if (k < length) {
        union { vec halves[2]; real each[2 * LANES]; } rest = {{(vec)(0), (vec)(0)}};
        #pragma unroll 1
        for (int i = 0; k + i < length; i++)
            rest.each[i] = from[k + i];
        store_pairs(rest.halves[0], rest.halves[1], to + k / 2);
    }
}

<% has_instruction = rounding == "instruction" %>\
% if has_instruction:
## A driver may compile for AVX2 on a processor that has this, so the function names its own target.
## Clang's built-in has changed its types between versions, and the assembly has not.
typedef float16 __attribute__((aligned(4))) Sums;
#define ADD_PAIRS(sums, a, b) __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b))
#define SUMS_AT(p) (*(__global Sums *)(p))
#define SET_SUMS(value, p) (SUMS_AT(p) = (value))
__attribute__((target("avx512f,avx512bw,avx512bf16"), min_vector_width(512)))
% else:
typedef vec Sums;
#define UPPER(pairs) as_float${lanes}(as_uint${lanes}(pairs) & 0xffff0000u)
#define LOWER(pairs) as_float${lanes}(as_uint${lanes}(pairs) << 16)
#define ADD_PAIRS(sums, a, b) (sums = LOWER(a) * LOWER(b) + (UPPER(a) * UPPER(b) + sums))
#define SUMS_AT LOAD
#define SET_SUMS STORE
% endif
<% width, vectors = (16, 4) if has_instruction else (lanes, 2) %>\
// One tile: c = a · b, or with `add` c += a · b. The rows of `b` follow each other.
OUTLINE void multiply_pairs(__global real *restrict c, const long c_stride, const int add,
                            __global const real *restrict a, const long row_stride, const long k_stride,
                            __global const real *restrict b, const long pairs)
{
    #pragma unroll 1
    for (int j = 0; j < PAIR_COLUMNS; j += ${width * vectors}) {
% for r in range(6):
        Sums ${", ".join(f"c{r}_{v} = 0" for v in range(vectors))};
% endfor
        #pragma unroll ${2 if has_instruction else 1}
        for (long k = 0; k < pairs; k++) {
            const Sums ${", ".join(f"b{v} = SUMS_AT(b + k * PAIR_COLUMNS + j + {v * width})" for v in range(vectors))};
% for r in range(6):
            const Sums a${r} = a[${r} * row_stride + k * k_stride];
% for v in range(vectors):
            ADD_PAIRS(c${r}_${v}, a${r}, b${v});
% endfor
% endfor
        }
% for r in range(6):
% for v in range(vectors):
        if (add)
            c${r}_${v} += SUMS_AT(c + ${r} * c_stride + j + ${v * width});
        SET_SUMS(c${r}_${v}, c + ${r} * c_stride + j + ${v * width});
% endfor
% endfor
    }
}
</%def>
