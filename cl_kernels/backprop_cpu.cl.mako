## Backprop and prediction for CPUs: layer by layer on the register tile (lib/tile_cpu.mako).
##
## A chunk of samples goes through these stages, and a launch runs any range of them:
##   0 gather; 1..depth forward; then the head; depth - 1 backward; the gradient; apply.
## A work-item is a thread. A team of them shares one chunk, cut by samples and by units; teams take
## different samples and add to their own part of `gradients`. Stages in one launch must not need
## another item's results. So one item alone can run a whole epoch, which is the `fused` variant.
##
## Samples lie across the vector lanes, so narrow layers waste none, a softmax needs no shuffles,
## and the same weights serve both directions. Each layer's activations and deltas are
## [panel of samples][unit][PANEL]. The gradient needs the activations the other way round too:
## `turned` is [panel of units][sample][PANEL]. Widths are padded to whole panels, with zeros.
##
## Parameters: recipe; the tile's lanes and vectors; the gradient's block_outputs and strip.
<%namespace name="network" file="lib/network.mako"/>
<%namespace name="gradient" file="lib/gradient_cpu.mako"/>
<%namespace name="types" file="lib/types.mako"/>
<%namespace name="tile" file="lib/tile_cpu.mako"/>
<%
    skips_zeros = recipe.activation == "relu" or recipe.dropout
%>
${network.declare(recipe, lanes)}
#define VECTORS ${vectors}
#define PANEL (VECTORS * LANES)
#define PADDED(width) (CEIL_DIV(width, PANEL) * PANEL)
#define BLOCK_OUTPUTS ${block_outputs}
#define SLAB_BYTES (128 * 1024)  // of `turned`, kept in L2 while a layer's deltas pass it

typedef struct {
    __global real *acts, *deltas, *turned, *spare;
    long capacity;  // samples, in whole panels
    long first, count;
    long first_panel, last_panel;  // this item's samples
    int part, parts;               // and its share of a layer's units
} Chunk;

// One panel of samples of the layer whose units begin at `unit`.
#define PANEL_OF(area, unit, width, p) (chunk->area + (unit) * chunk->capacity + (p) * PADDED(width) * PANEL)
// One panel of units. The extra sample keeps panels from landing on the same cache sets.
#define TURNED(unit) (chunk->turned + (unit) * (chunk->capacity + 1))
#define FIRST_UNIT(width) (CEIL_DIV(width, PANEL) * chunk->part / chunk->parts * PANEL)
#define LAST_UNIT(width) MIN(width, CEIL_DIV(width, PANEL) * (chunk->part + 1) / chunk->parts * PANEL)
#define POSITIONS(p, v) ((uint)(chunk->first + (p) * PANEL + (v) * LANES) + LANE_NUMBERS)

// Tiles are 6 or 4 rows high, mixed so that at most 3 rows are padding.
INLINE int tile_height(const long left) { return left > 8 || left == 6 || left == 5 ? 6 : 4; }

// c = a · b for one tile. Along k, `a` comes in runs of `run` elements that are `jump` apart.
OUTLINE void multiply(__global vec *restrict c, const int height,
                      __global const real *restrict a, const long row_stride, const long k_stride,
                      __global const real *restrict b, long depth, const long run, const long jump)
{
% for rows in (6, 4):
    if (height == ${rows}) {
${tile.declare(rows, vectors)}
        for (; depth > 0; depth -= run, a += jump, b += run * PANEL) {
            const long length = MIN(run, depth);
${tile.accumulate(rows, vectors, lambda r, k: f"a[{r} * row_stride + {k} * k_stride]", "b", "length")}
        }
% for r in range(rows):
% for v in range(vectors):
        c[${r * vectors + v}] = c${r}_${v};
% endfor
% endfor
    }
% endfor
}

// Transposes PANEL × PANEL reals.
OUTLINE void turn(__global real *restrict to, __global const real *restrict from)
{
    #pragma unroll 1
    for (int block = 0; block < VECTORS * VECTORS; block++) {
        const int row = block / VECTORS * LANES, column = block % VECTORS * LANES;
% for i in range(lanes):
        vec t${i} = LOAD(from + (row + ${i}) * PANEL + column);
% endfor
${types.transpose("t", lanes)}
% for i in range(lanes):
        STORE(t${i}, to + (column + ${i}) * PANEL + row);
% endfor
    }
}

