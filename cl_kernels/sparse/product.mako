## What both families of the sparse product share. Line i of C is the sum, over the entries (k, a) of
## A's line i, of a times B's line k. For CSC operands, the host passes the right one as A.
##
## Terms are added in the order they are stored, and never fused, which is how SciPy adds them: the
## same sums then cancel to zero.
<%namespace name="sparse" file="/sparse/matrix.mako"/>

<%def name="operands()">${sparse.matrix("a_")}, ${sparse.matrix("b_")}, const long lines, const long length</%def>

## `bias` is null, or has an element for each line of C or, if `bias_along`, for each index.
<%def name="result()">${sparse.matrix("c_", "")}, __global int *restrict kept,
    __global const element *restrict bias, const int bias_along, __global const element *restrict cap\
</%def>

<%def name="declare(family, dtype, clips)">
#pragma OPENCL FP_CONTRACT OFF
${sparse.declare(family)}
${sparse.number(dtype)}

% if clips:
// A sum further from zero than `reach` becomes NaN, so that the clip does not hide it.
INLINE element clipped(const element x, const element cap, const element reach)
{
    return x < -reach || x > reach ? NAN : x < 0 ? 0 : x > cap ? cap : x;
}
#define FINISHED(sum, line, index) clipped((sum) + bias[bias_along ? (index) : (line)], cap[0], cap[1])
% else:
#define FINISHED(sum, line, index) (sum)
% endif
</%def>
