## Takes each element of a matrix through a few steps, from one type and layout to another. Both may be
## the same memory. A CPU's work-item takes a run of the elements, and a GPU's take them side by side.
##
## The buffers are bytes, since they have three types: `source`, `target` and `compute`, in which the
## steps are done. In their order, those are:
##   factor   multiply by a number
##   bias     add an element for each column, or for each row if `by_row`
##   divisor  divide by one likewise
##   relu     raise negative values to 0
##   check    set `found` unless the result is finite and within two `limits` of the target's type
##   store    write the result
##
## Parameters: family, the three types, and `steps`.
<%namespace name="types" file="/lib/types.mako"/>
<%!
    import numpy

    def c_type(name):
        dtype = numpy.dtype(name)
        if dtype.kind in "fc":
            return {"float64": "double", "complex64": "float2", "complex128": "double2"}.get(name, "float")
        return "u" * (dtype.kind != "i") + {1: "char", 2: "short", 4: "int", 8: "long"}[dtype.itemsize]

    def pointer(name, buffer, const="const "):
        return f"((__global {const}{'half' if name == 'float16' else c_type(name).rstrip('2')} *){buffer})"

    def load(name, buffer, at):
        function = "vload_half" if name == "float16" else "vload2" if "complex" in name else None
        return f"{function}({at}, {pointer(name, buffer)})" if function else f"{pointer(name, buffer)}[{at}]"

    def store(name, buffer, at, value):
        function = "vstore_half" if name == "float16" else "vstore2" if "complex" in name else None
        to = pointer(name, buffer, "")
        return f"{function}({value}, {at}, {to})" if function else f"{to}[{at}] = {value}"

    def cast(value, old, new):
        parts = [f"{value}.x", f"{value}.y"] if "complex" in old else [value, "0"]
        if new == "bool":
            return " | ".join(f"({part} != 0)" for part in parts)
        kind = c_type(new)
        return f"({kind})({', '.join(f'({kind[:-1]}){part}' for part in parts)})" if "complex" in new else f"({kind}){parts[0]}"
%>
% if any("double" in c_type(name) for name in (source, target, compute)):
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
% endif
#pragma OPENCL FP_CONTRACT OFF
${types.basics()}

__kernel void transform(
    __global const uchar *source, const long source_offset, const long source_row_stride, const long source_column_stride,
    __global uchar *target, const long target_offset, const long target_row_stride, const long target_column_stride,
    const long rows, const long columns, const int by_row, __global const uchar *factor, __global const uchar *bias,
    __global const uchar *divisor, __global const uchar *limits, __global int *found)
{
    int is_outside = 0;
% if family == "cpu":
    const long share = CEIL_DIV(rows * columns, (long)get_num_groups(0));
    const long first = get_group_id(0) * share, end = MIN(first + share, rows * columns);
    for (long i = first / columns; i * columns < end; i++)
        for (long j = MAX(first - i * columns, 0), last = MIN(end - i * columns, columns); j < last; j++) {
% else:
    for (long element = get_global_id(0); element < rows * columns; element += get_global_size(0)) {
            const long i = element / columns, j = element % columns;
% endif
            const ${c_type(source)} given = ${load(source, "source", "source_offset + i * source_row_stride + j * source_column_stride")};
            ${c_type(compute)} value = ${cast("given", source, compute)};
% if "factor" in steps:
            const ${c_type(compute)} by = ${load(compute, "factor", 0)};
            value = ${"value.x * by + value.y * (" + c_type(compute) + ")(-by.y, by.x)" if "complex" in compute else "value * by"};
% endif
% if "bias" in steps:
            value += ${load(compute, "bias", "by_row ? i : j")};
% endif
% if "divisor" in steps:
            value /= ${load(compute, "divisor", "by_row ? i : j")};
% endif
% if "relu" in steps:
            value = value < 0 ? 0 : value;
% endif
            const ${c_type(target)} result = ${cast("value", compute, target)};
% if "check" in steps:
            is_outside |= !IS_FINITE(result) | (result < ${load(target, "limits", 0)}) | (result > ${load(target, "limits", 1)});
% endif
% if "store" in steps:
            ${store(target, "target", "target_offset + i * target_row_stride + j * target_column_stride", "result")};
% endif
        }
    if (is_outside)
        atomic_or(found, 1);
}
