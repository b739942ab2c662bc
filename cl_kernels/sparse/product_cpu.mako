## What the sparse product's CPU kernels share, after Mofrad et al. See product.mako. `symbolic`
## counts each line's entries, and `numeric` fills them in, through a sparse accumulator.
##
## A work-item is a thread with an accumulator of its own. The lines are cut into `chunks` of equal
## work, and it takes those below `last_chunk` from a shared counter. `work` is the running count of
## multiplications.
<%namespace name="product" file="/sparse/product.mako"/>
<%namespace name="sparse" file="/sparse/matrix.mako"/>

<%def name="arguments()">${product.operands()},
    __global const long *work, const long chunks, const long last_chunk, __global int *next_chunk\
</%def>

<%def name="declare(dtype, clips)">
${product.declare("cpu", dtype, clips)}
${sparse.share_start("long")}
#define EACH_LINE(line) \
    for (long a_last = a_pointers[lines] - 1, chunk; (chunk = atomic_inc(next_chunk)) < last_chunk;) \
        for (long line = share_start(work, lines, chunk, chunks), \
                  last_line = share_start(work, lines, chunk + 1, chunks); line < last_line; line++)
</%def>

## Runs its body for each term of a line: `a` times b_values[q], at `index`. `prefix` may name
## another form of B. B's lines lie anywhere, so the arrays in `fetch` are fetched ahead.
<%def name="each_term(fetch, prefix='b_', unroll=1)">\
        for (long p = a_pointers[line], a_end = a_pointers[line + 1]; p < a_end; p++) {
% if fetch:
            PREFETCH(${prefix}pointers + a_indices[MIN(p + 16, a_last)]);
            const long ahead = ${prefix}pointers[a_indices[MIN(p + 8, a_last)]];
% endif
% for array in fetch.split():
            PREFETCH(${array} + ahead);
            PREFETCH(${array} + ahead + 64 / sizeof(*${array}) - 1);
% endfor
            const long k = a_indices[p];
            const element a = a_values[p];
            #pragma clang loop vectorize(disable) unroll_count(${unroll})
            for (long q = ${prefix}pointers[k], b_end = ${prefix}pointers[k + 1]; q < b_end; q++) {
                const uint index = ${prefix}indices[q];
${caller.body()}
            }
        }
</%def>
