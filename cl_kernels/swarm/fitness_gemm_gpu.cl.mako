## Fitness by batched products (lib/tile_gpu.mako): one launch takes a chunk of samples through one
## layer for a block of particles, with bias and activation fused in. A work-group owns a tile.
##
## `in` and `out` are [particle of the block][width][capacity], samples side by side.
## Parameters: spec, tile.
<%namespace name="fitness" file="/swarm/fitness.mako"/>
<%namespace name="group" file="/lib/group.mako"/>
<%namespace name="tiles" file="/lib/tile_gpu.mako"/>
<%def name="chunk()">\
${fitness.arguments()},
    const long width, const long capacity, const long first_particle, const long first, const long count\
</%def>
${fitness.declare(spec)}
${tiles.declare(tile)}

__kernel void forward(${chunk()}, __global const real *in, __global real *out, const int l)
{
    const Net net = NET;
    const Layer layer = net.layers[l];
    const long across = CEIL_DIV(count, TILE), each = across * CEIL_DIV(layer.fan_out, TILE);
    const long p = get_group_id(0) / each, tile = get_group_id(0) % each, mine = p * width * capacity;
    const long top = tile / across * TILE, left = tile % across * TILE;
    __global const real *w = POSITION(first_particle + p);
<%tiles:product top="top" left="left" m="layer.fan_out" n="count" first="0" last="layer.fan_in"
    a="w[layer.weights + k * layer.fan_out + i]" a_along_k="0"
    b="(l ? in[mine + k * capacity + j] : feature(&net, row_at(&net, first + j), k))" b_along_k="l == 0">
                const real z = sum + w[layer.biases + i];
                out[mine + i * capacity + j] = l + 1 < depth ? activate(z) : z;
</%tiles:product>
}

// A work-item for each sample, in `parts` groups for each particle.
__kernel void score(${chunk()}, __global const real *in, __local real *room)
{
    const Net net = NET;
    const long p = get_group_id(0) / parts, s = get_group_id(0) % parts * GROUP + get_local_id(0);
    real loss = 0;
    if (s < count)
        loss = sample_loss(&net, in + p * width * capacity + s, capacity, row_at(&net, first + s));
${group.sum("room", "loss")}
    if (get_local_id(0) == 0)
        tally(tallies, first_particle * parts + get_group_id(0), room[0]);
}
