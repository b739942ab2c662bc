## A whole epoch of a small network in one work-group. The parameters and a chunk's activations and
## deltas stay in local memory, and barriers take the place of launches.
##
## A work-item owns (unit, sample) pairs on the way forwards and back, then parameters.
## `acts` and `deltas` are [unit][capacity + 1]: the odd stride keeps a column off one bank.
## Parameters: spec, group.
<%namespace name="network" file="/network/layout.mako"/>
<%namespace name="units" file="/network/units.mako"/>
${network.declare(spec, space="__local")}
${units.declare(spec, "__local")}
#define GROUP ${group}
#define SAMPLE(s) ((Sample){parameters, acts + (s), deltas + (s), stride, start + (s)})

__kernel void epoch(${network.arguments()}, __global real *gradients,
                    __local real *parameters, __local real *acts, __local real *deltas,
                    const int capacity, const long first, const long last,
                    const long batch, const long total)
{
${network.take_model("gradients")}
    const int item = get_local_id(0), stride = capacity + 1, features = net.layers[0].fan_in;
    const int outputs = net.layers[depth - 1].outputs * stride;
    for (int place = item; place < size; place += GROUP)
        parameters[place] = state[place];

    for (long start = first; start < last;) {
        const long step = start / batch, end = MIN((step + 1) * batch, total);
        const int count = MIN(capacity, MIN(end, last) - start);
        const int ends = start + count == end;
        const Step now = net.steps[step];
        real loss = 0;

        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        for (int e = item; e < count * features; e += GROUP)
            acts[e % features * stride + e / features] =
                feature(&net, row_at(&net, start + e / features), e % features);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int l = 0; l < depth; l++) {
            for (int e = item; e < count * (int)net.layers[l].fan_out; e += GROUP)
                forward_unit(&net, SAMPLE(e % count), net.layers[l], e / count);
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        for (int s = item; s < count; s += GROUP)
            loss += sample_loss(&net, acts + outputs + s, deltas + outputs + s, stride, start + s);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int l = depth - 1; l > 0; l--) {
            for (int e = item; e < count * (int)net.layers[l].fan_in; e += GROUP)
                backward_unit(&net, SAMPLE(e % count), net.layers[l], e / count);
            barrier(CLK_LOCAL_MEM_FENCE);
        }

        for (int l = 0; l < depth; l++) {
            const Layer layer = net.layers[l];
            const int width = PARAMETERS_OF_UNIT(layer);
            for (int e = item; e < width * (int)layer.fan_out; e += GROUP) {
                const int j = e / width, k = e % width, place = PLACE_OF(layer, j, k);
                real sum = gradients ? gradients[place] : 0;
                for (int s = 0; s < count; s++)
                    sum += unit_gradient(&net, SAMPLE(s), layer, j, k);
                if (ends) {
                    loss += update_at(&net, now, place, sum);
                    parameters[place] = state[place];
                }
                if (gradients)
                    gradients[place] = ends ? 0 : sum;
            }
        }
        tally(tallies, item, loss * now.share);
        start += count;
    }
}
