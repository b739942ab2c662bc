## Krpan and Jakobović's local-memory fitness: a work-group keeps one particle's weights in local
## memory, and each of its G items takes samples through them, with two layers of activations there too.
##
## `w` has the position's `size` reals; `acts` is 2 × [width][G], so a layer's reads hit every bank.
## A particle has `parts` groups, where one each would leave the device idle. Parameters: spec.
<%namespace name="fitness" file="/swarm/fitness.mako"/>
${fitness.declare(spec, space="__local")}

__kernel SLICEABLE void evaluate(${fitness.arguments()}, const long first, const long last,
                       __local real *w, const int size, __local real *acts, const int width)
{
    const Net net = NET;
    const int item = get_local_id(0), items = get_local_size(0);
    for (int i = item; i < size; i += items)
        w[i] = POSITION(GROUP_NUMBER / parts)[i];
    barrier(CLK_LOCAL_MEM_FENCE);

    real sums[SUMS_LENGTH] = {0};
    for (long position = first + GROUP_NUMBER % parts * items + item; position < last;
         position += parts * items) {
        const long row = row_at(&net, position);
        __local real *in = acts + item, *out = in + width * items;
${fitness.propagate("__local", "items")}
        add_sample(&net, sums, in, items, GROUP_NUMBER / parts, position, row);
    }
    ## Each item overwrites only its own first activation.
${fitness.tally_group("acts", "GROUP_NUMBER")}
}
