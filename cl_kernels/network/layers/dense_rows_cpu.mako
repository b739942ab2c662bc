## A dense layer for rows_cpu.mako. Each direction is one pass along the rows of its weights.
##
## A row of weights need not be padded for the forward pass: what lies past its end meets inputs of 0.
<%namespace name="products" file="/lib/dots.mako"/>

<%def name="dot_products(lines, samples)">\
% for r in range(lines):
                __global const real *w${r} = weights + MIN(j + r + ${r}, layer.fan_out - 1) * layer.weights_stride;
                vec ${", ".join(f"c{r}_{t} = (vec)(0)" for t in range(samples))};
% endfor
% for t in range(samples):
                __global const real *x${t} = ACTS(MIN(s + ${t}, rows->count - 1), layer.inputs);
% endfor
                #pragma unroll 1
                for (long k = 0; k < (j + r < to ? layer.fan_in : 0); k += LANES) {
                    const vec ${", ".join(f"a{t} = LOAD(x{t} + k)" for t in range(samples))};
% for r in range(lines):
                    const vec v${r} = LOAD(w${r} + k);
% for t in range(samples):
                    c${r}_${t} += v${r} * a${t};
% endfor
% endfor
                }
% for t in range(samples):
                sums[s + ${t}][r / ${lines}] = ${products.folded([f"c{r}_{t}" for r in range(lines)])};
% endfor
</%def>

<%def name="forward(lanes)">
## One sample has many weights in flight, and several share each load.
% for name, lines, samples in (("one", min(8, lanes), 1), ("several", min(4, lanes), 4 if lanes > 8 else 2)):
OUTLINE void dense_forward_${name}(const Net *net, const Rows *rows, const int l)
{
    const Layer layer = net->layers[l];
    __global const real *weights = net->state + layer.weights;
    const int count = ${"rows->count" if samples > 1 else 1};
    for (long j = FIRST_UNIT(layer.fan_out), to = LAST_UNIT(layer.fan_out); j < to; j += LANES) {
        vec sums[${"MOST_ROWS" if samples > 1 else 1}][${lanes // lines}];
        #pragma unroll 1
        for (int r = 0; r < LANES; r += ${lines})
            #pragma unroll 1
            for (int s = 0; s < count; s += ${samples}) {
${dot_products(lines, samples)}
            }
        #pragma unroll 1
        for (int s = 0; s < count; s++)
            set_outputs(net, rows, layer, s, j, LOAD(net->state + layer.biases + j)
                        + ${products.folded([f"sums[s][{i}]" for i in range(lanes // lines)])});
    }
}
% endfor

INLINE void dense_row_forward(const Net *net, const Rows *rows, const int l)
{
    if (rows->count == 1)
        dense_forward_one(net, rows, l);
    else
        dense_forward_several(net, rows, l);
}
</%def>

<%def name="backward(lanes)">
<% lines = range(min(4, lanes)) %>
// Moves this part's weights, and adds what they had carried to its `backs`. Returns their penalty.
// A `plain` step is the gradient times the rate and no more, so it leaves the optimiser's state alone.
INLINE vec dense_step(const Net *net, const Rows *rows, const Layer layer, const Step step,
                      const int count, const int plain)
{
    const Settings settings = net->settings;
    const long apart = net->size / LANES, stride = layer.weights_stride / LANES, units = rows->units / LANES;
    __global const vec *restrict inputs = (__global vec *)ACTS(0, layer.inputs);
    __global vec *restrict backs = (__global vec *)BACKS(rows->part, 0, layer.inputs);
    const real rate = step.rate * step.scale;
    vec penalty = (vec)(0);
    for (long j = FIRST_UNIT(layer.fan_out), to = LAST_UNIT(layer.fan_out); j < to; j += ${len(lines)}) {
        __global vec *restrict w = (__global vec *)(net->state + layer.weights) + j * stride;
        real d[MOST_ROWS][${len(lines)}];
        for (int s = 0; s < count; s++)
            for (int r = 0; r < ${len(lines)}; r++)
                d[s][r] = *DELTAS(s, layer.outputs + j + r);
        #pragma unroll 1
        for (long k = 0; k < CEIL_DIV(layer.fan_in, LANES); k++) {
            const vec ${", ".join(f"w{r} = w[{r} * stride + k]" for r in lines)};
            vec ${", ".join(f"g{r} = (vec)(-R(0.0))" for r in lines)};
            #pragma unroll 1
            for (int s = 0; s < count; s++) {
                const vec a = inputs[s * units + k];
% for r in lines:
                g${r} += d[s][${r}] * a;
% endfor
                backs[s * units + k] += ${" + ".join(f"d[s][{r}] * w{r}" for r in lines)};
            }
% for r in lines:
            if (plain)
                w[${r} * stride + k] = w${r} - rate * g${r};
            else
                penalty += update(w + ${r} * stride + k, apart, settings, step, g${r}, 1);
% endfor
        }
    }
    return penalty;
}

OUTLINE real dense_row_backward(const Net *net, const Rows *rows, const int l, const Step step, const int plain)
{
    const Layer layer = net->layers[l];
    for (long j = FIRST_UNIT(layer.fan_out), to = LAST_UNIT(layer.fan_out); j < to; j += LANES) {
        vec sum = (vec)(0);
        #pragma unroll 1
        for (int s = 0; s < rows->count; s++)
            sum += LOAD(DELTAS(s, layer.outputs + j));
        update_at(net, step, layer.biases + j, sum);
    }
% if spec.optimizer == "sgd" and not spec.keeps_zeros:
    if (plain) {
        if (rows->count == 1)
            dense_step(net, rows, layer, step, 1, 1);
        else
            dense_step(net, rows, layer, step, rows->count, 1);
        return 0;
    }
% endif
    return sum_lanes(rows->count == 1 ? dense_step(net, rows, layer, step, 1, 0)
                                      : dense_step(net, rows, layer, step, rows->count, 0));
}
</%def>
