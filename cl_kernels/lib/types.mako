## The types that every kernel is written in, and the few vector primitives of the CPU family.
##
##   real     the element type, from the template parameter `dtype`
##   vec      `lanes` reals; the same as real when lanes is 1, so that one function serves both
##            families. Conditions on it are written with ?:, which works lane by lane.
##   uvec     as many uints

<%!
    import numpy

    def real_of(dtype):
        name = "float32" if str(dtype) == "float" else numpy.dtype(dtype).name
        if name not in ("float32", "float64"):
            raise ValueError(f"real must be float32 or float64, not {name}")
        return "double" if name == "float64" else "float"
%>\
## What needs no element type.
<%def name="basics(vector_bytes=0)">
## PoCL 3.0 does not inline built-in functions, and a call spills every vector register. So where
## the compiler is Clang aiming at the CPU itself, hot loops use its own operations instead.
## Intel's runtime takes them too, though it goes by way of SPIR; the host then defines INTEL_CPU.
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__)) && !defined(__SPIR__) || defined(INTEL_CPU)
#define NATIVE
#define PREFETCH(p) __builtin_prefetch((const void *)(size_t)(p))
#define LOWEST_BIT(x) __builtin_ctzl(x)
#define BITS_SET(x) __builtin_popcountl(x)
#else
#define PREFETCH(p)
#define LOWEST_BIT(x) ((int)popcount(~(x) & ((x) - 1)))
#define BITS_SET(x) ((int)popcount(x))
#endif
## Unless a function asks for 512-bit registers, Clang splits each vec in two, and a tile spills.
#if ${int(vector_bytes == 64)} && defined(NATIVE) && !defined(__aarch64__)
#define WIDE __attribute__((min_vector_width(512)))
#define __kernel __kernel WIDE
#else
#define WIDE
#endif
## Intel's compiler mixes the steps of an unrolled loop, and then spills a register tile's sums.
#define PRAGMA(text) _Pragma(#text)
#ifdef INTEL_CPU
#define UNROLL_TILE(steps) PRAGMA(unroll 1)
#else
#define UNROLL_TILE(steps) PRAGMA(unroll steps)
#endif
## Mesa folds x * 0 to 0, so that is no test for NaN. Clang's own isfinite is for scalars alone.
#ifdef NATIVE
#define IS_FINITE(x) __builtin_isfinite(x)
#else
#define IS_FINITE(x) isfinite(x)
#endif
// The host may launch such a kernel's groups in several slices. It then finds its place by
// GROUP_NUMBER or get_global_id, and must not ask for the size of the grid.
#define SLICEABLE
#define GROUP_NUMBER ((uint)(get_global_id(0) - get_local_id(0)) / (uint)get_local_size(0))
#define INLINE static inline __attribute__((always_inline)) WIDE
#define OUTLINE static __attribute__((noinline)) WIDE
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
</%def>

<%def name="declare(dtype, lanes=1)">
<%
    real = real_of(dtype)
    width = "" if lanes == 1 else lanes
%>
% if real == "double":
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define R(literal) literal
% else:
#define R(literal) literal##f
% endif
#define LANES ${lanes}
typedef ${real} real;
typedef ${real}${width} vec;
typedef uint${width} uvec;
${basics(lanes * (8 if real == "double" else 4))}

${square_root("SQRT", real, lanes)}
% if lanes == 1:
#define TO_VEC(integers) ((real)(integers))
% else:
#ifdef NATIVE
typedef vec __attribute__((aligned(sizeof(real)))) loose_vec;
#define LOAD(p) (*(__global const loose_vec *)(p))
#define STORE(value, p) (*(__global loose_vec *)(p) = (value))
#define TO_VEC(integers) __builtin_convertvector(integers, vec)
#else
#define LOAD(p) vload${lanes}(0, p)
#define STORE(value, p) vstore${lanes}(value, 0, p)
#define TO_VEC(integers) convert_${real}${lanes}(integers)
#endif

#define LANE_NUMBERS ((uvec)(${", ".join(str(i) for i in range(lanes))}))

// Watches many vecs for NaN and infinity: start at 0, `flag` each one, and then ask `is_flagged`.
INLINE vec flag(const vec flags, const vec x)
{
#ifdef NATIVE
    return flags + x * R(0.0);  // one instruction, which Clang keeps without fast-math
#else
    return isfinite(x) ? flags : (vec)(1);
#endif
}

INLINE real sum_lanes(const vec x${lanes})
{
${halve(real, lanes)}
    return x2.s0 + x2.s1;
}

// Adds neighbouring lanes: a's pairs and then b's. Folding LANES vecs into one gives each one's sum.
INLINE vec fold(const vec a, const vec b) { return (vec)(a.even, b.even) + (vec)(a.odd, b.odd); }

${swaps(lanes)}
INLINE int is_flagged(const vec flags) { return sum_lanes(flags) != 0; }
% endif
</%def>

<%def name="square_root(name, real, lanes)">\
#if defined(NATIVE) && ${lanes} > 1
INLINE ${real}${lanes} ${name}(const ${real}${lanes} x)
{
    return (${real}${lanes})(${", ".join(f"__builtin_sqrt{'f' if real == 'float' else ''}(x.s{i:x})" for i in range(lanes))});
}
#else
#define ${name} sqrt
#endif
</%def>

## Adds the halves of the vector x<lanes> until the two lanes of x2 are left.
<%def name="halve(scalar, lanes)">\
% for half in (8, 4, 2):
% if half < lanes:
    const ${scalar}${half} x${half} = x${2 * half}.lo + x${2 * half}.hi;
% endif
% endfor
</%def>

## Transposes the square block held in the vecs `name`0, `name`1, ... in place. Each round swaps
## one bit of the row number with one of the lane number, in shuffles that every CPU has.
<%def name="transpose(name, lanes)">\
% for bit in (8, 4, 2, 1):
% for row in range(lanes if bit < lanes else 0):
% if not row & bit:
    swap_${bit}(&${name}${row}, &${name}${row + bit});
% endif
% endfor
% endfor
</%def>

## Adds up the lanes of each of the vecs name(0), name(1), ..., and leaves those sums as the lanes of the first.
<%def name="sum_each(name, lanes)">\
% for bit in (8, 4, 2, 1)[5 - lanes.bit_length() :]:
% for i in range(bit):
    swap_${bit}(&${name(i)}, &${name(i + bit)});
    ${name(i)} += ${name(i + bit)};
% endfor
% endfor
</%def>

## Given swizzles, Clang would merge all rounds and then need three times the instructions.
<%def name="swaps(lanes)">\
% for bit in (8, 4, 2, 1)[5 - lanes.bit_length() :]:
<% low = [i ^ bit | lanes if i & bit else i for i in range(lanes)] %>\
INLINE void swap_${bit}(vec *first, vec *second)
{
    const vec a = *first, b = *second;
% for name, picks in (("first", low), ("second", [i | bit for i in low])):
#ifdef NATIVE
    *${name} = __builtin_shufflevector(a, b, ${", ".join(map(str, picks))});
#else
    *${name} = (vec)(${", ".join(f"{'ab'[i // lanes]}.s{i % lanes:x}" for i in picks)});
#endif
% endfor
}
% endfor
</%def>
