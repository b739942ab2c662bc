## C = A · B for CPUs.
##
## A work-item is a thread. It takes tasks from a shared counter until none is left: a block of C,
## for one cut of the inner dimension (dense/cuts.mako). Whoever takes one computes it the same way. For
## each slab of the cut it packs the block's part of B into panels that stay in L2, then runs the
## register tile along each strip of A.
##
## `scratch` has `scratch_stride` reals for each work-item. Parameters: dtype, lanes, and the tile's
## `rows` and `vectors`. With `rounding`, the tile is that of lib/bfloat16_cpu.mako.
<%namespace name="pairs" file="/lib/bfloat16_cpu.mako"/>
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="tile" file="/lib/tile_cpu.mako"/>
<%namespace name="cuts" file="/dense/cuts.mako"/>
${types.declare(dtype, lanes)}
#define ROWS ${rows}
#define PANEL ${vectors * lanes}
#define LINE (64 / sizeof(real))

// Packs `depth` × `width` of B as [panel][k][PANEL], with zeros past its last column.
OUTLINE void pack_b(__global real *restrict packed, __global const real *restrict b,
                    const long row_stride, const long column_stride,
                    const long depth, const long width)
{
    long whole_width = 0, whole_depth = depth;
    if (column_stride == 1) {
        whole_width = width / PANEL * PANEL;
        for (long k = 0; k < depth; k++)
            for (long j = 0; j < whole_width; j += PANEL) {
                PREFETCH(b + (k + 8) * row_stride + j);
% for v in range(vectors):
                STORE(LOAD(b + k * row_stride + j + ${v} * LANES),
                      packed + j * depth + k * PANEL + ${v} * LANES);
% endfor
            }
    } else if (row_stride == 1) {
        whole_width = width / PANEL * PANEL;
        whole_depth = depth / LANES * LANES;
        for (long j = 0; j < whole_width; j += LANES)
            for (long k = 0; k < whole_depth; k += LANES) {
% for i in range(lanes):
                vec t${i} = LOAD(b + (j + ${i}) * column_stride + k);
% endfor
${types.transpose("t", lanes)}
% for i in range(lanes):
                STORE(t${i}, packed + j / PANEL * PANEL * depth + (k + ${i}) * PANEL + j % PANEL);
% endfor
            }
    }
    for (long j = 0; j < width; j += PANEL)
        for (long k = j < whole_width ? whole_depth : 0; k < depth; k++)
            #pragma unroll 1
            for (long i = 0; i < PANEL; i++)
                packed[j * depth + k * PANEL + i] =
                    j + i < width ? b[k * row_stride + (j + i) * column_stride] : 0;
}

// Copies a strip of A into rows of `depth` elements, repeating its last row to fill the tile.
OUTLINE void pack_a(__global real *restrict packed, __global const real *restrict a,
                    const long row_stride, const long column_stride,
                    const long height, const long depth)
{
    for (long k = 0; k < depth; k++) {
        PREFETCH(a + 2 * ROWS * row_stride + k * column_stride);
% for r in range(rows):
        packed[${r} * depth + k] = a[MIN(${r}, height - 1) * row_stride + k * column_stride];
% endfor
    }
}

% if rounding:
${pairs.declare(lanes, rounding)}
% else:
// One tile: c = a · panel, or c += a · panel. Each row of a has a pointer of its own, because
// given a stride the compiler spends an addition on every element it reads.
OUTLINE void multiply_tile(__global real *restrict c, const long c_stride, const int add,
                           __global const real *restrict panel, const long depth,
                           ${", ".join(f"__global const real *row{r}" for r in range(rows))})
{
% for r in range(rows):
    PREFETCH(c + ${r} * c_stride);
    PREFETCH(c + ${r} * c_stride + PANEL - 1);
% endfor
${tile.declare(rows, vectors)}
${tile.accumulate(rows, vectors, lambda r, k: f"row{r}[{k}]", "panel", "depth", unroll=8)}
    if (add) {
% for r in range(rows):
% for v in range(vectors):
        c${r}_${v} += LOAD(c + ${r} * c_stride + ${v} * LANES);
% endfor
% endfor
    }
% for r in range(rows):
% for v in range(vectors):
    STORE(c${r}_${v}, c + ${r} * c_stride + ${v} * LANES);
% endfor
% endfor
}
% endif

