## Backprop and prediction for CPUs: layer by layer on the register tile (lib/tile_cpu.mako).
##
## A chunk of samples goes through the network's list of `stages`. A phase (lib/phases.mako) is a range
## of them in which no item needs another's results. A work-item is a thread. A team of them shares one
## chunk, cut by samples and by units; teams take different samples and add to their own part of
## `gradients`. With one item, a whole batch is one phase, which is the `fused` variant.
##
## Samples lie across the vector lanes, so narrow layers waste none, a softmax needs no shuffles,
## and the same weights serve both directions. Each layer's activations and deltas are
## [panel of samples][unit][PANEL]. The gradient needs the activations the other way round too:
## `by_unit` is [panel of units][sample][PANEL]. Widths are padded to whole panels, with zeros.
##
## Each layer kind supplies KIND_forward, KIND_backward and KIND_gradient. One that reads a sparse matrix's
## entries adds KIND_gather and KIND_update. One that reads dense rows also writes its outputs `by_unit`.
##
## Parameters: spec, actions, has_loop, grain; the tile's lanes and vectors; the gradient's block_outputs, strip
## and fetch_cost; bfloat16's rounding and narrowest layer.
<%namespace name="network" file="/network/layout.mako"/>
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="tile" file="/lib/tile_cpu.mako"/>
<%namespace name="phases" file="/lib/phases.mako"/>
<%namespace name="epochs" file="/training/loop_cpu.mako"/>
${network.declare(spec, lanes)}
${phases.declare()}
${epochs.declare()}
#define VECTORS ${vectors}
#define PANEL (VECTORS * LANES)
#define PADDED(width) (CEIL_DIV(width, PANEL) * PANEL)

enum { ${", ".join(actions)}, ACTIONS };
typedef struct { int action, layer; } Stage;
typedef struct { int first_stage, end_stage, sample_parts, unit_parts; } Phase;

typedef struct {
    __global real *acts, *deltas, *by_unit, *spare;
    long capacity;  // samples, in whole panels
    long first, count;
    long first_panel, last_panel;  // this item's samples
    int part, parts;               // and its share of a layer's units
} Chunk;

// One panel of samples of the layer whose units begin at `unit`.
#define PANEL_OF(area, unit, width, p) (chunk->area + (unit) * chunk->capacity + (p) * PADDED(width) * PANEL)
#define ROW_OF(area, unit, width, p, j) ((__global vec *)(PANEL_OF(area, unit, width, p) + (j) * PANEL))
// One panel of units. The extra sample keeps panels from landing on the same cache sets.
#define BY_UNIT(unit) (chunk->by_unit + (unit) * (chunk->capacity + 1))
#define FIRST_UNIT(width) (CEIL_DIV(width, ${grain}) * chunk->part / chunk->parts * ${grain})
#define LAST_UNIT(width) MIN(width, CEIL_DIV(width, ${grain}) * (chunk->part + 1) / chunk->parts * ${grain})
// The vecs of a panel that have samples. Other kinds than dense take whole panels, whose other deltas are zero.
#define FILLED(p) MIN(VECTORS, CEIL_DIV(chunk->count - (p) * PANEL, LANES))
#define WHOLE_PANELS ${int(spec.kinds != ("dense",))}
#define POSITIONS(p, v) ((uint)(chunk->first + (p) * PANEL + (v) * LANES) + LANE_NUMBERS)

// Transposes so many `rows` and `columns`, in whole blocks of LANES, of PANEL × PANEL reals.
OUTLINE void transpose_tile(__global real *restrict to, __global const real *restrict from,
                            const long rows, const long columns)
{
    #pragma unroll 1
    for (long row = 0; row < MIN(rows, PANEL); row += LANES)
        #pragma unroll 1
        for (long column = 0; column < MIN(columns, PANEL); column += LANES) {
            __global const real *source = from + row * PANEL + column;
            __global real *target = to + column * PANEL + row;
% for i in range(lanes):
            vec t${i} = LOAD(source + ${i} * PANEL);
% endfor
${types.transpose("t", lanes)}
% for i in range(lanes):
            STORE(t${i}, target + ${i} * PANEL);
% endfor
        }
}

// Where the first sample has one of a layer's units, by unit, and where the units of that panel end.
#define UNIT_OF(unit, j) (BY_UNIT((unit) + (j) / PANEL * PANEL) + (j) % PANEL)
#define PANEL_END(j, end) MIN(((j) / PANEL + 1) * PANEL, end)

