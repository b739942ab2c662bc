## What the GPU kernels with a launch for each stage share.
##
## `acts` and `deltas` are [unit][capacity] with a chunk's `count` samples side by side; the first layer
## reads the caller's rows through `order`.
<%namespace name="network" file="/network/layout.mako"/>
<%namespace name="units" file="/network/units.mako"/>

<%def name="chunk()">\
${network.arguments()},
    __global real *acts, __global real *deltas, const long capacity, const long first, const long count\
</%def>

<%def name="declare(spec)">
${network.declare(spec)}
${units.declare_loss("__global")}

// The scratch leaves out the network's inputs, unless the first layer gathers them.
#define LEFT_OUT (${network.kind_that(spec, "reads_by_sample", "net.layers[0]")} ? 0 : net.layers[0].outputs)
#define AT(unit, sample) (((unit) - LEFT_OUT) * capacity + (sample))
#define INPUT(k, sample) (l ? acts[AT(layer.inputs + k, sample)] : feature(&net, row_at(&net, first + sample), k))
</%def>

## For the sample `s`: adds to `loss` and sets its deltas if there are targets, and gives its outputs if
## they are wanted.
<%def name="head_of_sample()">\
        const long width = net.layers[depth - 1].fan_out, at = AT(net.layers[depth - 1].outputs, s);
        if (y)
            loss += sample_loss(&net, acts + at, deltas + at, capacity, first + s);
        if (outputs) {
            const Softmax softmax = softmax_of(acts + at, capacity, width);
            for (long j = 0; j < width; j++)
                outputs[(first + s) * width + j] = prediction(acts[at + j * capacity], softmax);
        }\
</%def>

<%def name="head_kernel()">
// A work-item for each sample.
__kernel void head(${chunk()}, __global real *outputs, const long step)
{
${network.take_model("acts", "deltas", "outputs")}
    const long s = get_global_id(0);
    real loss = 0;
    if (s < count) {
${head_of_sample()}
    }
${units.tally_group("loss * net.steps[step].share")}
}
</%def>
