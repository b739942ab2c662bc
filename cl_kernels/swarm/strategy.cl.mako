## One step of an evolution strategy, on a batch of `count` samples. swarm/strategy.py launches the kernels in turn.
##
## A pair of members changes a layer's weights and biases by plus and minus the product of two vectors of signs,
## which are drawn from a counter. So no member's weights exist: its sums are the mean position's, plus the one
## vector times the inputs' product with the other. All members share the first layer's products.
##
##   factors   this step's vectors, as [row][pair]. A layer has a row for each input and the bias, and then one
##             for each output, which is scaled by the noise
##   batch     [panel][weight, targets, inputs][PANEL]
##   shared    [panel][the first layer's outputs, pairs][PANEL]
##   state     from `offset` on, four arrays of `stride`: the mean, Adam's first moment, the best, and its second
##
## A work-item has VECTORS vecs of a panel of samples. On a CPU it is a thread, and has the whole panel.
## Parameters: spec, measure, measures, group, and the tile's lanes, rows and vectors.
<%namespace name="fitness" file="/swarm/fitness.mako"/>
<%namespace name="objectives" file="/swarm/objectives.mako"/>
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="tile" file="/lib/tile_cpu.mako"/>
<%namespace name="products" file="/lib/dots.mako"/>
<%namespace name="draws" file="/lib/random.mako"/>
<%namespace name="reduce" file="/lib/group.mako"/>
<%def name="arguments()">${fitness.arguments()}, __global real *factors, const long pairs</%def>
${fitness.declare(spec, lanes, finishes=False)}
${products.declare(lanes)}
${draws.declare()}
% if lanes == 1:
#define STORE(value, p) (*(p) = (value))
#define LANE_NUMBERS 0
#define sum_lanes(x) (x)
#undef OUTLINE
#define OUTLINE INLINE  // On a GPU a call needs a stack.
% else:
#define WIDEN(x) (x)
% endif
#define VECTORS ${vectors}
#define GROUP ${group}
#define PANEL (GROUP * VECTORS * LANES)
#define MINE (get_local_id(0) * VECTORS * LANES)
#define FACTOR_STRIDE (pairs + 16)  // A power of two would put a pair's factors in a few cache sets.
#define FAN_IN (net.layers[0].fan_in)
#define FAN_OUT (net.layers[depth - 1].fan_out)
#define BATCH(panel) (batch + (panel) * (1 + FAN_OUT + FAN_IN) * PANEL)
#define SHARED(panel) (shared + (panel) * (net.layers[0].fan_out + pairs) * PANEL + MINE)
// Each group takes one stretch of so many tasks. With EACH, its items share that.
#define SHARE(i, tasks, start, step) ${"\\"}
    for (long i = (tasks) * get_group_id(0) / get_num_groups(0) + (start), i##_end = (tasks) * (get_group_id(0) + 1) / get_num_groups(0); i < i##_end; i += step)
#define EACH(i, tasks) SHARE(i, tasks, get_local_id(0), GROUP)
typedef union { vec all; real each[LANES]; } Lanes;

// A layer's changes are in proportion to the spread of its first weights.
INLINE real scale_of(const Layer layer) { return sqrt(R(2.0) / (layer.fan_in + layer.fan_out)); }

// Lays out the samples from position `first` on, and draws the factors. Lanes past the last sample repeat it,
// with a weight of 0.
__kernel void prepare(${arguments()}, __global real *batch, const long first, const long count,
                      const uint seed, const uint step, const real noise)
{
    const Net net = NET;
    EACH(v, CEIL_DIV(count, PANEL) * PANEL / LANES) {
        __global real *weights = BATCH(v * LANES / PANEL) + v * LANES % PANEL, *inputs = weights + (1 + FAN_OUT) * PANEL;
        long rows[LANES], whole = 0;
        for (int i = 0; i < LANES; i++)
            rows[i] = row_at(&net, first + MIN(v * LANES + i, count - 1));
% if lanes > 1 and not spec.sparse:
        for (; whole + LANES <= FAN_IN; whole += LANES) {
% for i in range(lanes):
            vec t${i} = LOAD(x + rows[${i}] * FAN_IN + whole);
% endfor
${types.transpose("t", lanes)}
% for i in range(lanes):
            STORE(t${i}, inputs + (whole + ${i}) * PANEL);
% endfor
        }
% endif
        #pragma unroll 1
        for (int i = 0; i < LANES; i++) {
            weights[i] = v * LANES + i < count;  // The host has drawn the rows by their weights.
            for (long j = 0; j < FAN_OUT; j++)
                weights[(1 + j) * PANEL + i] = target(&net, rows[i], j, FAN_OUT);
            for (long k = whole; k < FAN_IN; k++)
                inputs[k * PANEL + i] = feature(&net, rows[i], k);
        }
    }
    for (long l = 0, start = 0; l < depth; start += net.layers[l].fan_in + 1 + net.layers[l].fan_out, l++) {
        const Layer layer = net.layers[l];
        const real change = noise * scale_of(layer);
        EACH(row, layer.fan_in + 1 + layer.fan_out)
            for (long i = 0; i < pairs; i += LANES) {
                const uvec bit = random_bits(seed, step, (uint)((start + row) * pairs + i) + LANE_NUMBERS) >> 31;
                STORE((1 - 2 * TO_VEC(bit)) * (row > layer.fan_in ? change : 1), factors + (start + row) * FACTOR_STRIDE + i);
            }
    }
}

// The weighted sums of so many `units`, whose weights from input k are at a + k · stride. Their biases follow.
OUTLINE void multiply(__global real *restrict out, const long units, __global const real *restrict a, const long stride,
                      __global const real *restrict in, const long fan_in)
{
    for (long j = 0; j < units;) {
% for height in sorted({rows, 4, 2, 1}, reverse=True):
        ${"else if" if loop.index else "if"} (units - j >= ${height}) {
${tile.declare(height, vectors, lambda r, v: f"(vec)(a[fan_in * stride + j + {r}])")}
${tile.accumulate(height, vectors, lambda r, k: f"a[{k} * stride + j + {r}]", "in", "fan_in", 1, "PANEL")}
% for r in range(height):
% for v in range(vectors):
            STORE(c${r}_${v}, out + (j + ${r}) * PANEL + ${v} * LANES);
% endfor
% endfor
            j += ${height};
        }
% endfor
    }
}

// The first layer's sums, and its inputs' products with the factors of `taken` pairs from `first_pair` on.
__kernel void project(${arguments()}, __global const real *batch, __global real *shared, const long count,
                      const long first_pair, const long taken)
{
    const Net net = NET;
    const long width = net.layers[0].fan_out, own = CEIL_DIV(width, ${rows}), tiles = own + CEIL_DIV(taken, ${rows});
    SHARE(task, CEIL_DIV(count, PANEL) * tiles, 0, 1) {
        const long panel = task / tiles, is_own = task % tiles < own, j = (task % tiles - (is_own ? 0 : own)) * ${rows};
        multiply(SHARED(panel) + (is_own ? j : width + first_pair + j) * PANEL, MIN(${rows}, (is_own ? width : taken) - j),
                 is_own ? POSITION(0) + j : factors + first_pair + j, is_own ? width : FACTOR_STRIDE,
                 BATCH(panel) + (1 + FAN_OUT) * PANEL + MINE, FAN_IN);
    }
}

// Takes one member from the first layer's `sums` to the last's. `acts` has room for two layers of `width`.
OUTLINE __global real *propagate(const Net *net, __global const real *w, __global const real *factors, const long pairs,
                                 const real sign, __global const real *sums, __global const real *projected,
                                 __global real *acts, const long width)
{
    vec ${", ".join(f"along{v} = LOAD(projected + {v} * LANES)" for v in range(vectors))};
    for (int l = 0;; l++) {
        const Layer layer = net->layers[l];
        __global real *out = acts + l % 2 * width * PANEL;
        __global const real *own = factors + (layer.fan_in + 1) * FACTOR_STRIDE;
        factors = own + layer.fan_out * FACTOR_STRIDE;
        if (l)
            multiply(out, layer.fan_out, w + layer.weights, layer.fan_out, sums, layer.fan_in);
        __global const real *z = l ? out : sums;
        if (l + 1 == net->depth) {
            for (long j = 0; j < layer.fan_out; j++) {
% for v in range(vectors):
                STORE(sign * own[j * FACTOR_STRIDE] * along${v} + LOAD(z + j * PANEL + ${v} * LANES), out + j * PANEL + ${v} * LANES);
% endfor
            }
            return out;
        }
        vec ${", ".join(f"next{v} = factors[layer.fan_out * FACTOR_STRIDE]" for v in range(vectors))};
        #pragma unroll 1
        for (long j = 0; j < layer.fan_out; j++) {
            const real change = sign * own[j * FACTOR_STRIDE], factor = factors[j * FACTOR_STRIDE];
% for v in range(vectors):
            const vec a${v} = activate(change * along${v} + LOAD(z + j * PANEL + ${v} * LANES));
            STORE(a${v}, out + j * PANEL + ${v} * LANES);
            next${v} += factor * a${v};
% endfor
        }
% for v in range(vectors):
        along${v} = next${v};
% endfor
        sums = out;
    }
}

% for name, what in (("add_samples", measure), ("add_losses", "loss")):
INLINE void ${name}(const Net *net, vec *sums, __global const vec *z, __global const vec *wanted, const vec weight,
                        const long count, const long p, const long position)
{
${objectives.add_samples(what, "(PANEL / LANES)", "wanted[j * (PANEL / LANES)]", "STORE(out, OUTPUT(p, j, position))")}
}
% endfor

// A group takes members from `first_member` on, and gives their `costs`, or else their outputs.
// Member 2i is pair i with plus, and the next with minus. With `by_loss`, the cost is the loss whatever the measure.
__kernel void measure(${arguments()}, __global const real *batch, __global const real *shared, const long count,
                      __global real *scratch, const long width, const long first_member, const long members,
                      __global real *costs, const real scale, const int by_loss)
{
    const Net net = NET;
    __local real room[GROUP];
    SHARE(p, members, 0, 1) {
        const long member = first_member + p;
        vec sums[SUMS_LENGTH];
        for (int m = 0; m < MEASURES; m++)
            sums[m] = (vec)(0);
        for (long panel = 0; panel * PANEL < count; panel++) {
            __global const real *z = propagate(&net, POSITION(0), factors + member / 2, pairs, member % 2 ? -1 : 1, SHARED(panel),
                                               SHARED(panel) + (net.layers[0].fan_out + member / 2) * PANEL,
                                               scratch + get_group_id(0) * 2 * width * PANEL + MINE, width);
            #pragma unroll 1
            for (long s = MINE; s < MINE + VECTORS * LANES && panel * PANEL + s < count; s += LANES) {
                __global const vec *own = (__global const vec *)(z + s - MINE), *weights = (__global const vec *)(BATCH(panel) + s);
                if (by_loss || ${int(measure == "loss")})
                    add_losses(&net, sums, own, weights + PANEL / LANES, *weights, FAN_OUT, p, 0);
                else
                    add_samples(&net, sums, own, weights + PANEL / LANES, *weights, FAN_OUT, p, panel * PANEL + s);
            }
        }
        real cost = 0, before = 0;
        for (int m = 0; m < MEASURES; m++) {
% if group > 1:
            barrier(CLK_LOCAL_MEM_FENCE);
${reduce.sum("room", "sums[m]")}
            barrier(CLK_LOCAL_MEM_FENCE);
% endif
            const real sum = ${"room[0]" if group > 1 else "sum_lanes(sums[m])"};
            cost += ${"by_loss ? sum * scale : m % 2 ? f1_cost(before, sum, positives, m / 2) : 0" if measure == "f1" else "sum * scale"};
            before = sum;
        }
        if (get_local_id(0) == 0)
            costs[member] = IS_FINITE(cost) ? cost : INFINITY;
    }
}

// One group weighs each pair by how far apart its members' places in order of cost are. Equal costs share a
// place. `gains` gets those weights, and after them what one is worth for a unit of cost, for the penalty's sake.
__kernel void weigh(${arguments()}, __global const real *costs, __global real *gains)
{
    const Net net = NET;
    for (long i = get_local_id(0); i < pairs; i += GROUP) {
        const real plus = costs[2 * i], minus = costs[2 * i + 1];
        vec between = (vec)(0);
        for (long other = 0; other < 2 * pairs; other += LANES) {
            const vec cost = LOAD(costs + other);
            between += (cost < plus ? (vec)(1) : cost > plus ? (vec)(-1) : (vec)(0))
                     - (cost < minus ? (vec)(1) : cost > minus ? (vec)(-1) : (vec)(0));
        }
        gains[i] = sum_lanes(between) / (8 * pairs);
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    for (long l = 0, start = 0; l < depth; start += net.layers[l++].fan_out) {
        start += net.layers[l].fan_in + 1;
        for (long row = start + get_local_id(0); row < start + net.layers[l].fan_out; row += GROUP)
            for (long i = 0; i < pairs; i += LANES)
                STORE(LOAD(factors + row * FACTOR_STRIDE + i) * LOAD(gains + i), factors + row * FACTOR_STRIDE + i);
    }
    real squares = 0, product = 0;
    for (long i = 0; i < pairs && get_local_id(0) == 0; i++) {
        const real apart = (costs[2 * i] - costs[2 * i + 1]) / 2;
        squares += IS_FINITE(apart) ? gains[i] * gains[i] : 0;
        product += IS_FINITE(apart) ? gains[i] * apart : 0;
    }
    if (get_local_id(0) == 0)
        gains[pairs] = product > 0 ? squares / product : 0;
}

INLINE vec load_some(__global const real *from, const long count)
{
    if (count >= LANES)
        return LOAD(from);
    Lanes lanes = {(vec)(0)};
    for (int i = 0; i < count; i++)
        lanes.each[i] = from[i];
    return lanes.all;
}

INLINE void store_some(const vec value, __global real *to, const long count)
{
    const Lanes lanes = {value};
    if (count >= LANES)
        STORE(value, to);
    for (int i = 0; count < LANES && i < count; i++)
        to[i] = lanes.each[i];
}

// Adam on the weighted sum of the changes, a vec of one input's weights at a time. `limits` has the bounds.
__kernel void update(${arguments()}, __global real *state, __global const real *gains, __global const real *limits,
                     const real noise, const real alpha, const real rate, const real decay_1, const real decay_2,
                     const real epsilon)
{
    const Net net = NET;
    for (int l = 0; l < depth; factors += (net.layers[l].fan_in + 1 + net.layers[l].fan_out) * FACTOR_STRIDE, l++) {
        const Layer layer = net.layers[l];
        const real scale = scale_of(layer), change = noise * scale;
        EACH(task, CEIL_DIV(layer.fan_out, LANES) * (layer.fan_in + 1)) {
            const long j = task / (layer.fan_in + 1) * LANES, k = task % (layer.fan_in + 1), count = layer.fan_out - j;
            long offsets[LANES];
            for (int i = 0; i < LANES; i++)
                offsets[i] = (layer.fan_in + 1 + j + MIN(i, count - 1)) * FACTOR_STRIDE;
            const long place = layer.weights + k * layer.fan_out + j;
            __global real *w = state + offset + place;
            const vec old = load_some(w, count), first = load_some(w + stride, count), second = load_some(w + 3 * stride, count);
            const vec g = dots(factors + k * FACTOR_STRIDE, 0, factors, 0, offsets, 1, pairs) / (change * pairs)
                        + old * (k < layer.fan_in ? alpha * change * gains[pairs] : 0);
            const vec m = first + decay_1 * (g - first), v = second + decay_2 * (g * g - second);
            const vec low = load_some(limits + place, count), high = load_some(limits + stride + place, count);
            const vec moved = old - rate * scale * m / (SQRT(v) + epsilon);
            store_some(moved < low ? low : moved > high ? high : moved, w, count);
            store_some(m, w + stride, count);
            store_some(v, w + 3 * stride, count);
        }
    }
}
