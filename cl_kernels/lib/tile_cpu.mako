## The register tile under every product of the CPU family.
##
## Adds the product of a `rows` × `depth` block of A and a `depth` × (`vectors` · LANES) panel of B
## to the named accumulators c<row>_<vector>. A is read an element at a time, so any strides do:
## a(row, k) gives the C expression for one. The panel `b` is packed: its rows follow each other,
## unless `stride` says how far apart they are.

<%def name="accumulate(rows, vectors, a, b, depth, unroll=4, stride=None)">\
    UNROLL_TILE(${unroll})
    for (long k = 0; k < ${depth}; k++) {
% for v in range(vectors):
        const vec b${v} = LOAD(${b} + k * ${stride or f"{vectors} * LANES"} + ${v} * LANES);
% endfor
% for r in range(rows):
        const vec a${r} = (vec)(${a(r, "k")});
% for v in range(vectors):
        c${r}_${v} = a${r} * b${v} + c${r}_${v};
% endfor
% endfor
    }
</%def>

## Declares the accumulators. start(row, vector) gives the C expression for one's first value.
<%def name="declare(rows, vectors, start=lambda r, v: '(vec)(0)')">\
% for r in range(rows):
    vec ${", ".join(f"c{r}_{v} = {start(r, v)}" for v in range(vectors))};
% endfor
</%def>
