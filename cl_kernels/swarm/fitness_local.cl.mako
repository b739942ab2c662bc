## Krpan and Jakobović's local-memory fitness: a work-group keeps one particle's weights in local
## memory, and each of its G items takes samples through them, with two layers of activations there too.
##
## `w` has the position's `size` reals; `acts` is 2 × [width][G], so a layer's reads hit every bank. Where a
## CPU loops over the units it is [G][2][width]. A particle has `parts` groups, where one each would leave the
## device idle. Parameters: spec, group; paper.mako's sizes and inlined.
<%namespace name="fitness" file="/swarm/fitness.mako"/>
<%namespace name="paper" file="/swarm/paper.mako"/>
<% apart = 1 if inlined and not sizes else group %>\
${fitness.declare(spec, space="__local", inlined=inlined, sizes=sizes)}
${paper.declare("__local", "__local", apart)}
#define GROUP ${group}

__kernel SLICEABLE void evaluate(${fitness.arguments()}, const long first, const long last,
                       __local real *restrict w, const int size, __local real *restrict acts, const int width)
{
    const Net net = NET;
    for (int i = get_local_id(0); i < size; i += GROUP)
        w[i] = POSITION(GROUP_NUMBER / parts)[i];

    real sums[SUMS_LENGTH] = {0};
    for (long start = first + GROUP_NUMBER % parts * GROUP; start < last; start += parts * GROUP) {
        // Only the first is needed. With the others, a CPU's driver makes the items the innermost loop.
        barrier(CLK_LOCAL_MEM_FENCE);
        const long item = get_local_id(0), position = MIN(start + item, last - 1), row = row_at(&net, position);
        __local real *one = acts + item${" * 2 * width" if apart == 1 else ""};
        add_sample(&net, sums, propagate(&net, row, w, one, one + ${max(sizes) if sizes else "width"} * ${apart}), ${apart},
                   GROUP_NUMBER / parts, position, row, start + item < last ? sample_weight(&net, row) : 0);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
${fitness.tally_group("acts", "GROUP_NUMBER")}
}
