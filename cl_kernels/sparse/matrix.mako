## What the sparse kernels share. A matrix is `pointers`, `indices` and `values`. Its "lines" are the
## rows of a CSR matrix or the columns of a CSC one, and an index is a place along a line.
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="math" file="/lib/math.mako"/>
<%! import numpy %>

## EACH(i, n) shares 0..n among all work-items, as suits the family: in runs, or side by side.
<%def name="declare(family, basics=True)">
${types.basics() if basics else ""}
#define SHARE(n, part, parts) ((long)(n) * (long)(part) / (long)(parts))
#define GROUP_FIRST(n) SHARE(n, get_group_id(0), get_num_groups(0))
#define GROUP_END(n) SHARE(n, get_group_id(0) + 1, get_num_groups(0))
% if family == "cpu":
#define EACH(i, n) for (long i = GROUP_FIRST(n), i##_end = GROUP_END(n); i < i##_end; i++)
% else:
#define EACH(i, n) for (long i = get_global_id(0); i < (n); i += get_global_size(0))
% endif

${search("count_below", "__global", "int")}
// The line that holds an entry.
#define LINE_OF(pointers, lines, entry) (count_below(pointers, lines, (long)(entry) + 1) - 1)
</%def>

## A function that counts the elements of a sorted array that are below a value.
<%def name="search(name, space, kind)">
INLINE long ${name}(${space} const ${kind} *sorted, long count, const long value)
{
    long low = 0;
    while (count > 0) {
        const long half_count = count / 2;
        const int below = sorted[low + half_count] < value;
        low += below ? half_count + 1 : 0;
        count = below ? count - half_count - 1 : half_count;
    }
    return low;
}
</%def>

## A function that gives the first line of a part, where `sums` is the running cost of the lines.
## Each line costs 1 more, so that empty ones are shared out too.
<%def name="share_start(kind)">
INLINE long share_start(__global const ${kind} *sums, const long lines, const long part, const long parts)
{
    const long total = sums[lines] + lines, wanted = total / parts * part + total % parts * part / parts;
    long low = 0;
    for (long high = lines; low < high;) {
        const long middle = (low + high) / 2;
        if (sums[middle] + middle < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
</%def>

## A function that tells whether the pointers rise from 0 to `entries`, and those indices are below `length`.
<%def name="soundness(index)">
OUTLINE int is_sound(__global const ${index} *pointers, __global const ${index} *indices,
                     const long lines, const long length, const long entries)
{
    int falls = 0;
    for (long line = 0; line < lines; line++)
        falls |= pointers[line + 1] < pointers[line];
    u${index} highest = 0;
    for (long p = 0; p < entries; p++)
        highest = MAX(highest, (u${index})indices[p]);
    return !falls && pointers[0] == 0 && pointers[lines] == entries && highest < (ulong)length;
}
</%def>

## `element` as bytes that are only moved.
<%def name="opaque(dtype)">
<% size = numpy.dtype(dtype).itemsize %>
% if size <= 8:
typedef ${unsigned(size)} element;
% else:
typedef struct { ${"ulong" if size % 8 == 0 else "uint"} words[${size // (8 if size % 8 == 0 else 4)}]; } element;
% endif
</%def>

<%def name="unsigned(size)">${{1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}[size]}</%def>

## `element` as a number, with SciPy's arithmetic: integers wrap, and booleans add by "or".
## MAD(sum, a, b) is sum + a · b. For floats, it also takes vectors.
## A template's parameter `semiring` (sparse/semiring.py) replaces all of that, and a zero is then a value.
<%def name="number(dtype)">
<%
    kind, size = numpy.dtype(dtype).kind, numpy.dtype(dtype).itemsize
    real = "double" if size == (16 if kind == "c" else 8) else "float"
%>
% if kind in "fc" and real == "double":
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
% endif
% if context.get("semiring"):
${own_arithmetic(context["semiring"])}
% elif kind == "c":
typedef struct { ${real} re, im; } element;
#define ZERO ((element){0, 0})
#define IS_NONZERO(x) ((x).re != 0 || (x).im != 0)
INLINE element ADD(const element a, const element b) { return (element){a.re + b.re, a.im + b.im}; }
INLINE element MAD(const element sum, const element a, const element b)
{
    return ADD(sum, (element){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re});
}
% else:
typedef ${real if kind == "f" else capture(unsigned, size)} element;
#define ZERO ((element)0)
#define IS_NONZERO(x) ((x) != 0)
% if kind == "b":
#define ADD(a, b) ((a) | (b))
#define MAD(sum, a, b) ((sum) | ((a) && (b)))
% else:
#define ADD(a, b) ((a) + (b))
#define MAD(sum, a, b) ((sum) + ${"(uint)" if size < 4 else ""}(a) * (b))
% endif
% endif
</%def>

<%def name="own_arithmetic(semiring)">
% if "double" in semiring.scalars:
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
% endif
% for scalar in semiring.scalars:
${math.declare(scalar, 1)}
% endfor
typedef ${semiring.element} element;
#define ZERO ${semiring.zero}
#define IS_NONZERO(x) ((void)(x), 1)
INLINE element ADD(const element a, const element b) { return ${semiring.add}; }
INLINE element product_of(const element a, const element b) { ${semiring.multiply} }
#define MAD(sum, a, b) ADD(sum, product_of(${"b, a" if semiring.is_swapped else "a, b"}))
</%def>

<%def name="matrix(name='', const='const')">\
__global ${const} int *restrict ${name}pointers, __global ${const} int *restrict ${name}indices,
    __global ${const} element *restrict ${name}values\
</%def>