__kernel void matmul(${cuts.operands()},
    const long block_height, const long block_width, const long slab,
    __global real *scratch, const long scratch_stride, __global int *next_task)
{
    __global real *edge = scratch + get_group_id(0) * scratch_stride;
    __global real *packed_b = edge + ROWS * PANEL;
    __global real *packed_a = packed_b + slab * block_width;
% if rounding:
    __global real *paired_a = packed_a + ROWS * slab, *unpaired = paired_a + ROWS * slab;
% endif
    const long down = CEIL_DIV(m, block_height), blocks = down * CEIL_DIV(n, block_width);

    for (long task; (task = atomic_inc(next_task)) < blocks * CEIL_DIV(depth, span);) {
${cuts.take("task", "blocks")}
        const long top = block % down * block_height, bottom = MIN(top + block_height, m);
        const long left = block / down * block_width, width = MIN(block_width, n - left);
        for (long k = first; k < last; k += slab) {
            const long length = MIN(slab, last - k);
            __global const real *corner = b + b_offset + k * b_row_stride + left * b_column_stride;
% if rounding:
            for (long j = 0; j < width; j += PANEL) {
                pack_b(unpaired, corner + j * b_column_stride, b_row_stride, b_column_stride, length, MIN(PANEL, width - j));
                pair_rows(packed_b + j * PAIRS(length), PANEL, unpaired, PANEL, length, PANEL);
            }
% else:
            pack_b(packed_b, corner, b_row_stride, b_column_stride, length, width);
% endif
            for (long i = top; i < bottom; i += ROWS) {
                const long height = MIN(ROWS, bottom - i);
                __global const real *source = a + a_offset + i * a_row_stride + k * a_column_stride;
                const int in_place = a_column_stride == 1 && height == ROWS;
                if (!in_place)
                    pack_a(packed_a, source, a_row_stride, a_column_stride, height, length);
                __global const real *strip = in_place ? source : packed_a;
                const long strip_stride = in_place ? a_row_stride : length;
% if rounding:
                for (int r = 0; r < ROWS; r++)
                    pair_line(paired_a + r * PAIRS(length), strip + r * strip_stride, length);
% endif
                // The next strip is fetched a little with each tile of this one.
                const long share = CEIL_DIV(length, CEIL_DIV(width, PANEL) * LINE) * LINE;
                long fetched = in_place ? 0 : length;
                for (long j = 0; j < width; j += PANEL) {
                    for (const long end = MIN(fetched + share, length); fetched < end; fetched += LINE) {
% for r in range(rows):
                        PREFETCH(source + (ROWS + ${r}) * a_row_stride + fetched);
% endfor
                    }
                    __global real *target = part + i * n + left + j;
                    const int whole = height == ROWS && j + PANEL <= width;
% if rounding:
                    multiply_pairs(whole ? target : edge, whole ? n : PANEL, whole && k > first,
                                   paired_a, PAIRS(length), 1, packed_b + j * PAIRS(length), PAIRS(length));
% else:
                    multiply_tile(whole ? target : edge, whole ? n : PANEL, whole && k > first,
                                  packed_b + j * length, length,
                                  ${", ".join(f"strip + {r} * strip_stride" for r in range(rows))});
% endif
                    if (!whole)
                        for (long r = 0; r < height; r++)
                            #pragma unroll 1
                            for (long s = 0; s < MIN(PANEL, width - j); s++)
                                target[r * n + s] = edge[r * PANEL + s] + (k > first ? target[r * n + s] : 0);
                }
            }
        }
    }
}

${cuts.add_kernel("cpu")}