OUTLINE void gather(const Net *net, const Chunk *chunk)
{
    const long width = net->layers[0].fan_in, from = FIRST_UNIT(width), to = LAST_UNIT(width);
    for (long p = chunk->first_panel; p < chunk->last_panel; p++) {
        // Lanes past the last sample keep what they had, which is finite, and get a weight of 0.
        for (long s = p * PANEL; s < MIN((p + 1) * PANEL, chunk->count); s++) {
            const long row = row_at(net, chunk->first + s);
% if recipe.sparse:
            for (long k = from; k < to; k += PANEL)
                for (int v = 0; v < VECTORS; v++)
                    STORE((vec)(0), TURNED(k) + s * PANEL + v * LANES);
            for (long e = net->row_starts[row]; e < net->row_starts[row + 1]; e++) {
                const long k = net->columns[e];
                if (k >= from && k < to)
                    TURNED(k / PANEL * PANEL)[s * PANEL + k % PANEL] = net->x[e];
            }
% else:
            __global const real *source = net->x + row * width;
            __global const real *coming = net->x + row_at(net, chunk->first + MIN(s + 4, chunk->count - 1)) * width;
            long k = from;
            for (; k + PANEL <= to; k += PANEL) {
                PREFETCH(coming + k);
                for (int v = 0; v < VECTORS; v++)
                    STORE(LOAD(source + k + v * LANES), TURNED(k) + s * PANEL + v * LANES);
            }
            PREFETCH(coming + to - 1);
            #pragma unroll 1
            for (long i = 0; k + i < to; i++)
                TURNED(k)[s * PANEL + i] = source[k + i];
% endif
        }
        for (long k = from; k < to; k += PANEL)
            turn(PANEL_OF(acts, 0, width, p) + k * PANEL, TURNED(k) + p * PANEL * PANEL);
    }
}

OUTLINE void forward(const Net *net, const Chunk *chunk, const int l, const int learning)
{
    const Layer layer = net->layers[l];
    const long from = FIRST_UNIT(layer.fan_out), to = LAST_UNIT(layer.fan_out);
    const int hidden = l + 1 < net->depth;
    for (long j = from; j < to;) {
        const int height = tile_height(to - j);
        for (long p = chunk->first_panel; p < chunk->last_panel; p++) {
            __global vec *out = (__global vec *)(PANEL_OF(acts, layer.outputs, layer.fan_out, p) + j * PANEL);
            multiply(out, height, net->state + layer.weights + j * layer.stride, layer.stride, 1,
                     PANEL_OF(acts, layer.inputs, layer.fan_in, p), layer.fan_in, layer.fan_in, 0);
            #pragma unroll 1
            for (long r = 0; r < MIN(height, to - j); r++)
                for (int v = 0; v < VECTORS; v++) {
                    const vec z = out[r * VECTORS + v] + net->state[layer.biases + j + r];
                    out[r * VECTORS + v] = hidden ? activate(net, l, j + r, POSITIONS(p, v), z) : z;
                }
        }
        j += height;
    }
    if (hidden && learning)
        for (long p = chunk->first_panel; p < chunk->last_panel; p++)
            for (long j = from; j < to; j += PANEL)
                turn(TURNED(layer.outputs + j) + p * PANEL * PANEL,
                     PANEL_OF(acts, layer.outputs, layer.fan_out, p) + j * PANEL);
}

// The loss and the last deltas if there are targets, and the outputs if they are wanted.
OUTLINE real head(const Net *net, const Chunk *chunk, __global real *outputs)
{
    const Layer last = net->layers[net->depth - 1];
    const long width = last.fan_out;
    __global real *spare = chunk->spare;
    vec loss = (vec)(0);
    for (long s = chunk->first_panel * PANEL; s < chunk->last_panel * PANEL; s += LANES) {
        __global const vec *z = (__global vec *)(PANEL_OF(acts, last.outputs, width, s / PANEL) + s % PANEL);
        __global real *delta = PANEL_OF(deltas, last.outputs, width, s / PANEL) + s % PANEL;
        const long present = MIN(LANES, chunk->count - s);
        if (net->y) {
            #pragma unroll 1
            for (long i = 0; i < LANES; i++) {
                const long row = row_at(net, chunk->first + MIN(s + i, chunk->count - 1));
                spare[i] = i < present ? sample_weight(net, row) : 0;
                #pragma unroll 1
                for (long j = 0; j < width; j++)
                    delta[j * PANEL + i] = target(net, row, j, width);
            }
            loss += judge_all(z, (__global vec *)delta, VECTORS, width, LOAD(spare));
        }
        if (outputs) {
            const Shared shared = share_of(z, VECTORS, width);
            for (long j = 0; j < width; j++) {
                STORE(prediction(z[j * VECTORS], shared), spare);
                #pragma unroll 1
                for (long i = 0; i < present; i++)
                    outputs[(chunk->first + s + i) * width + j] = spare[i];
            }
        }
    }
    return sum_lanes(loss);
}

