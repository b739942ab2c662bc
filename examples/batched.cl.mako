## Swarm fitness in private memory, where a work-item takes one particle through `batch` samples in turn.
## Each particle has `parts` work-groups, which cover the samples `first`..`last` of this launch.
## Parameters: those of swarm/fitness.mako and swarm/paper.mako; batch; and width, that of the widest layer.
<%namespace name="fitness" file="/swarm/fitness.mako"/>
<%namespace name="paper" file="/swarm/paper.mako"/>
${fitness.declare(spec, space="__private")}
${paper.declare("__global", "__private", 1)}

__kernel void evaluate(${fitness.arguments()}, const long first, const long last, __local real *room)
{
    const Net net = NET;
    const long particle = get_group_id(0) / parts, items = get_local_size(0);
    const long start = first + get_group_id(0) % parts * items * ${batch} + get_local_id(0);
    __global const real *w = POSITION(particle);
    real one[${width}], other[${width}], sums[SUMS_LENGTH] = {0};
    for (long position = start; position < MIN(last, start + items * ${batch}); position += items) {
        const long row = row_at(&net, position);
        add_sample(&net, sums, propagate(&net, row, w, one, other), 1, particle, position, row, sample_weight(&net, row));
    }
${fitness.tally_group("room", "get_group_id(0)")}
}
