## A dense first layer that reads the stored entries of a CSR matrix. layers/sparse_input.py is the host's
## side of it. Its weights lie as [fan_in][weights_stride], at the very start of the state.
##
## A batch adds its gradient to the rows of `gradients` that its entries name, and moves no weight. A row
## catches up when it is next needed: it takes the step with that gradient, and then every later step with a
## gradient of zero, as a dense layer would have. Each step also brings one in ROUND of all rows up to date,
## so that no row has far to go, and a pass ends by doing that for all.
##
## A row's stamp is twice the steps that it has taken, plus 1 if a gradient waits. Stamps are zero between
## passes. Without `stamps`, rows do not wait, and the network's own update moves them.
<%namespace name="scalar" file="/network/units.mako"/>
<%namespace name="matrices" file="/sparse/matrix.mako"/>

<%def name="replay()">
#define ROUND 64

// Brings `count` vecs of a row up to step `now`. Returns their penalty, as the epoch's loss counts it.
INLINE vec replay(const Net *net, __global real *gradients, const long place, const long count,
                  const uint stamp, const uint now)
{
    __global vec *w = (__global vec *)(net->state + place), *waiting = (__global vec *)(gradients + place);
    const Settings settings = net->settings;
    const long apart = net->size / LANES;
    vec loss = (vec)(0);
    uint number = stamp / 2;
    if (stamp % 2) {
        const Step step = net->steps[number++];
        #pragma unroll 1
        for (long v = 0; v < count; v++) {
            loss += step.share * update(w + v, apart, settings, step, waiting[v], 1);
            waiting[v] = (vec)(0);
        }
    }
% if not spec.is_lazy:
    for (; number < now; number++) {
        const Step step = net->steps[number];
        vec penalty = (vec)(0);
        #pragma unroll 1
        for (long v = 0; v < count; v++)
            penalty += update(w + v, apart, settings, step, (vec)(0), 1);
        loss += step.share * penalty;
    }
% endif
    return loss;
}

// Those of the rows from..to that catch up after step `number`.
INLINE void due_rows(const uint number, const int is_last, long *from, long *to)
{
    const long first = *from, count = *to - first;
    if (!is_last) {
        *from = first + count * (number % ROUND) / ROUND;
        *to = ${"*from" if spec.is_lazy else "first + count * (number % ROUND + 1) / ROUND"};
    }
}
</%def>

<%def name="sum_rows()">
INLINE void prefetch_row(__global const real *row, const long count)
{
    #pragma unroll 1
    for (long j = 0; j < count + 64 / sizeof(real) - 1; j += 64 / sizeof(real))
        PREFETCH(row + j);
}

// Sets `sums` from unit `from` to unit `to`, in whole vecs, to one sample's sums without the biases.
OUTLINE void sum_rows(const Net *net, const long row, const long from, const long to, __global real *restrict sums)
{
    const long stride = net->layers[0].weights_stride, end = net->row_starts[row + 1];
    __global const real *weights = net->state;
    for (long j = from; j < to; j += LANES)
        STORE((vec)(0), sums + j);
    for (long e = net->row_starts[row]; e < end; e += 4) {
% for i in range(4):
        prefetch_row(weights + net->columns[MIN(e + ${8 + i}, end - 1)] * stride + from, to - from);
        __global const real *w${i} = weights + net->columns[MIN(e + ${i}, end - 1)] * stride;
        const real x${i} = e + ${i} < end ? net->x[e + ${i}] : 0;
% endfor
        #pragma unroll 1
        for (long j = from; j < to; j += LANES)
            STORE(LOAD(sums + j)${"".join(f" + x{i} * LOAD(w{i} + j)" for i in range(4))}, sums + j);
    }
}
</%def>

## For backprop_cpu. The units that another kind has for its inputs hold a row of sums, or of deltas, for each sample.
<%def name="cpu()">
${replay()}
${sum_rows()}
#define SAMPLE_OF(area, s) (chunk->area + (s) * PADDED(layer.fan_out))
#define LISTED 256
#define AHEAD 4  // entries whose rows are being fetched

// Lists those of the entries from `*e` to `end` whose rows are this member's, until the list is full.
INLINE int own_entries(const Net *net, long *e, const long end, const uint member, const uint members, long *list)
{
    int count = 0;
    #pragma unroll 1
    for (; *e < end && count < LISTED; ++*e) {
        list[count] = *e;
        count += (ulong)(net->columns[*e] / 16 * 2654435761u) * members >> 32 == member;
    }
    return count;
}

## Runs its body for each `list` of `count` entries of each sample `s`.
<%def name="each_list()">\
    for (long s = 0; s < chunk->count; s++)
        for (long row = row_at(net, chunk->first + s), e = net->row_starts[row]; e < net->row_starts[row + 1];) {
            long list[LISTED];
            int count = own_entries(net, &e, net->row_starts[row + 1], member, members, list);
${caller.body()}
        }
</%def>