// The deltas of the inputs of layer `l`.
OUTLINE void backward(const Net *net, const Chunk *chunk, const int l)
{
    const Layer layer = net->layers[l];
    const long to = LAST_UNIT(layer.fan_in);
    for (long k = FIRST_UNIT(layer.fan_in); k < to;) {
        const int height = tile_height(to - k);
        for (long p = chunk->first_panel; p < chunk->last_panel; p++) {
            __global const vec *a = (__global vec *)(PANEL_OF(acts, layer.inputs, layer.fan_in, p) + k * PANEL);
            __global vec *out = (__global vec *)(PANEL_OF(deltas, layer.inputs, layer.fan_in, p) + k * PANEL);
            multiply(out, height, net->state + layer.weights + k, 1, layer.stride,
                     PANEL_OF(deltas, layer.outputs, layer.fan_out, p), layer.fan_out, layer.fan_out, 0);
            #pragma unroll 1
            for (long r = 0; r < MIN(height, to - k); r++)
                for (int v = 0; v < VECTORS; v++)
                    out[r * VECTORS + v] *= slope(net, l - 1, k + r, POSITIONS(p, v), a[r * VECTORS + v]);
        }
        k += height;
    }
}

${gradient.declare(recipe, lanes, vectors, strip, skips_zeros)}

// Runs stages `first_stage`..`last_stage` on the positions `first`..`last`. Item i is member
// i % (sample_parts · unit_parts) of its team. `spares` has each item's own working memory.
__kernel void run(${network.arguments()},
    __global real *scratch, const long area, const long capacity,
    __global real *spares, const long spare_size,
    __global real *gradients, __global real *outputs, const int learning,
    const int teams, const int sample_parts, const int unit_parts,
    const int first_stage, const int last_stage,
    const long first, const long last, const long batch, const long total)
{
    const Net net = NET;
    const long item = get_group_id(0), members = sample_parts * unit_parts;
    const long team = item / members, member = item % members, slice = member / unit_parts;
    const int head_stage = depth + 1, gradient_stage = 2 * depth + 1;
    __global real *mine = scratch + 3 * team * area;
    Chunk chunk = {mine, mine + area, mine + 2 * area, spares + item * spare_size, capacity,
                   0, 0, 0, 0, member % unit_parts, unit_parts};

    for (long start = first, end; start < last; start = end) {
        const long batch_end = MIN((start / batch + 1) * batch, total);
        const Step step = net.steps[start / batch];
        const Sink sink = {step, gradients ? gradients + team * size : 0};
        end = MIN(batch_end, last);
        const long panels = CEIL_DIV(end - start, PANEL);
        const long stop = MIN(start + panels * (team + 1) / teams * PANEL, end);
        chunk.first = start + panels * team / teams * PANEL;
        for (; first_stage <= gradient_stage && chunk.first < stop; chunk.first += capacity) {
            chunk.count = MIN(capacity, stop - chunk.first);
            chunk.first_panel = CEIL_DIV(chunk.count, PANEL) * slice / sample_parts;
            chunk.last_panel = CEIL_DIV(chunk.count, PANEL) * (slice + 1) / sample_parts;
            real loss = 0;
            for (int stage = first_stage; stage <= MIN(last_stage, gradient_stage); stage++)
                if (stage == 0)
                    gather(&net, &chunk);
                else if (stage < head_stage)
                    forward(&net, &chunk, stage - 1, learning);
                else if (stage == head_stage)
                    loss += chunk.part ? 0 : head(&net, &chunk, outputs);
                else if (stage < gradient_stage)
                    backward(&net, &chunk, gradient_stage - stage);
                else
                    for (int l = 0; l < depth; l++)
                        loss += gradient(&net, &chunk, l, &sink, member, members);
            tally(tallies, item, loss * step.share);
        }
        if (last_stage > gradient_stage && gradients && end == batch_end) {
            const long items = get_num_groups(0), count = size / LANES;
            vec penalty = (vec)(0);
            for (long v = count * item / items; v < count * (item + 1) / items; v++)
                penalty += descend_parts(&net, step, gradients, teams, v * LANES);
            tally(tallies, item, sum_lanes(penalty) * step.share);
        }
    }
}
