## Fitness of narrow networks for GPUs. A work-group keeps one particle's weights in local memory, and
## each item takes `samples` at a time through them with every activation in a register. So one
## broadcast load of four weights feeds 4 · `samples` multiply-adds.
##
## Registers need constant indices: the loops over units are written out to `width`, and every item
## leaves them at the same place. `w` has each layer's rows of weights and then its biases, padded with
## zeros to fours. A particle has `parts` groups.
##
## If it `streams`, a hidden layer between two narrow ones may be wider than that. Its units are worked out
## four at a time, and added straight into the next layer's sums.
## Parameters: spec, width, samples, streams, and `w`'s `fours`.
<%namespace name="fitness" file="/swarm/fitness.mako"/>
${fitness.declare(spec, space="__private")}
typedef ${"double" if spec.dtype == "float64" else "float"}4 four;
#define WIDTH ${width}
#define SAMPLES ${samples}
#define UNROLLED(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)

## Declares `z`, the weighted sums of the four units from 4 · `j` on, for each sample.
<%def name="four_units(j)">\
                    four z[SAMPLES];
                    UNROLLED(s, SAMPLES)
                        z[s] = weights[fan_in * across + ${j}];
                    do {
% for k in range(width):
                        const four w${k} = weights[${k} * across + ${j}];
                        ${" ".join(f"z[{s}] += in[{k}][{s}] * w{k};" for s in range(samples))}
                        if (fan_in == ${k + 1})
                            break;
% endfor
                    } while (0);
</%def>

__kernel SLICEABLE void evaluate(${fitness.arguments()}, const long first, const long last, __local real *room)
{
    const Net net = NET;
    const int item = get_local_id(0), items = get_local_size(0);
    __local four w[${fours}];
    for (int l = 0, start = 0; l < depth; l++) {
        __global const real *from = POSITION(GROUP_NUMBER / parts) + net.layers[l].weights;
        const int fan_out = net.layers[l].fan_out, padded = CEIL_DIV(fan_out, 4) * 4;
        const int size = (net.layers[l].fan_in + 1) * padded;
        for (int i = item; i < size; i += items)
            ((__local real *)w)[start + i] = i % padded < fan_out ? from[i / padded * fan_out + i % padded] : 0;
        start += size;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    real sums[SUMS_LENGTH] = {0};
    for (long position = first + GROUP_NUMBER % parts * items * SAMPLES + item; position < last;
         position += parts * items * SAMPLES) {
        long rows[SAMPLES];
        real in[WIDTH][SAMPLES];
        four out[WIDTH / 4][SAMPLES];
        int fan_in = net.layers[0].fan_in;
        UNROLLED(s, SAMPLES) {
            rows[s] = row_at(&net, MIN(position + s * items, last - 1));
            UNROLLED(k, WIDTH)
                in[k][s] = k < fan_in ? feature(&net, rows[s], k) : 0;
        }
        __local const four *weights = w;
        for (int l = 0; l < depth; l++) {
            int fan_out = net.layers[l].fan_out, across = CEIL_DIV(fan_out, 4);
% if streams:
            if (fan_out > WIDTH) {
                __local const four *next = weights + (fan_in + 1) * across;
                const int next_out = net.layers[++l].fan_out, next_across = CEIL_DIV(next_out, 4);
                UNROLLED(j, WIDTH / 4)
                    UNROLLED(s, SAMPLES)
                        out[j][s] = next[fan_out * next_across + MIN(j, next_across - 1)];
                for (int h = 0; h < across; h++) {
${four_units("h")}
                    #pragma unroll 1
                    for (int unit = 4 * h; unit < MIN(4 * h + 4, fan_out); unit++)
                        UNROLLED(s, SAMPLES) {
                            const real a = activate(z[s].s0);
                            z[s] = z[s].s1230;
                            UNROLLED(j, WIDTH / 4)
                                if (j < next_across)
                                    out[j][s] += a * next[unit * next_across + j];
                        }
                }
                weights = next, fan_in = fan_out, fan_out = next_out, across = next_across;
            } else
% endif
            UNROLLED(j, WIDTH / 4)
                if (j < across) {
${four_units("j")}
                    UNROLLED(s, SAMPLES)
                        out[j][s] = z[s];
                }
% for j in range(width):
            if (${j} < fan_out)
                UNROLLED(s, SAMPLES)
                    in[${j}][s] = l + 1 < depth ? activate(out[${j // 4}][s].s${j % 4}) : out[${j // 4}][s].s${j % 4};
% endfor
            weights += (fan_in + 1) * across;
            fan_in = fan_out;
        }
        UNROLLED(s, SAMPLES) {
            real z[WIDTH];  // apart from `in`, since the loss indexes it freely
            UNROLLED(j, WIDTH)
                if (j < fan_in)
                    z[j] = in[j][s];
            if (position + s * items < last)
                add_sample(&net, sums, z, 1, GROUP_NUMBER / parts, position + s * items, rows[s],
                           sample_weight(&net, rows[s]));
        }
    }
${fitness.tally_group("room", "GROUP_NUMBER")}
}