OUTLINE void gather(const Net *net, const Chunk *chunk)
{
    const ulong width = net->layers[0].fan_in, from = FIRST_UNIT(width), to = LAST_UNIT(width);
    const long apart = (chunk->capacity + 1) * PANEL;
    __global real *restrict by_unit = chunk->by_unit;
#define INPUT(k) (by_unit + (k) / PANEL * apart + (k) % PANEL + s * PANEL)
    for (long p = chunk->first_panel; p < chunk->last_panel && from < to; p++) {
        // Lanes past the last sample keep what they had, which is finite, and get a weight of 0.
        for (long s = p * PANEL; s < MIN((p + 1) * PANEL, chunk->count); s++) {
            const long row = row_at(net, chunk->first + s);
% if spec.sparse:
            for (ulong k = from; k < to; k += LANES)
                STORE((vec)(0), INPUT(k));
            for (long e = net->row_starts[row]; e < net->row_starts[row + 1]; e++) {
                const ulong k = net->columns[e];
                if (k >= from && k < to)
                    *INPUT(k) = net->x[e];
            }
% else:
            __global const real *source = net->x + row * width;
            __global const real *coming = net->x + row_at(net, chunk->first + MIN(s + 4, chunk->count - 1)) * width;
            ulong k = from;
            #pragma unroll 1
            for (; k + LANES <= to; k += LANES) {
                PREFETCH(coming + k);
                STORE(LOAD(source + k), INPUT(k));
            }
            PREFETCH(coming + to - 1);
            __global real *rest = INPUT(k) - k;
% for size in (8, 4, 2, 1)[5 - lanes.bit_length() :]:
            if ((to - k) & ${size}) {
                for (int i = 0; i < ${size}; i++)
                    rest[k + i] = source[k + i];
                k += ${size};
            }
% endfor
% endif
        }
        for (ulong k = from; k < to; k = PANEL_END(k, to))
            transpose_tile(PANEL_OF(acts, 0, width, p) + k * PANEL, UNIT_OF(0, k) + p * PANEL * PANEL,
                           chunk->count - p * PANEL, PANEL_END(k, to) - k);
    }
}

// Where a layer's summed gradients go: into `gradients`, or without that straight into the step,
// which has this `number` in the pass. A profile has `clocks`.
typedef struct { Step step; __global real *gradients; uint number; __global ulong *clocks; } Sink;

// Takes `rows` × `count` vecs of summed gradients for the parameters at `place`, while they are
// still in L1. The rows of parameters are `stride` reals apart, and those of the sums `sums_stride`
// vecs. Returns the penalty.
INLINE vec apply_gradient(const Net *net, const Sink *sink, const long place, const long stride,
                          __global const vec *sums, const int sums_stride, const long rows, const int count,
                          const int is_penalised)
{
    const Settings settings = net->settings;
    const Step step = sink->step;
    const long apart = net->size / LANES;
    const int gathering = sink->gradients != 0;
    __global vec *to = (__global vec *)((gathering ? sink->gradients : net->state) + place);
    vec penalty = (vec)(0);
    #pragma unroll 1
    for (long r = 0; r < rows; r++, to += stride / LANES, sums += sums_stride)
        #pragma unroll 1
        for (int v = 0; v < count; v++)
            if (gathering)
                to[v] += sums[v];
            else
                penalty += update(to + v, apart, settings, step, sums[v], is_penalised);
    return penalty;
}

// This member's share of the gradient of a layer's biases.
% if "biases" in spec.layer_fields:
INLINE void bias_gradient(const Net *net, const Chunk *chunk, const Layer layer, const Sink *sink,
                          const uint member, const uint members)
{
    __global const real *deltas = PANEL_OF(deltas, layer.outputs, layer.fan_out, 0);
    for (long j = member * LANES; j < layer.fan_out; j += members * LANES) {
${tile.declare(lanes, 1)}
        #pragma unroll 1
        for (long s = 0; s < chunk->count; s += LANES) {
            __global const real *at = deltas + s / PANEL * PADDED(layer.fan_out) * PANEL + s % PANEL + j * PANEL;
% for i in range(lanes):
            c${i}_0 += LOAD(at + ${i} * PANEL);
% endfor
        }
${types.sum_each(lambda i: f"c{i}_0", lanes)}
        STORE(c0_0, chunk->spare);
        apply_gradient(net, sink, layer.biases + j, 0, (__global vec *)chunk->spare, 0, 1, 1, 0);
    }
}
% endif

${network.pieces(spec, "cpu")}

