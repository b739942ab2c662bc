## A network's last dense layers, from `first_narrow` on, its head and their way back, in one launch. That is for
## layers so narrow that a launch for each would cost more than their arithmetic.
##
## A work-group of NARROW_GROUP items owns four samples, and reads every weight once each way. A layer's
## inputs or deltas lie in `values`, the four samples side by side. If the layer before them was cut, the kernel
## first adds up its `pieces`. No layer is wider than WIDEST.
<%namespace name="network" file="/network/layout.mako"/>
<%namespace name="stages" file="/network/stages_gpu.mako"/>
<%namespace name="group" file="/lib/group.mako"/>

## Sums over `inner` values of k for each of the `outputs`, then runs the body with `i`, `s` and `sum` set.
## `source` is in k and s. The weights of output i begin at `line`, and lie `apart`.
<%def name="product(outputs, inner, source, line, apart)">\
        const int outputs_here = ${outputs}, inner = ${inner}, apart = ${apart};
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        for (int e = item; e < 4 * inner; e += NARROW_GROUP) {
            const long k = e / 4, s = left + e % 4;
            ((__local real *)values)[e] = s < count ? ${source} : 0;
        }
        // So many items share an output. They are neighbours if its weights are.
        int sharing = MIN(${8 if apart == "1" else 1}, NARROW_GROUP);
        while (sharing < 32 && 2 * sharing * outputs_here <= NARROW_GROUP)
            sharing *= 2;
        const int abreast = NARROW_GROUP / sharing;
        const int own = ${"item / sharing" if apart == "1" else "item % abreast"};
        const int share = ${"item % sharing" if apart == "1" else "item / abreast"};
        for (int done = 0; done < outputs_here; done += abreast) {
            barrier(CLK_LOCAL_MEM_FENCE);
            const int i = MIN(done + own, outputs_here - 1);
            __global const real *weights = state + layer.weights + ${line};
            Four sums = (Four)(0);
            #pragma unroll 4
            for (int k = share; k < inner; k += sharing)
                sums += weights[k * apart] * values[k];
            room[share * abreast + own] = sums;
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int e = item; e < 4 * abreast; e += NARROW_GROUP) {
                const long i = done + e / 4, s = left + e % 4;
                real sum = 0;
                for (int other = 0; other < sharing; other++)
                    sum += ((__local real *)room)[4 * other * abreast + e];
                if (i < outputs_here && s < count)
${caller.body()}
            }
        }
</%def>

<%def name="kernel(chunk)">
__kernel void dense_narrow(${chunk}, __global real *outputs, const long step,
                           const int first_narrow, __global const real *pieces, const int cuts)
{
${network.take_model("acts", "deltas", "outputs", "pieces")}
    const int item = get_local_id(0);
    const long left = 4 * get_group_id(0);
    __local Four values[WIDEST], room[NARROW_GROUP];
    for (int e = item; cuts > 1 && e < 4 * net.layers[first_narrow].fan_in; e += NARROW_GROUP) {
        const Layer layer = net.layers[first_narrow - 1];
        const long i = e / 4, s = left + e % 4;
        if (s < count)
            SET_OUTPUT(layer, i, s, sum_of_pieces(pieces, cuts, layer.fan_out, capacity, i, s));
    }
    for (int l = first_narrow; l < depth; l++) {
        const Layer layer = net.layers[l];
<%self:product outputs="layer.fan_out" inner="layer.fan_in" source="INPUT(k, s)" line="i * layer.weights_stride" apart="1">\
                    SET_OUTPUT(layer, i, s, sum);\
</%self:product>
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    real loss = 0;
    for (long s = left + item; s < MIN(left + 4, count); s += NARROW_GROUP) {
${stages.head_of_sample()}
    }
${group.sum("((__local real *)room)", "loss * net.steps[step].share")}
    if (item == 0)
        tally(tallies, get_group_id(0), room[0].s0);
    for (int l = learning ? depth - 1 : 0; l >= MAX(first_narrow, 1); l--) {
        const Layer layer = net.layers[l], below = net.layers[l - 1];
<%self:product outputs="layer.fan_in" inner="layer.fan_out" source="*OF_UNIT(deltas, layer, k, s)" line="i" apart="layer.weights_stride">\
                    SET_DELTA(below, i, s, sum);\
</%self:product>
    }
}
</%def>
