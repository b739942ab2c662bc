## Fitness for CPUs: samples lie across the vector lanes and weights are broadcast, in the register
## tile of lib/tile_cpu.mako, with bias and activation fused in.
##
## A work-item is a thread with one of `parts` shares of the samples and a share of the particles.
## It turns a chunk of its samples into [panel][unit][PANEL] once, and takes all its particles through
## that. `vector` has chunks of one panel, which stay in L1, and reads the weights where they lie.
## `gemm` has several panels, and `packs` each strip of weights first: a wide layer's lie far apart.
##
## Parameters: recipe, packs, and the tile's lanes, rows and vectors.
<%namespace name="fitness" file="lib/fitness.mako"/>
<%namespace name="tile" file="lib/tile_cpu.mako"/>
${fitness.declare(recipe, lanes)}
#define ROWS ${rows}
#define VECTORS ${vectors}
#define PANEL (VECTORS * LANES)

// Lanes past the last sample repeat it, with a weight of 0.
OUTLINE void gather(const Net *net, __global real *inputs, __global real *targets,
                    __global real *weights, const long first, const long count)
{
    const long fan_in = net->layers[0].fan_in, fan_out = net->layers[net->depth - 1].fan_out;
    for (long s = 0; s < CEIL_DIV(count, PANEL) * PANEL; s++) {
        const long row = row_at(net, first + MIN(s, count - 1)), panel = s / PANEL, lane = s % PANEL;
        #pragma unroll 1
        for (long k = 0; k < fan_in; k++)
            inputs[(panel * fan_in + k) * PANEL + lane] = feature(net, row, k);
        #pragma unroll 1
        for (long j = 0; j < fan_out; j++)
            targets[(panel * fan_out + j) * PANEL + lane] = target(net, row, j, fan_out);
        weights[s] = s < count ? sample_weight(net, row) : 0;
    }
}

INLINE void forward(const Layer layer, const int hidden, __global const real *w,
                    __global const real *inputs, __global vec *outputs, const long panels,
                    __global real *strip)
{
    for (long j = 0, height; j < layer.fan_out; j += height) {
        // A last tile of one row would wait on its own sums, so the last two are made even.
        const long left = layer.fan_out - j;
        height = left == ROWS + 1 ? ROWS - 1 : MIN(ROWS, left);
        __global const real *a = w + layer.weights + j, *bias = w + layer.biases + j;
% if packs:
        for (long k = 0; k < layer.fan_in; k++) {
            PREFETCH(a + k * layer.fan_out + 64 / sizeof(real));
% for r in range(rows):
            strip[k * ROWS + ${r}] = a[k * layer.fan_out + MIN(${r}, height - 1)];
% endfor
        }
% endif
        for (long p = 0; p < panels; p++) {
            __global const real *b = inputs + p * layer.fan_in * PANEL;
            __global vec *out = outputs + (p * layer.fan_out + j) * VECTORS;
% for count in range(rows, 0, -1):
            ${"if" if count == rows else "else if"} (height == ${count}) {
${tile.declare(count, vectors, lambda r, v: f"(vec)(bias[{r}])")}
${tile.accumulate(count, vectors, lambda r, k: f"strip[{k} * ROWS + {r}]" if packs else f"a[{k} * layer.fan_out + {r}]", "b", "layer.fan_in", unroll=4 if packs else 1)}
                if (hidden) {
% for r in range(count):
% for v in range(vectors):
                    c${r}_${v} = activate(c${r}_${v});
% endfor
% endfor
                }
% for r in range(count):
% for v in range(vectors):
                out[${r * vectors + v}] = c${r}_${v};
% endfor
% endfor
            }
% endfor
        }
    }
}

// `scratch` has `area` reals for each item. `width` is that of the widest layer after the inputs.
// Losses only add up, so a particle is given up once its fitness is sure to pass its `ceilings` entry.
__kernel void evaluate(${fitness.arguments()}, const long first, const long last,
                       __global real *scratch, const long area, const long width, const long capacity,
                       __global const real *ceilings, const real scale)
{
    const Net net = NET;
    const long part = get_group_id(0) % parts, team = get_group_id(0) / parts, teams = get_num_groups(0) / parts;
    const long fan_out = net.layers[depth - 1].fan_out, all_panels = CEIL_DIV(last - first, PANEL);
    __global real *weights = scratch + get_group_id(0) * area, *targets = weights + capacity;
    __global real *inputs = targets + fan_out * capacity, *acts = inputs + net.layers[0].fan_in * capacity;
    __global real *strip = acts + 2 * width * capacity;
    const long stop = MIN(first + all_panels * (part + 1) / parts * PANEL, last);

    for (long start = first + all_panels * part / parts * PANEL; start < stop; start += capacity) {
        const long count = MIN(capacity, stop - start), panels = ${"CEIL_DIV(count, PANEL)" if packs else 1};
        gather(&net, inputs, targets, weights, start, count);
        for (long p = particles * team / teams; p < particles * (team + 1) / teams; p++) {
            if (ceilings && tallies[2 * (p * parts + part)] * scale > ceilings[p] * R(1.0001))
                continue;
            __global const real *in = inputs;
            for (int l = 0; l < depth; l++) {
                __global real *out = acts + l % 2 * width * capacity;
                forward(net.layers[l], l + 1 < depth, POSITION(p), in, (__global vec *)out,
                        panels, strip);
                in = out;
            }
            vec sum = (vec)(0);
            #pragma unroll 1
            for (long v = 0; v < panels * VECTORS; v++) {
                const long place = v / VECTORS * fan_out * VECTORS + v % VECTORS;
                __global const vec *z = (__global const vec *)in + place;
                __global const vec *wanted = (__global const vec *)targets + place;
                const Shared shared = share_of(z, VECTORS, fan_out);
                vec loss = (vec)(0);
                #pragma unroll 1
                for (long j = 0; j < fan_out; j++)
                    loss += loss_of(z[j * VECTORS], shared, wanted[j * VECTORS], fan_out);
                sum += loss * LOAD(weights + v * LANES);
            }
            tally(tallies, p * parts + part, sum_lanes(sum));
        }
    }
}
