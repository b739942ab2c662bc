## Swarm fitness in private memory, where a work-item takes one particle through `batch` samples in turn.
## Each particle has `parts` work-groups, which cover the samples `first`..`last` of this launch.
## Parameters: those of swarm/fitness.mako; batch; and width, that of the widest layer.
<%namespace name="fitness" file="/swarm/fitness.mako"/>
${fitness.declare(spec, space="__private")}

__kernel void evaluate(${fitness.arguments()}, const long first, const long last, __local real *room)
{
    const Net net = NET;
    const long particle = get_group_id(0) / parts, items = get_local_size(0);
    const long start = first + get_group_id(0) % parts * items * ${batch} + get_local_id(0);
    __global const real *w = POSITION(particle);
    real one[${width}], other[${width}], sums[SUMS_LENGTH] = {0};
    for (long position = start; position < MIN(last, start + items * ${batch}); position += items) {
        const long row = row_at(&net, position);
        __private real *in = one, *out = other;
${fitness.propagate("__private", 1)}
        add_sample(&net, sums, in, 1, particle, position, row);
    }
${fitness.tally_group("room", "get_group_id(0)")}
}
