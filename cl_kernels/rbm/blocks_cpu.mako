## Products of square blocks, which skip the zeros of their left operand where that pays.
##
## A block is SIDE × SIDE reals, by row, and SIDE is `vectors` · LANES. Its masks have a bit for each
## element that is not zero: SIDE uints for the low halves of its lines, then SIDE for the high ones.
## `tile` is an runtime.tiles.CpuTile, whose panel divides SIDE.
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="tiles" file="/lib/tile_cpu.mako"/>

<%def name="declare(tile, vectors)">
<% lanes, side = tile.lanes, tile.lanes * vectors %>
#define VECTORS ${vectors}
#define SIDE ${side}
#define BLOCK (SIDE * SIDE)
#define MASKS (2 * SIDE)
#define MASK(masks, line) ((masks)[line] | (ulong)(masks)[SIDE + (line)] << 32)
// Skipping costs a load for each multiply-add, and has only VECTORS sums to hide their latency.
#define SKIPS_BELOW R(${0.7 if vectors >= 8 else 0.4})
#ifdef NATIVE
#define TO_UVEC(condition) __builtin_convertvector(condition, uvec)
#else
#define TO_UVEC(condition) convert_uint${lanes}(condition)
#endif

INLINE uint sum_bits(const uvec x${lanes})
{
${types.halve("uint", lanes)}
    return x2.s0 + x2.s1;
}

// Makes the masks of a block's first `rows` rows, and those of its columns if they are wanted.
OUTLINE void mark(__global const real *block, const long rows,
                  __global uint *row_masks, __global uint *column_masks)
{
    for (int top = 0; top < 64; top += 32) {
        uvec ${", ".join(f"column{v} = 0" for v in range(vectors))};
        for (int r = top; r < MIN(rows, top + 32); r++) {
            const uvec bit = 1u << (r - top);
            uvec half0 = 0, half1 = 0;
% for v in range(vectors):
            const uvec on${v} = TO_UVEC(LOAD(block + r * SIDE + ${v * lanes}) != R(0.0));
            column${v} |= on${v} & bit;
            half${v * lanes // 32} |= on${v} & (uvec)(${1 << v * lanes % 32}u) << LANE_NUMBERS;
% endfor
            row_masks[r] = sum_bits(half0);
            row_masks[SIDE + r] = sum_bits(half1);
        }
        if (column_masks) {
% for v in range(vectors):
            ((__global uvec *)(column_masks + top / 32 * SIDE))[${v}] = column${v};
% endfor
        }
    }
}

// Transposes the first `columns` of a block.
OUTLINE void transpose(__global real *restrict target, __global const real *restrict block, const long columns)
{
    #pragma unroll 1
    for (long i = 0; i < SIDE; i += LANES)
        #pragma unroll 1
        for (long j = 0; j < columns; j += LANES) {
% for i in range(lanes):
            vec t${i} = LOAD(block + (i + ${i}) * SIDE + j);
% endfor
${types.transpose("t", lanes)}
% for i in range(lanes):
            STORE(t${i}, target + (j + ${i}) * SIDE + i);
% endfor
        }
}

// Sets each of a block's first `rows` rows to `line`.
OUTLINE void fill(__global real *restrict block, const long rows, __global const real *restrict line)
{
    for (long r = 0; r < rows; r++)
        for (int j = 0; j < SIDE; j += LANES)
            STORE(LOAD(line + j), block + r * SIDE + j);
}

${_product("add_product", tile, vectors, lambda i, k: f"a[({i}) * SIDE + {k}]")}
${_product("add_transposed_product", tile, vectors, lambda i, k: f"a[{k} * SIDE + {i}]")}
</%def>

## c += a · b over `rows` rows of c and `depth` rows of b. `masks` has a line for each row of c.
## Meanwhile it fetches the block `ahead`. Both ways add the same terms in the same order.
<%def name="_product(name, tile, vectors, a)">
OUTLINE void ${name}(__global real *restrict c, __global const real *restrict a,
                     __global const uint *restrict masks, __global const real *restrict b,
                     const long rows, const long depth, __global const real *ahead)
{
    int nonzeros = 0;
    for (long i = 0; i < rows; i++)
        nonzeros += BITS_SET(MASK(masks, i));
    const long tiled = nonzeros < SKIPS_BELOW * rows * depth ? 0 : rows - rows % ${tile.rows};
    for (long i = 0; i < tiled; i += ${tile.rows})
        for (long j = 0; j < SIDE; j += ${tile.panel}) {
            for (int r = 0; r < ${tile.rows}; r++)
                for (int line = 0; line < ${tile.panel}; line += 64 / sizeof(real))
                    PREFETCH(ahead + (i + r) * SIDE + j + line);
${tiles.declare(tile.rows, tile.vectors)}
${tiles.accumulate(tile.rows, tile.vectors, lambda r, k: a(f"i + {r}", k), "b + j", "depth", stride="SIDE")}
% for r in range(tile.rows):
% for v in range(tile.vectors):
            STORE(LOAD(c + (i + ${r}) * SIDE + j + ${v} * LANES) + c${r}_${v}, c + (i + ${r}) * SIDE + j + ${v} * LANES);
% endfor
% endfor
        }
    for (long i = tiled; i < rows; i++) {
        for (int line = 0; line < SIDE; line += 64 / sizeof(real))
            PREFETCH(ahead + i * SIDE + line);
        ulong left = MASK(masks, i);
        if (!left)
            continue;
${tiles.declare(1, vectors)}
        do {
            const long k = LOWEST_BIT(left);
            const vec factor = (vec)(${a("i", "k")});
% for v in range(vectors):
            c0_${v} = factor * LOAD(b + k * SIDE + ${v} * LANES) + c0_${v};
% endfor
        } while (left &= left - 1);
% for v in range(vectors):
        STORE(LOAD(c + i * SIDE + ${v} * LANES) + c0_${v}, c + i * SIDE + ${v} * LANES);
% endfor
    }
}
</%def>
