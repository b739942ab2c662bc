## Krpan and Jakobović's private-memory fitness: a work-item takes one particle through one sample,
## with two layers of activations in private arrays and the weights in global memory.
##
## Each particle has `parts` work-groups, which cover the samples `first`..`last` of this launch.
## Parameters: spec; width, at least that of the widest layer.
<%namespace name="fitness" file="/swarm/fitness.mako"/>
${fitness.declare(spec, space="__private")}

__kernel SLICEABLE void evaluate(${fitness.arguments()}, const long first, const long last, __local real *room)
{
    const Net net = NET;
    const long position = first + GROUP_NUMBER % parts * get_local_size(0) + get_local_id(0);
    __global const real *w = POSITION(GROUP_NUMBER / parts);
    real one[${width}], other[${width}], sums[SUMS_LENGTH] = {0};
    __private real *in = one, *out = other;  // from OpenCL C 2.0 on, a plain pointer is generic
    if (position < last) {
        const long row = row_at(&net, position);
${fitness.propagate("__private", 1)}
        add_sample(&net, sums, in, 1, GROUP_NUMBER / parts, position, row);
    }
${fitness.tally_group("room", "GROUP_NUMBER")}
}
