## What the kernels share that keep each line's largest entries. A line's slots in C are its heap
## (lib/heap.mako). Zeros are kept only under a semiring, and NaN counts as larger than any number, so that it shows.
<%namespace name="heap" file="/lib/heap.mako"/>
<%namespace name="sparse" file="/sparse/matrix.mako"/>
<%! import numpy %>

<%def name="declare(dtype)">
<% kind, signed = numpy.dtype(dtype).kind, capture(sparse.unsigned, numpy.dtype(dtype).itemsize)[1:] %>
% if kind == "f":
#define IS_ABOVE(a, b) (!((a) <= (b)) && (b) == (b))
% elif kind == "i":
#define IS_ABOVE(a, b) ((${signed})(a) > (${signed})(b))
% else:
#define IS_ABOVE(a, b) ((a) > (b))
% endif
${heap.declare("element", lambda a, b: f"IS_ABOVE({a}, {b})")}
</%def>

## Its body must OFFER each entry of C's `line`. Then that is put in order, and its spare slots get zeros at -1.
<%def name="line(line)">\
        __global element *best = c_values + c_pointers[${line}];
        __global int *best_indices = c_indices + c_pointers[${line}];
        const long slots = c_pointers[${line} + 1] - c_pointers[${line}];
        long found = 0;
#define OFFER(value, index) (found = IS_NONZERO(value) ? offer(best, best_indices, found, slots, value, index) : found)
        if (slots) {
${caller.body()}
        }
        sort_by_index(best, best_indices, found);
        for (; found < slots; found++)
            best[found] = ZERO, best_indices[found] = -1;
</%def>
