## Fitness of narrow networks for GPUs. A work-group keeps one particle's weights in local memory, and
## each item takes `samples` at a time through them with every activation in a register. So one
## broadcast load of four weights feeds 4 · `samples` multiply-adds.
##
## Registers need constant indices: the loops over units are written out to `width`, and every item
## leaves them at the same place. `w` has each layer's rows of weights and then its biases, padded with
## zeros to fours. A particle has `parts` groups. Parameters: spec, width, samples, and `w`'s `fours`.
<%namespace name="fitness" file="/swarm/fitness.mako"/>
<%namespace name="group" file="/lib/group.mako"/>
${fitness.declare(spec, space="__private")}
typedef ${"double" if spec.dtype == "float64" else "float"}4 four;
#define WIDTH ${width}
#define SAMPLES ${samples}
#define UNROLLED(i, n) _Pragma("unroll") for (int i = 0; i < (n); i++)

__kernel void evaluate(${fitness.arguments()}, const long first, const long last, __local real *room)
{
    const Net net = NET;
    const int item = get_local_id(0), items = get_local_size(0);
    __local four w[${fours}];
    for (int l = 0, start = 0; l < depth; l++) {
        __global const real *from = POSITION(get_group_id(0) / parts) + net.layers[l].weights;
        const int fan_out = net.layers[l].fan_out, padded = CEIL_DIV(fan_out, 4) * 4;
        const int size = (net.layers[l].fan_in + 1) * padded;
        for (int i = item; i < size; i += items)
            ((__local real *)w)[start + i] = i % padded < fan_out ? from[i / padded * fan_out + i % padded] : 0;
        start += size;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    real loss = 0;
    for (long position = first + get_group_id(0) % parts * items * SAMPLES + item; position < last;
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
            const int fan_out = net.layers[l].fan_out, across = CEIL_DIV(fan_out, 4);
            UNROLLED(j, WIDTH / 4)
                if (j < across) {
                    const four biases = weights[fan_in * across + j];
                    UNROLLED(s, SAMPLES)
                        out[j][s] = biases;
                    do {
% for k in range(width):
                        const four w${k} = weights[${k} * across + j];
                        ${" ".join(f"out[j][{s}] += in[{k}][{s}] * w{k};" for s in range(samples))}
                        if (fan_in == ${k + 1})
                            break;
% endfor
                    } while (0);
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
                loss += sample_loss(&net, z, 1, rows[s]);
        }
    }
${group.sum("room", "loss")}
    if (item == 0)
        tally(tallies, get_group_id(0), room[0]);
}
