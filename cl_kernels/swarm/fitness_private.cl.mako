## Krpan and Jakobović's private-memory fitness: a work-item takes one particle through one sample,
## with two layers of activations in private arrays and the weights in global memory.
##
## Each particle has `parts` work-groups, which cover the samples `first`..`last` of this launch. Items past
## the last repeat it, with a weight of 0. Parameters: spec; paper.mako's sizes and inlined; width, at least
## that of the widest layer.
<%namespace name="fitness" file="/swarm/fitness.mako"/>
<%namespace name="paper" file="/swarm/paper.mako"/>
${fitness.declare(spec, space="__private", inlined=inlined, sizes=sizes)}
${paper.declare("__global", "__private", 1)}

__kernel SLICEABLE void evaluate(${fitness.arguments()}, const long first, const long last, __local real *room)
{
    const Net net = NET;
    const long own = first + GROUP_NUMBER % parts * get_local_size(0) + get_local_id(0);
    const long position = MIN(own, last - 1), row = row_at(&net, position), p = GROUP_NUMBER / parts;
    real one[${width}], other[${width}], sums[SUMS_LENGTH] = {0};
    add_sample(&net, sums, propagate(&net, row, POSITION(p), one, other), 1, p, position, row,
               own < last ? sample_weight(&net, row) : 0);
${fitness.tally_group("room", "GROUP_NUMBER")}
}