// Lays a layer's outputs out by unit, for the next layer's gradient.
OUTLINE void keep_by_unit(const Chunk *chunk, const Layer layer)
{
    for (long p = chunk->first_panel; p < chunk->last_panel; p++)
        for (ulong j = FIRST_UNIT(layer.fan_out), to = LAST_UNIT(layer.fan_out); j < to; j = PANEL_END(j, to))
            transpose_tile(UNIT_OF(layer.outputs, j) + p * PANEL * PANEL,
                           PANEL_OF(acts, layer.outputs, layer.fan_out, p) + j * PANEL,
                           PANEL_END(j, to) - j, chunk->count - p * PANEL);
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
        if (present <= 0) {
            for (long j = 0; WHOLE_PANELS && j < width; j++)
                STORE((vec)(0), delta + j * PANEL);
            continue;
        }
        if (net->y) {
            #pragma unroll 1
            for (long i = 0; i < LANES; i++) {
                const long row = row_at(net, chunk->first + MIN(s + i, chunk->count - 1));
                spare[i] = i < present ? sample_weight(net, row) : 0;
% if spec.head.labels:
                spare[LANES + i] = net->y[row];
            }
            for (long j = 0; j < width; j++)
                STORE(LOAD(spare + LANES) == (real)j ? (vec)(1) : (vec)(0), delta + j * PANEL);
% else:
                #pragma unroll 1
                for (long j = 0; j < width; j++)
                    delta[j * PANEL + i] = target(net, row, j, width);
            }
% endif
            loss += loss_gradients(z, (__global vec *)delta, VECTORS, width, LOAD(spare), net->settings.loss_parameter);
        }
        if (outputs) {
            const Softmax softmax = softmax_of(z, VECTORS, width);
            for (long j = 0; j < width; j++) {
                STORE(prediction(z[j * VECTORS], softmax), spare);
                #pragma unroll 1
                for (long i = 0; i < present; i++)
                    outputs[(chunk->first + s + i) * width + j] = spare[i];
            }
        }
    }
    return sum_lanes(loss);
}

// Runs a range of stages on one chunk, as a `member` of a team. Returns the loss, as the epoch's counts it.
OUTLINE real run_stages(const Net *net, const Chunk *chunk, const Sink *sink, __global real *outputs,
                        __global const Stage *stage, __global const Stage *end, const long member, const long members)
{
    real loss = 0, replayed = 0;
    for (; stage < end; stage++) {
        const int action = stage->action, l = stage->layer;
        const ulong start = START_CLOCK(sink->clocks);
        if (action == GATHER)
% if spec.reads_entries:
            replayed += ${spec.kinds_that("reads_entries")[0]}_gather(net, chunk, sink, member, members);
% elif spec.kinds_that("reads_rows"):
            continue;
% else:
            gather(net, chunk);
% endif
        else if (action == FORWARD)
            ${network.by_kind(spec, "forward", "net->layers[l]", "net, chunk, l")};
        else if (action == HEAD)
            loss += chunk->part ? 0 : head(net, chunk, outputs);
        else if (action == BACKWARD)
            ${network.by_kind(spec, "backward", "net->layers[l]", "net, chunk, l")};
        else
            loss += ${network.by_kind(spec, "gradient", "net->layers[l]", "net, chunk, l, sink, member, members")};
        if (action == FORWARD && net->learning && l + 1 < net->depth
            && !${network.kind_that(spec, "reads_rows", "net->layers[l]")}
            && !${network.kind_that(spec, "reads_by_sample", "net->layers[l + 1]")})
            keep_by_unit(chunk, net->layers[l]);
        stop_clock(sink->clocks, action * net->depth + l, start, member ? 0 : chunk->count);
    }
    return sink->step.share * loss + replayed;
}

// Takes the validation rows from `first` to `end` as far as the head. It has `scratch` for two panels.
OUTLINE real validate(Net net, __global const Stage *stages, __global real *scratch, const long units,
                      __global real *spare, __global real *outputs, const real share, long first, const long end,
                      __global ulong *clocks)
{
    const Sink sink = {{0, 0, share, 0}, 0, 0, clocks};
    const long capacity = 2 * PANEL, area = units * (capacity + 1);
    net.learning = net.settings.dropout = 0;
    real loss = 0;
    for (; first < end; first += capacity) {
        const long count = MIN(capacity, end - first);
        const Chunk chunk = {scratch, scratch + area, scratch + 2 * area, spare, capacity, first, count,
                             0, CEIL_DIV(count, PANEL), 0, 1};
        loss += run_stages(&net, &chunk, &sink, outputs, stages, stages + net.depth + 2, 0, 1);
    }
    return loss;
}

