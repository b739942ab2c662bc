## Fitness by batched products (lib/tile_gpu.mako): one launch takes a chunk of samples through one
## layer for a block of particles, with bias and activation fused in. A work-group owns a tile.
##
## `in` and `out` are [particle of the block][width][capacity], samples side by side.
## Parameters: spec, tile.
<%namespace name="fitness" file="/swarm/fitness.mako"/>
<%namespace name="tiles" file="/lib/tile_gpu.mako"/>
<%def name="chunk()">\
${fitness.arguments()},
    const long width, const long capacity, const long first_particle, const long first, const long count\
</%def>
${fitness.declare(spec)}
${tiles.declare(tile, dtype)}

__kernel SLICEABLE TILED void forward(${chunk()}, __global const real *in, __global real *out, const int l)
{
    const Net net = NET;
    const Layer layer = net.layers[l];
    const uint across = CEIL_DIV(count, TILE), each = across * CEIL_DIV(layer.fan_out, TILE);
    const uint p = GROUP_NUMBER / each, block = GROUP_NUMBER % each;
    const long mine = p * width * capacity;
    __global const real *w = POSITION(first_particle + p);
${tiles.lines("block / across * TILE", "block % across * TILE", "layer.fan_out", "count", "0", "l == 0")}
    __global const real *weights = w + layer.weights + a_index;
    const long row = l ? 0 : row_at(&net, first + b_index);
    __global const real *inputs = l ? in + mine + b_index : ${"x" if spec.sparse else "x + row * layer.fan_in"};
    const int apart = l ? capacity : 1;
<%tiles:product tile="${tile}" length="layer.fan_in" a="weights[k * layer.fan_out]"
    b="${'(l ? inputs[k * apart] : feature(&net, row, k))' if spec.sparse else 'inputs[k * apart]'}">
                const real z = sum + w[layer.biases + i];
                out[mine + i * capacity + j] = l + 1 < depth ? activate(z) : z;
</%tiles:product>
}

// A work-item for each sample, in `parts` groups for each particle.
__kernel void score(${chunk()}, __global const real *in, __local real *room)
{
    const Net net = NET;
    const long p = get_group_id(0) / parts, s = get_group_id(0) % parts * TILE_GROUP + get_local_id(0);
    real sums[SUMS_LENGTH] = {0};
    if (s < count)
        add_sample(&net, sums, in + p * width * capacity + s, capacity, first_particle + p, first + s,
                   row_at(&net, first + s), sample_weight(&net, row_at(&net, first + s)));
${fitness.tally_group("room", "first_particle * parts + get_group_id(0)")}
}
