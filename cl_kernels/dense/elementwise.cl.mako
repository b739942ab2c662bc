## A formula on each element of broadcast arrays, and perhaps a sum, maximum or minimum along one more axis.
##
## The result has so many `axes`. It is cut into slots of `lanes` neighbours along the last one. A CPU's
## work-item takes a run of the slots, and a GPU's take them side by side. With `along`, a slot is one element,
## and the lanes lie along the reduced axis. The target may be an operand, if both lie alike.
##
## A reduction takes every `step`th of the `reach` elements from a slot's `place` on, and none past the
## `depth`. That place has strides as an array does, so a long axis can be cut into pieces.
##
## Parameters: family, lanes, axes and along; `arrays`, a name, a type and a stride across the lanes for each,
## of which the last is the target; the `numbers` and their types; the formula's `lines`, its `result`, and
## the `scalars` that it computes in; and `combine`, the reduction's C on a and b.
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="math" file="/lib/math.mako"/>
<%
    *operands, (_, stored, target_stride) = arrays
    def value(kind, width=lanes):
        return {"half": "float", "truth": "uchar"}.get(kind, kind) + (str(width) if width > 1 else "")
    def element(kind, pointer, at):
        return f"vload_half({at}, {pointer})" if kind == "half" else f"{pointer}[{at}]"
    pointers = [name for name, *_ in arrays] + ["place"] * bool(combine)
    width = 1 if along else lanes
%>
% if "double" in repr((scalars, arrays)):
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
% endif
${types.basics(64 if lanes > 4 else 0)}
typedef uchar truth;
% for scalar in scalars:
${math.declare(scalar, lanes, family == "cpu")}
% endfor
#ifdef NATIVE
#define WHOLE(type, p) (((__global struct __attribute__((packed)) { type all; } *)(p))->all)
#define GET(type, p) WHOLE(type, p)
#define PUT(type, value, p) (WHOLE(type, p) = (value))
#else
#define GET(type, p) vload${lanes}(0, p)
#define PUT(type, value, p) vstore${lanes}(value, 0, p)
#endif
#define COMBINED(a, b) (${combine})
typedef ${value(stored)} Result;
typedef union { Result all; ${value(stored, 1)} each[${lanes}]; } Lanes;

## Reads the lanes that begin at `p`. Past the `last`, they repeat it.
% for kind, stride in dict.fromkeys((kind, stride) for _, kind, stride in operands):
INLINE ${value(kind)} read_${kind}_${stride}(__global const ${kind} *p, const long stride, const long last)
{
% if lanes == 1 or stride == "none":
    return (${value(kind)})(${element(kind, "p", 0)});
% else:
% if stride == "one":
    if (last >= ${lanes - 1})
        return ${f"vload_half{lanes}(0, p)" if kind == "half" else f"GET({value(kind)}, p)"};
% endif
    return (${value(kind)})(${", ".join(element(kind, "p", f"MIN({i}, last) * stride") for i in range(lanes))});
% endif
}
% endfor

#pragma OPENCL FP_CONTRACT OFF

__kernel void apply(
% for name, kind, _ in arrays:
    __global ${"" if name == "target" else "const "}${kind} *${name}_start, const long ${name}_offset,
% endfor
% for name in pointers:
    ${"".join(f"const long {name}_stride{axis}, " for axis in range(axes + bool(combine)))}
% endfor
% for name, kind in numbers:
    const ${kind} ${name},
% endfor
    ${"".join(f"const long size{axis}, " for axis in range(axes))}
    ${"const long depth, const long reach, const long step, " if combine else ""}const long slots)
{
    const long length = size${axes - 1}, across = CEIL_DIV(length, ${width});
% if family == "cpu":
    const long share = CEIL_DIV(slots, (long)get_num_groups(0));
    const long first = get_group_id(0) * share, end = MIN(first + share, slots);
    for (long row = first / across; row * across < end; row++) {
        const long from = MAX(first - row * across, 0) * ${width}, to = MIN((end - row * across) * ${width}, length);
% else:
    for (long slot = get_global_id(0); slot < slots; slot += get_global_size(0)) {
        const long row = ${"slot / across" if axes > 1 else 0}, from = slot - row * across, to = from + 1;
% endif
        long rest = row, ${", ".join(f"{name}_at = {0 if name == 'place' else name + '_offset'}" for name in pointers)};
% for axis in reversed(range(axes - 1)):
% for name in pointers:
        ${name}_at += ${f"rest % size{axis}" if axis else "rest"} * ${name}_stride${axis};
% endfor
        rest /= ${f"size{axis}" if axis else 1};
% endfor
        for (long j = from; j < to; j += ${width}) {
% if combine:
            // Two levels of short sums keep the rounding error small.
            const long count = MIN(reach, depth - place_at - j * place_stride${axes - 1});
            Lanes result;
            for (long block = 0; block < count; block += 32 * step) {
                Lanes part;
                for (long k = block; k < MIN(count, block + 32 * step); k += step) {
                    const long last = ${"count - k" if along else "length - j"} - 1;
${formula("one")}
% if along and lanes > 1 and "+" in combine:
                    if (last < ${lanes - 1}) {
                        Lanes cut = one;
                        for (int i = last + 1; i < ${lanes}; i++)
                            cut.each[i] = 0;
                        one = cut;
                    }
% endif
                    part.all = k == block ? one.all : COMBINED(part.all, one.all);
                }
                result.all = block ? COMBINED(result.all, part.all) : part.all;
            }
% else:
            const long last = length - j - 1;
${formula("result")}
% endif
            __global ${stored} *out = target_start + target_at + j * target_stride${axes - 1};
% if width == 1:
            const Result all${lanes} = result.all;
% for half in (8, 4, 2, 1)[5 - lanes.bit_length() :]:
            const ${value(stored, half)} all${half} = COMBINED(all${2 * half}.lo, all${2 * half}.hi);
% endfor
            ${"vstore_half(all1, 0, out)" if stored == "half" else "*out = all1"};
% else:
% if target_stride == "one":
            if (j + ${lanes} <= length) {
                ${f"vstore_half{lanes}(result.all, 0, out)" if stored == "half" else "PUT(Result, result.all, out)"};
                continue;
            }
% endif
            const Lanes ragged = result;
            #pragma unroll 1
            for (long i = 0; i < MIN(${lanes}, length - j); i++)
                ${"vstore_half(ragged.each[i], i * target_stride%d, out)" % (axes - 1) if stored == "half" else f"out[i * target_stride{axes - 1}] = ragged.each[i]"};
% endif
        }
    }
}

<%def name="formula(target)">\
% for name, kind, stride in arrays[:-1]:
            const ${{"half": "float", "truth": "uchar"}.get(kind, kind)}${lanes if lanes > 1 else ""} ${name} = read_${kind}_${stride}(
                ${name}_start + ${name}_at + j * ${1 if stride == "one" and not along else f"{name}_stride{axes - 1}"}${f" + k * {name}_stride{axes}" if combine else ""},
                ${name}_stride${axes - 1 + along}, last);
% endfor
% for line in lines:
            ${line}
% endfor
            Lanes ${target} = {${result}};
</%def>
