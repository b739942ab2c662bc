## The squared error of logistic networks, where a work-item takes one particle through `batch` samples.
## Item (i, p) writes its sum to errors[p][i]. A position has each layer's weights by row, then its biases.
## Parameters: batch, and the `sizes` of the layers, whose loops the compiler can then unroll.
<%namespace name="types" file="/lib/types.mako"/>
<% weights = sum((a + 1) * b for a, b in zip(sizes, sizes[1:])) %>
${types.declare("float32")}

__kernel void evaluate(__global const real *positions, __global const real *x, __global const real *y,
                       const int samples, __global real *errors)
{
    const int first = get_global_id(0) * ${batch}, particle = get_global_id(1);
    real error = 0;
    for (int sample = first; sample < MIN(first + ${batch}, samples); sample++) {
        __global const real *w = positions + particle * ${weights}, *units0 = x + sample * ${sizes[0]};
% for layer, (fan_in, fan_out) in enumerate(zip(sizes, sizes[1:])):
        real units${layer + 1}[${fan_out}];
        for (int j = 0; j < ${fan_out}; j++) {
            real z = w[${fan_in * fan_out} + j];
            for (int k = 0; k < ${fan_in}; k++)
                z += units${layer}[k] * w[k * ${fan_out} + j];
            units${layer + 1}[j] = 1 / (1 + exp(-z));
        }
        w += ${(fan_in + 1) * fan_out};
% endfor
        const real difference = units${len(sizes) - 1}[0] - y[sample];
        error += difference * difference;
    }
    errors[particle * get_global_size(0) + get_global_id(0)] = error;
}
