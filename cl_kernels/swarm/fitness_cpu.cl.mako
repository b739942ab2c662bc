## Fitness for CPUs: samples lie across the vector lanes and weights are broadcast, in the register
## tile of lib/tile_cpu.mako, with bias and activation fused in.
##
## A work-item is a thread with one of `parts` shares of the samples and a share of the particles.
## It turns a chunk of its samples into [panel][unit][PANEL] once, and takes all its particles through
## that. `vector` has chunks of one panel, which stay in L1, and reads the weights where they lie.
## `gemm` has several panels, and `packs` each strip of weights first: a wide layer's lie far apart.
##
## With `sorts`, the chunks are laid out once, in `packed`, and from time to time again with the
## samples that cost the leading particle most in front. A particle that will not beat its own best
## then shows it early. Sums are made in float64, so that the order leaves no trace in a fitness.
##
## Parameters: spec, packs, sorts, and the tile's lanes, rows and vectors.
<%namespace name="fitness" file="/swarm/fitness.mako"/>
<%namespace name="objectives" file="/swarm/objectives.mako"/>
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="tile" file="/lib/tile_cpu.mako"/>
% if sorts:
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
% endif
${fitness.declare(spec, lanes, total="double" if sorts else "real")}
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

#define FAN_IN (net.layers[0].fan_in)
#define FAN_OUT (net.layers[depth - 1].fan_out)
// A chunk is `capacity` samples: their weights, then their targets, then their inputs.
#define CHUNK_SIZE (capacity * (1 + FAN_OUT + FAN_IN))
#define GATHER(chunk, first, count) \
    gather(&net, (chunk) + capacity * (1 + FAN_OUT), (chunk) + capacity, chunk, first, count)

% if sorts:
typedef double${lanes} wide;
#define WIDEN(x) (wide)(${", ".join(f"x.s{i:x}" for i in range(lanes))})

INLINE void add_up(__global real *tallies, const long slot, const wide x${lanes})
{
${types.halve("double", lanes)}
    const double total = (double)tallies[2 * slot] + tallies[2 * slot + 1] + (x2.s0 + x2.s1);
    tallies[2 * slot] = total;
    tallies[2 * slot + 1] = total - (real)total;
}

__kernel void pack(${fitness.arguments()}, const long rows, const long capacity, __global real *packed)
{
    const Net net = NET;
    const long chunks = CEIL_DIV(rows, capacity), item = get_group_id(0), items = get_num_groups(0);
    for (long c = chunks * item / items; c < chunks * (item + 1) / items; c++)
        GATHER(packed + c * CHUNK_SIZE, c * capacity, MIN(capacity, rows - c * capacity));
}

// Sorts the samples by falling hardness, to the nearest half octave.
#define GRADE(loss) (511 - (as_uint((float)(loss)) >> 22 & 511))
__kernel void sort_by_loss(const long rows, __global const real *losses, __global const int *order,
                   __global int *sorted)
{
    int starts[513] = {0};
    for (long i = 0; i < rows; i++)
        starts[GRADE(losses[i]) + 1]++;
    for (int grade = 1; grade < 512; grade++)
        starts[grade] += starts[grade - 1];
    for (long i = 0; i < rows; i++)
        sorted[starts[GRADE(losses[i])]++] = order ? order[i] : i;
}
% else:
typedef vec wide;
#define WIDEN(x) x
#define add_up(tallies, slot, x) tally(tallies, slot, sum_lanes(x))
% endif

// Adds the vec of samples at `position` to `sums`, and returns their hardness.
INLINE vec add_samples(const Net *net, wide *sums, __global const vec *z, __global const vec *wanted, const vec weight,
                       const long count, const long p, const long position)
{
${objectives.add_samples(measure, "VECTORS", "wanted[j * VECTORS]", "STORE(out, OUTPUT(p, j, position))")}
    return hardness;
}

// The least that a particle's cost can come to, given one set of its tallies.
INLINE real least_cost(__global const real *own, __global const real *positives, const real scale)
{
% if measure == "f1":
    real cost = 0;
    for (long j = 0; j < MEASURES / 2; j++)
        cost += f1_cost(own[4 * j], own[4 * j + 2], positives, j);
    return cost;
% else:
    return own[0] * scale;
% endif
}

// `scratch` has `area` reals for each item. `width` is that of the widest layer after the inputs.
// Costs only rise, so a particle is given up once its fitness is sure to pass its `ceilings` entry.
// Given a `leader`, it takes that particle alone, and writes each sample's hardness to `losses`.
__kernel void evaluate(${fitness.arguments()}, const long first, const long last,
                       __global real *scratch, const long area, const long width, const long capacity,
                       __global const real *ceilings, const long first_ceiling, const real scale,
                       __global real *packed, __global const int *leader, __global real *losses)
{
    const Net net = NET;
    const long shares = leader ? get_num_groups(0) : parts, part = get_group_id(0) % shares;
    const long team = get_group_id(0) / shares, teams = get_num_groups(0) / shares;
    const long first_particle = leader ? *leader : particles * team / teams;
    const long last_particle = leader ? *leader + 1 : particles * (team + 1) / teams;
    const long fan_out = FAN_OUT, step = ${"capacity" if sorts else "PANEL"}, steps = CEIL_DIV(last - first, step);
    __global real *own = scratch + get_group_id(0) * area, *acts = own + CHUNK_SIZE;
    __global real *strip = acts + 2 * width * capacity;
    const long stop = MIN(first + steps * (part + 1) / shares * step, last);

    for (long start = first + steps * part / shares * step; start < stop; start += capacity) {
        const long count = MIN(capacity, stop - start), panels = ${"CEIL_DIV(count, PANEL)" if packs else 1};
% if sorts:
        __global const real *weights = packed + start / capacity * CHUNK_SIZE;
% else:
        GATHER(own, start, count);
        __global const real *weights = own;
% endif
        __global const real *targets = weights + capacity, *inputs = targets + fan_out * capacity;
        for (long p = first_particle; p < last_particle; p++) {
            const long slot = (p * parts + part) * MEASURES;
            if (ceilings && least_cost(tallies + 2 * slot, positives, scale) > ceilings[first_ceiling + p] * R(1.0001))
                continue;
            __global const real *in = inputs;
            for (int l = 0; l < depth; l++) {
                __global real *out = acts + l % 2 * width * capacity;
                forward(net.layers[l], l + 1 < depth, POSITION(p), in, (__global vec *)out,
                        panels, strip);
                in = out;
            }
            wide sums[MEASURES];
            for (int m = 0; m < MEASURES; m++)
                sums[m] = (wide)(0);
            #pragma unroll 1
            for (long v = 0; v < panels * VECTORS; v++) {
                const long place = v / VECTORS * fan_out * VECTORS + v % VECTORS;
                __global const vec *z = (__global const vec *)in + place;
                __global const vec *wanted = (__global const vec *)targets + place;
                const vec hardness = add_samples(&net, sums, z, wanted, LOAD(weights + v * LANES), fan_out, p,
                                                 start + v * LANES);
                if (leader)
                    STORE(hardness, losses + start + v * LANES);
            }
% if measure != "outputs":
            for (int m = 0; !leader && m < MEASURES; m++)
                add_up(tallies, slot + m, sums[m]);
% endif
        }
    }
}
