## Dot products of one vector with a few others, picked at will. They give a sparse layer's gradient, and
## a dense product at the places of a mask.

<%def name="folded(names)">\
% if len(names) == 1:
${names[0]}\
% else:
fold(${folded(names[: len(names) // 2])}, ${folded(names[len(names) // 2 :])})\
% endif
</%def>

<%def name="declare(lanes)">
% if lanes == 1:
#define LOAD(p) (*(p))
% endif
// Lane i is the product of `one` with the vector at `others` + offsets[i]. A vector lies in so many `runs`
// of `run` reals, which is a multiple of LANES. Its runs begin a `jump` apart.
INLINE vec dots(__global const real *one, const long one_jump, __global const real *others, const long others_jump,
                const long *offsets, const long runs, const long run)
{
% for i in range(lanes):
    __global const real *other${i} = others + offsets[${i}];
    vec sum${i} = (vec)(0);
% endfor
    #pragma unroll 1
    for (long r = 0, at = 0; r < runs; r++, one += one_jump, at += others_jump)
        for (long k = 0; k < run; k += LANES) {
            const vec x = LOAD(one + k);
% for i in range(lanes):
            sum${i} += x * LOAD(other${i} + at + k);
% endfor
        }
    return ${folded([f"sum{i}" for i in range(lanes)])};
}
</%def>