// The rows that the chunk reads catch up. Returns their penalty.
OUTLINE real sparse_input_gather(const Net *net, const Chunk *chunk, const Sink *sink, const uint member, const uint members)
{
    const long stride = net->layers[0].weights_stride;
    const uint now = sink->number;
    vec loss = (vec)(0);
    if (!net->stamps)
        return 0;
<%call expr="each_list()">\
            int behind = 0;
            for (int i = 0; i < count; i++) {
                const long k = list[behind] = net->columns[list[i]];
                behind += net->stamps[k] != 2 * now + 1;
            }
            for (int i = -1; i < behind; i++) {
                for (int array = 0; i + 1 < behind && array < 4; array++)
                    prefetch_row((array < 3 ? net->state + array * net->size : sink->gradients) + list[i + 1] * stride, stride);
                if (i < 0)
                    continue;
                loss += replay(net, sink->gradients, list[i] * stride, stride / LANES, net->stamps[list[i]], now);
                net->stamps[list[i]] = 2 * now + 1;
            }
</%call>
    return sum_lanes(loss);
}

OUTLINE void sparse_input_forward(const Net *net, const Chunk *chunk, const int l)
{
    const Layer layer = net->layers[0];
    const long from = FIRST_UNIT(layer.fan_out), to = LAST_UNIT(layer.fan_out);
    for (long p = chunk->first_panel; p < chunk->last_panel; p++) {
        for (long s = p * PANEL; s < (p + 1) * PANEL; s++) {
            if (s < chunk->count)
                sum_rows(net, row_at(net, chunk->first + s), from, to, SAMPLE_OF(acts, s));
            for (long j = from; j < to; j += PANEL)
                for (int v = 0; v < VECTORS; v++)
                    STORE(s < chunk->count ? LOAD(SAMPLE_OF(acts, s) + j + v * LANES) : (vec)(0),
                          BY_UNIT(j) + s * PANEL + v * LANES);
        }
        for (long j = from; j < to; j += PANEL)
            transpose_tile(PANEL_OF(acts, layer.outputs, layer.fan_out, p) + j * PANEL, BY_UNIT(j) + p * PANEL * PANEL, PANEL, PANEL);
        #pragma unroll 1
        for (long j = from; j < to; j++) {
            __global vec *out = ROW_OF(acts, layer.outputs, layer.fan_out, p, j);
            __global vec *delta = ROW_OF(deltas, layer.outputs, layer.fan_out, p, j);
            for (int v = 0; v < VECTORS; v++)
                out[v] = activate(net, layer, j, POSITIONS(p, v), out[v] + net->state[layer.biases + j], delta + v);
        }
    }
}

// Nothing lies below it, so it only lays its deltas out by sample.
OUTLINE void sparse_input_backward(const Net *net, const Chunk *chunk, const int l)
{
    const Layer layer = net->layers[0];
    for (long p = chunk->first_panel; p < chunk->last_panel; p++)
        for (long j = FIRST_UNIT(layer.fan_out); j < LAST_UNIT(layer.fan_out); j += PANEL) {
            transpose_tile(BY_UNIT(j) + p * PANEL * PANEL, PANEL_OF(deltas, layer.outputs, layer.fan_out, p) + j * PANEL, PANEL, PANEL);
            for (long s = p * PANEL; s < (p + 1) * PANEL; s++)
                for (int v = 0; v < VECTORS; v++)
                    STORE(LOAD(BY_UNIT(j) + s * PANEL + v * LANES), SAMPLE_OF(deltas, s) + j + v * LANES);
        }
}

OUTLINE real sparse_input_gradient(const Net *net, const Chunk *chunk, const int l, const Sink *sink,
                                   const uint member, const uint members)
{
    const Layer layer = net->layers[0];
    const long stride = layer.weights_stride;
<%call expr="each_list()">\
            __global const real *restrict delta = SAMPLE_OF(deltas, s);
            for (int i = 0; i < count; i++) {
                prefetch_row(sink->gradients + net->columns[list[MIN(i + AHEAD, count - 1)]] * stride, stride);
                __global real *restrict sums = sink->gradients + net->columns[list[i]] * stride;
                const real x = net->x[list[i]];
                #pragma unroll 1
                for (long j = 0; j < stride; j += LANES)
                    STORE(LOAD(sums + j) + x * LOAD(delta + j), sums + j);
            }
</%call>
    bias_gradient(net, chunk, layer, sink, member, members);
    return 0;
}

// Ends a step. Returns the penalty of the rows that catch up.
OUTLINE real sparse_input_update(const Net *net, const Sink *sink, const int is_last, const long member, const long members)
{
    const Layer layer = net->layers[0];
    const long stride = layer.weights_stride;
    long from = layer.fan_in * member / members, to = layer.fan_in * (member + 1) / members;
    vec loss = (vec)(0);
    due_rows(sink->number, is_last, &from, &to);
    for (long k = from; k < to; k++) {
        loss += replay(net, sink->gradients, k * stride, stride / LANES, net->stamps[k], sink->number + 1);
        net->stamps[k] = is_last ? 0 : 2 * (sink->number + 1);
    }
    return sum_lanes(loss);
}
</%def>

