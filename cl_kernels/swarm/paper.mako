## The paper's way through the network for one sample, which its two fitness kernels share.
##
## The paper compiles for each network. Given its `sizes`, Mako writes out every layer, and a CPU's driver
## then puts the work-items across its lanes. A larger network keeps loops, whose innermost one is over a
## block of neighbouring units, so that the driver can put those across its lanes instead.

## The position `w` is in the address space `weights`. The activations are in `space`, their units `apart`.
<%def name="declare(weights, space, apart)">
% if inlined:
// This form shows a driver that it is the same for all items of a group, and so are the weights.
#undef GROUP_NUMBER
#define GROUP_NUMBER ((uint)(get_global_offset(0) / get_local_size(0) + get_group_id(0)))
% endif
// A CPU's driver makes a loop over the items of what lies between two barriers. These keep the layers apart
// from the scattered reads of inputs and targets, which would hold them to narrower vectors or none.
#define IN_STEP ${"barrier(CLK_LOCAL_MEM_FENCE)" if inlined else ""}
<% blocks = (16, 8, 4, 1) if inlined else (4, 1) %>\
% for block in () if sizes else blocks:
// The last block of units moves back to end with the layer.
INLINE void layer_in_${block}s(const Layer layer, const int hidden, ${weights} const real *restrict w,
                               ${space} const real *restrict in, ${space} real *restrict out)
{
    #pragma unroll 1
    for (int first = 0; first < layer.fan_out; first += ${block}) {
        const int j = MIN(first, layer.fan_out - ${block});
        ${weights} const real *row = w + layer.weights + j;
        real z[${block}];
        #pragma unroll
        for (int i = 0; i < ${block}; i++)
            z[i] = w[layer.biases + j + i];
        #pragma unroll 1
        for (long k = 0; k < layer.fan_in; k++, row += layer.fan_out)
            #pragma unroll
            for (int i = 0; i < ${block}; i++)
                z[i] = in[k * ${apart}] * row[i] + z[i];
        ${space} real *to = out + j * ${apart};
        #pragma unroll
        for (int i = 0; i < ${block}; i++)
            to[i * ${apart}] = hidden ? activate(z[i]) : z[i];
    }
}
% endfor

// Returns whichever of `one` and `other` is left with the last layer's sums.
INLINE ${space} real *propagate(const Net *net, const long row, ${weights} const real *restrict w,
                                ${space} real *one, ${space} real *other)
{
% if sizes:
% for k in range(sizes[0]):
    one[${k} * ${apart}] = net->x[row * ${sizes[0]} + ${k}];
% endfor
<% start, arrays = 0, ("one", "other") %>\
    IN_STEP;
% for fan_in, fan_out in zip(sizes, sizes[1:]):
% for j in range(fan_out):
    ${arrays[1]}[${j} * ${apart}] = ${"" if loop.parent.index == len(sizes) - 2 else "activate"}(w[${start + fan_in * fan_out + j}]\
${"".join(f" + {arrays[0]}[{k} * {apart}] * w[{start + k * fan_out + j}]" for k in range(fan_in))});
% endfor
<% start, arrays = start + (fan_in + 1) * fan_out, arrays[::-1] %>\
% endfor
    IN_STEP;
    return ${arrays[0]};
% else:
    for (long k = 0; k < net->layers[0].fan_in; k++)
        one[k * ${apart}] = feature(net, row, k);
    for (int l = 0; l < net->depth; l++) {
        const Layer layer = net->layers[l];
% for block in blocks:
        ${"else if" if loop.index else "if"} (layer.fan_out >= ${block})
            layer_in_${block}s(layer, l + 1 < net->depth, w, one, other);
% endfor
        ${space} real *const swap = one;
        one = other;
        other = swap;
    }
    return one;
% endif
}
</%def>
