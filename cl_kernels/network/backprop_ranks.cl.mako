## The end of a batch that several ranks share. `collect` sums a rank's own gradients into the first,
## the host adds up those of all ranks, and `update_all` takes the optimiser's step.
##
## A work-group owns a run of the parameters, and its items take it a vec at a time; on a CPU it has
## one item. Parameters: spec, lanes.
<%namespace name="network" file="/network/layout.mako"/>
${network.declare(spec, lanes)}
#define EDGE(group) (size / LANES * (group) / get_num_groups(0))
#define EACH_VEC(v) ${"\\"}
    for (long v = EDGE(get_group_id(0)) + get_local_id(0), end = EDGE(get_group_id(0) + 1); v < end; ${"\\"}
         v += get_local_size(0))

__kernel void collect(__global real *gradients, const long size, const int parts)
{
    __global vec *first = (__global vec *)gradients;
    EACH_VEC(v)
        for (int part = 1; part < parts; part++) {
            first[v] += first[part * (size / LANES) + v];
            first[part * (size / LANES) + v] = (vec)(0);
        }
}

// Every rank moves the same weights, so only one of them `counts` their penalty in the loss.
__kernel void update_all(${network.arguments()}, __global real *gradients, const int counts)
{
    const Net net = NET;
    const Step step = net.steps[0];
    vec penalty = (vec)(0);
    EACH_VEC(v)
        penalty += update_by_parts(&net, step, gradients, 1, v * LANES);
    if (counts)
        tally(tallies, get_global_id(0), ${"sum_lanes" if lanes > 1 else ""}(penalty) * step.share);
}