// A batch is taken `span` samples at a time through the first `repeated` of the `schedule`'s phases. If
// that leaves one of its `batch_phases`, the schedule's last ends it. Item i is member
// i % (sample_parts · unit_parts) of its team. `spares` has each item's own working memory.
//
// In a cohort, a thread takes one of the `models` after the other. Or there is a `board` for each, and
// each has as many threads as `parts`.
__kernel void run(${network.arguments()},
    __global real *scratch, const long area, const long capacity,
    __global real *spares, const long spare_size,
    __global real *gradients, __global real *outputs, const int teams, __global const int *stages,
    __global const int *schedule, const int repeated, const int has_ending, const long batch_phases,
% if spec.is_cohort:
    __global uint *tickets, const uint first_ticket, const uint model_count,
% endif
    ${epochs.arguments()}${phases.arguments()}, const long span, const long batch, const long total, const long rows,
    __global ulong *clocks)
{
    clocks += clocks ? get_group_id(0) * 2 * (ACTIONS * depth + 1) : 0;
% if spec.is_cohort:
    const uint place = get_group_id(0) / parts;
    scratch += place * 3 * area * teams;
    spares += place * parts * spare_size;
    board += board ? place * (parts + 1) * BOARD_LINE : 0;
    do {
        const uint ticket = board ? place : atomic_inc(tickets) - first_ticket;
        if (ticket >= model_count)
            return;
${network.take_model("gradients", "outputs", number="ticket")}
${run_phases()}
${network.leave_model("gradients", "outputs")}
    } while (!board);
% else:
${network.take_model()}
${run_phases()}
% endif
}

<%def name="run_phases()">\
    __global const Stage *list = (__global const Stage *)stages;
    long epoch = 0;
    const ulong launched = START_CLOCK(clocks);
<%phases:each count="${capture(epochs.phases)}" threads="parts">
<%epochs:turn>\
                Net held = net;
                held.x = held_x, held.y = held_y, held.sample_weights = held_weights, held.order = held_order;
                const long units = area / (capacity + 1), panels = CEIL_DIV(held_rows, PANEL);
                held_losses[part] = validate(
                    held, list, held_scratch + part * 3 * units * (2 * PANEL + 1), units, spares + part * spare_size,
                    held_outputs, held_share, panels * part / parts * PANEL, MIN(panels * (part + 1) / parts * PANEL, held_rows), clocks);\
</%epochs:turn>
        const long number = at / batch_phases, turn = at % batch_phases;
        const int is_ending = has_ending && turn == batch_phases - 1;
        const Phase now = ((__global const Phase *)schedule)[is_ending ? repeated : turn % repeated];
        const long batch_end = MIN((number + 1) * batch, total);
        const long start = number * batch + (is_ending ? 0 : turn / repeated * span);
        const long end = MIN(MIN(batch_end, rows), is_ending ? rows : start + span);
        const int members = now.sample_parts * now.unit_parts, items = teams * members;
        if (part >= items || start >= end)
            continue;
        const int team = part / members, member = part % members, slice = member / now.unit_parts;
        const int updates = list[now.end_stage - 1].action == UPDATE, end_of_chunk = now.end_stage - updates;
        const Step step = net.steps[number];
        const Sink sink = {step, gradients ? gradients + team * size : 0, number, clocks};
        const long vecs = CEIL_DIV(end - start, LANES), stop = MIN(start + vecs * (team + 1) / teams * LANES, end);
        __global real *mine = scratch + 3 * team * area;
        Chunk chunk = {mine, mine + area, mine + 2 * area, spares + part * spare_size, capacity,
                       start + vecs * team / teams * LANES, 0, 0, 0, member % now.unit_parts, now.unit_parts};
        for (; now.first_stage < end_of_chunk && chunk.first < stop; chunk.first += capacity) {
            chunk.count = MIN(capacity, stop - chunk.first);
            chunk.first_panel = CEIL_DIV(chunk.count, PANEL) * slice / now.sample_parts;
            chunk.last_panel = CEIL_DIV(chunk.count, PANEL) * (slice + 1) / now.sample_parts;
            tally(tallies, part, run_stages(&net, &chunk, &sink, outputs, list + now.first_stage,
                                            list + end_of_chunk, member, members));
        }
        if (updates && gradients && end == batch_end) {
            const long count = (size - DEFERRED) / LANES;
            const ulong began = START_CLOCK(clocks);
            vec penalty = (vec)(0);
            for (long v = count * part / items; v < count * (part + 1) / items; v++)
                penalty += update_by_parts(&net, step, gradients, teams, DEFERRED + v * LANES);
            tally(tallies, part, sum_lanes(penalty) * step.share);
% if spec.reads_entries:
            if (stamps)
                tally(tallies, part, ${spec.kinds_that("reads_entries")[0]}_update(&net, &sink, batch_end == total, part, items));
% endif
            stop_clock(clocks, UPDATE * depth, began, 1);
        }
</%phases:each>
    stop_clock(clocks, ACTIONS * depth, launched, 0);\
</%def>