## For prediction_rows_cpu.
<%def name="rows_cpu(lanes, learning)">
${sum_rows()}
OUTLINE void sparse_input_row_forward(const Net *net, const Rows *rows, const int l)
{
    const Layer layer = net->layers[0];
    const long from = FIRST_UNIT(layer.fan_out), to = LAST_UNIT(layer.fan_out);
    for (int s = 0; s < rows->count; s++) {
        sum_rows(net, rows->first + s, from, to, ACTS(s, 0));
        for (long j = from; j < to; j += LANES)
            set_outputs(net, rows, layer, s, j, LOAD(ACTS(s, j)) + LOAD(net->state + layer.biases + j));
    }
}
</%def>

## For backprop_gemm_gpu. On the way forwards a work-item owns one unit of one sample. Otherwise a group owns
## a range of the rows and its items share the units, so that each sum has one writer and a fixed order.
<%def name="gpu(chunk)">
${replay()}
${matrices.search("columns_below", "__global", "int")}
#define FIRST_ROW(group) (net.layers[0].fan_in * (group) / (long)get_num_groups(0))
// The first of a sample's entries in the rows of a group, or of later ones.
#define FIRST_ENTRY(row, group) (row_starts[row] ${"\\"}
    + columns_below(columns + row_starts[row], row_starts[row + 1] - row_starts[row], FIRST_ROW(group)))
#define WANTED 0x80000000u  // marks a stamp until its row has caught up

__kernel void sparse_input_gather(${chunk}, __global real *gradients, const long step)
{
    const Net net = NET;
    const Layer layer = net.layers[0];
    const long group = get_group_id(0), from = FIRST_ROW(group), to = FIRST_ROW(group + 1);
    for (long s = get_local_id(0); s < count; s += GROUP) {
        const long row = row_at(&net, first + s);
        for (long e = FIRST_ENTRY(row, group); e < row_starts[row + 1] && columns[e] < to; e++)
            atomic_or(stamps + columns[e], WANTED);
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    real loss = 0;
    for (long k = from; k < to; k++) {
        const uint stamp = stamps[k] - WANTED;
        for (long j = get_local_id(0); stamp < 2 * step && j < layer.fan_out; j += GROUP)
            loss += replay(&net, gradients, k * layer.weights_stride + j, 1, stamp, step);
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    for (long k = from + get_local_id(0); k < to; k += GROUP)
        if (stamps[k] & WANTED)
            stamps[k] = 2 * step + 1;
${scalar.tally_group("loss")}
}

__kernel SLICEABLE void sparse_input_forward(${chunk})
{
    const Net net = NET;
    const Layer layer = net.layers[0];
    const long s = get_global_id(0) / layer.fan_out, j = get_global_id(0) % layer.fan_out, at = AT(layer.outputs + j, s);
    if (s >= count)
        return;
    real sum = 0;
    for (long row = row_at(&net, first + s), e = row_starts[row]; e < row_starts[row + 1]; e++)
        sum += x[e] * state[columns[e] * layer.weights_stride + j];
    acts[at] = activate(&net, layer, j, (uint)(first + s), sum + state[layer.biases + j], deltas + at);
}

__kernel void sparse_input_gradient(${chunk}, __global real *gradients)
{
    const Net net = NET;
    const Layer layer = net.layers[0];
    const long group = get_group_id(0);
    __local long firsts[GROUP], ends[GROUP];
    for (long start = 0; start < count; start += GROUP) {
        const long row = row_at(&net, first + MIN(start + (long)get_local_id(0), count - 1));
        barrier(CLK_LOCAL_MEM_FENCE);
        firsts[get_local_id(0)] = FIRST_ENTRY(row, group);
        ends[get_local_id(0)] = FIRST_ENTRY(row, group + 1);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (long j = get_local_id(0); j < layer.fan_out; j += GROUP)
            for (long s = start; s < MIN(start + GROUP, count); s++)
                for (long e = firsts[s - start]; e < ends[s - start]; e++)
                    gradients[columns[e] * layer.weights_stride + j] += x[e] * deltas[AT(layer.outputs + j, s)];
    }
    for (long j = get_global_id(0); j < layer.fan_out; j += get_global_size(0)) {
        real sum = 0;
        for (long s = 0; s < count; s++)
            sum += deltas[AT(layer.outputs + j, s)];
        gradients[layer.biases + j] += sum;
    }
}

__kernel void sparse_input_update(${chunk}, __global real *gradients, const long step, const int is_last)
{
    const Net net = NET;
    const Layer layer = net.layers[0];
    long from = FIRST_ROW((long)get_group_id(0)), to = FIRST_ROW((long)get_group_id(0) + 1);
    real loss = 0;
    due_rows(step, is_last, &from, &to);
    for (long k = from; k < to; k++)
        for (long j = get_local_id(0); j < layer.fan_out; j += GROUP)
            loss += replay(&net, gradients, k * layer.weights_stride + j, 1, stamps[k], step + 1);
    barrier(CLK_GLOBAL_MEM_FENCE);
    for (long k = from + get_local_id(0); k < to; k += GROUP)
        stamps[k] = is_last ? 0 : 2 * (step + 1);
${scalar.tally_group("loss")}
}
</%def>
