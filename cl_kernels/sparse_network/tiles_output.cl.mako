## A network's outputs, a row for each sample, from its last sums in dense tiles (sparse_network/layers.mako).
## A work-item takes samples one at a time. Parameters: dtype, family, head, tile.
<%namespace name="layers" file="/sparse_network/layers.mako"/>
<%namespace name="sparse" file="/sparse/matrix.mako"/>
<%namespace name="activations" file="/network/activations.mako"/>
<%namespace name="losses" file="/network/losses.mako"/>
${layers.declare(dtype, 1, tile)}
${sparse.declare(family, basics=False)}
${activations.declare(dtype, 1)}
${losses.declare(head, "__global", dtype, 1)}

__kernel void to_outputs(__global const real *restrict tiles, const long stride, const long slots,
                         const long width, __global real *restrict outputs)
{
    EACH(slot, slots) {
        __global const real *z = tiles + SLOT(slot);
        const Softmax softmax = softmax_of(z, TILE, width);
        for (long j = 0; j < width; j++)
            outputs[slot * width + j] = prediction(z[j * TILE], softmax);
    }
}
