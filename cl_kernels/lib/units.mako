## Backprop one unit and one sample at a time, for the kernels that are not written in vectors.
##
## Activations and deltas are [unit][stride] with the samples of a chunk side by side, in the
## address space `space`; the pointers given to these functions are already at one sample.
## The parameters are read from `space` too.
<%namespace name="group" file="group.mako"/>

<%def name="declare(space)">
INLINE real dot_strided(${space} const real *a, const long a_stride,
                        ${space} const real *b, const long b_stride, const long count)
{
    real sum = 0;
    for (long k = 0; k < count; k++)
        sum = a[k * a_stride] * b[k * b_stride] + sum;
    return sum;
}

// What layer `l` passes on for a weighted sum: the last layer's goes to the loss as it is.
INLINE real pass_on(const Net *net, const int l, const long j, const long position, const real z)
{
    return l + 1 < net->depth ? activate(net, l, j, (uint)position, z) : z;
}

INLINE void forward_unit(const Net *net, ${space} const real *parameters, ${space} real *acts,
                         const long stride, const int l, const long j, const long position)
{
    const Layer layer = net->layers[l];
    const real z = parameters[layer.biases + j] + dot_strided(
        parameters + layer.weights + j * layer.stride, 1, acts + layer.inputs * stride, stride, layer.fan_in);
    acts[(layer.outputs + j) * stride] = pass_on(net, l, j, position, z);
}

// The delta of input `k` of layer `l`, from the deltas of that layer's outputs.
INLINE void backward_unit(const Net *net, ${space} const real *parameters, ${space} const real *acts,
                          ${space} real *deltas, const long stride, const int l, const long k,
                          const long position)
{
    const Layer layer = net->layers[l];
    const long place = (layer.inputs + k) * stride;
    deltas[place] = slope(net, l - 1, k, (uint)position, acts[place]) * dot_strided(
        parameters + layer.weights + k, layer.stride, deltas + layer.outputs * stride, stride, layer.fan_out);
}

// Sets a sample's last deltas and returns its loss. Both pointers are at the first output.
INLINE real judge_sample(const Net *net, ${space} const real *z, ${space} real *delta,
                         const long stride, const long position)
{
    const long row = row_at(net, position), count = net->layers[net->depth - 1].fan_out;
    for (long j = 0; j < count; j++)
        delta[j * stride] = target(net, row, j, count);
    return judge_all(z, delta, stride, count, sample_weight(net, row));
}

// Where the weight from input `k` to output `j` lies; input `fan_in` is the bias.
INLINE long place_of(const Layer layer, const long j, const long k)
{
    return k < layer.fan_in ? layer.weights + j * layer.stride + k : layer.biases + j;
}

// Moves one parameter by its summed gradient and returns its penalty.
INLINE real descend_at(const Net *net, const Step step, const long place, const real sum)
{
    return descend(net->state + place, net->size, net->settings, step, sum, place < net->layers[0].biases);
}
</%def>

## Adds the sum of `value` over a group of GROUP items, a power of two, to the group's tally.
## Every item must get here.
<%def name="tally_group(value)">\
    __local real partial[GROUP];
${group.sum("partial", value)}
    if (get_local_id(0) == 0)
        tally(tallies, get_group_id(0), partial[0]);
</%def>

## The kernel that ends a batch whose gradient was gathered in `parts`: a work-item per parameter.
<%def name="apply_kernel(arguments)">
__kernel void apply(${arguments}, __global real *gradients, const int parts, const long step)
{
    const Net net = NET;
    const Step now = net.steps[step];
    const long place = get_global_id(0);
    const real penalty = place < size ? descend_parts(&net, now, gradients, parts, place) : 0;
${tally_group("penalty * now.share")}
}
</%def>
