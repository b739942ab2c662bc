## C = A · B for CPUs, with A sparse and B and C dense, row-major and `width` wide. A work-item is a
## thread that owns a run of A's lines, with an equal share of its entries and lines together.
##
## A row is made `vectors` vecs at a time, in registers. Its last vec overlaps the one before rather
## than pass the end. An index out of range sets `found` and counts as 0, so nothing is read or
## written through it; a matrix that is `checked` has none. Parameters: dtype, lanes, vectors, checked, semiring.
<%namespace name="sparse" file="/sparse/matrix.mako"/>
<%namespace name="types" file="/lib/types.mako"/>
% if lanes > 1:
${types.declare(dtype, lanes)}
${sparse.declare("cpu", basics=False)}
${sparse.number(dtype)}
% else:
${sparse.declare("cpu")}
${sparse.number(dtype)}
#define LANES 1
#define LOAD(p) (*(p))
#define STORE(value, p) (*(p) = (value))
typedef element vec;
% endif
#define BLOCK (${vectors} * LANES)
% if vectors * lanes == 1:
#define WIDTH 1
% else:
#define WIDTH width
% endif
#define OWN_LINES(line) \
    for (long line = share_start(pointers, lines, get_group_id(0), get_num_groups(0)), \
              last_line = share_start(pointers, lines, get_group_id(0) + 1, get_num_groups(0)); \
         line < last_line; line++)
${sparse.share_start("int")}
#define IN_RANGE(index) ${"(index)" if checked else "(highest = MAX(highest, index), index < length ? index : 0)"}

// A's lines are its rows.
__kernel void gather(${sparse.matrix()}, const long lines, const uint length,
                     __global const element *restrict b, __global element *restrict c, const long width,
                     __global int *found)
{
    const long last_entry = pointers[lines] - 1;
    uint highest = 0;
    OWN_LINES(line) {
        const long first = pointers[line], end = pointers[line + 1];
% if vectors * lanes == 1:
        if (end - first >= 16) {  // one sum would wait for its own additions
            element ${", ".join(f"sum{i} = ZERO" for i in range(4))};
            long p = first;
            #pragma unroll 1
            for (; p + 4 <= end; p += 4) {
% for i in range(4):
                sum${i} = MAD(sum${i}, values[p + ${i}], b[IN_RANGE((uint)indices[p + ${i}])]);
% endfor
            }
            #pragma unroll 1
            for (; p < end; p++)
                sum0 = MAD(sum0, values[p], b[IN_RANGE((uint)indices[p])]);
            c[line] = ADD(ADD(sum0, sum1), ADD(sum2, sum3));
            continue;
        }
% endif
        for (long j = 0; j < WIDTH; j += BLOCK) {
% for v in range(vectors):
            const long j${v} = MIN(j + ${v} * LANES, WIDTH - LANES);
            vec sum${v} = ${"(vec)(0)" if lanes > 1 else "ZERO"};
% endfor
            #pragma unroll 1
            for (long p = first; p < end; p++) {
                __global const element *row = b + IN_RANGE((uint)indices[p]) * WIDTH;
% if lanes > 1:
                __global const element *ahead = b + (uint)indices[MIN(p + ${max(8, 64 // vectors)}, last_entry)] * WIDTH + j;
                #pragma unroll
                for (int i = 0; i < BLOCK; i += 64 / sizeof(element))
                    PREFETCH(ahead + i);
                PREFETCH(ahead + BLOCK - 1);
% endif
% for v in range(vectors):
                sum${v} = MAD(sum${v}, values[p], LOAD(row + j${v}));
% endfor
            }
% for v in range(vectors):
            STORE(sum${v}, c + line * WIDTH + j${v});
% endfor
        }
    }
    if (highest >= length)
        atomic_or(found, 1);
}

// A's lines are its columns, and B is narrow. Each item adds into a C of its own, in `parts`.
__kernel void scatter(${sparse.matrix()}, const long lines, const uint length,
                      __global const element *restrict b, __global element *restrict parts, const long width,
                      __global int *found)
{
    __global element *restrict c = parts + get_group_id(0) * length * WIDTH;
    for (long i = 0; i < length * WIDTH; i++)
        c[i] = ZERO;
    uint highest = 0;
    OWN_LINES(line)
        #pragma unroll 1
        for (long p = pointers[line], end = pointers[line + 1]; p < end; p++) {
            __global element *row = c + IN_RANGE((uint)indices[p]) * WIDTH;
            for (long j = 0; j < WIDTH; j++)
                row[j] = MAD(row[j], values[p], b[line * WIDTH + j]);
        }
    if (highest >= length)
        atomic_or(found, 1);
}

__kernel void add_parts(__global const element *restrict parts, const long count, const long size,
                        __global element *restrict c)
{
    EACH(i, size)
        c[i] = parts[i];
    for (long part = 1; part < count; part++)
        EACH(i, size)
            c[i] = ADD(c[i], parts[part * size + i]);
}
