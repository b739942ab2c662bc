## Keeps the largest entries of each line of a block, in C's lines from `first_line` on. See top.mako.
## Without `pointers`, the block is dense. A work-item owns a line at a time. Parameters: family, dtype, semiring.
<%namespace name="sparse" file="/sparse/matrix.mako"/>
<%namespace name="top" file="/sparse/top.mako"/>
${sparse.declare(family)}
${sparse.number(dtype)}
${top.declare(dtype)}

__kernel void select_top(${sparse.matrix()}, const long lines, const long length, ${sparse.matrix("c_", "")},
                         const long first_line)
{
    EACH(line, lines) {
<%top:line line="first_line + line">\
            const long first = pointers ? pointers[line] : line * length, end = pointers ? pointers[line + 1] : first + length;
            for (long p = first; p < end; p++)
                OFFER(values[p], pointers ? indices[p] : p - first);
</%top:line>
    }
}
