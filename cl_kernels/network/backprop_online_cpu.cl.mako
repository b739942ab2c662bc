## Backprop for batches of a few samples on CPUs, many batches in one launch. See rows_cpu.mako.
##
## A batch is a series of phases: each layer forward, the head, and each layer backward with its step.
## A work-item is a thread, and takes a part of every phase (lib/phases.mako). The parts are fixed, so
## the result does not depend on which thread takes which. Parameters: spec, actions, lanes, most_rows, has_loop.
<%namespace name="network" file="/network/layout.mako"/>
<%namespace name="few" file="/network/rows_cpu.mako"/>
<%namespace name="phases" file="/lib/phases.mako"/>
<%namespace name="epochs" file="/training/loop_cpu.mako"/>
${few.declare(spec, lanes, most_rows, True)}
${epochs.declare()}
enum { ${", ".join(actions)}, ACTIONS };

// Fetches the samples from position `first` on, as far as `end`.
OUTLINE void gather(const Net *net, const Rows *rows, const long first, const long end)
{
    const long width = net->layers[0].fan_in;
    for (long s = 0; s < end - first; s++) {
        const long row = row_at(net, first + s);
        __global real *restrict to = ACTS(s, 0);
% if spec.sparse:
        for (long k = 0; k < width; k += LANES)
            STORE((vec)(0), to + k);
        for (long e = net->row_starts[row]; e < net->row_starts[row + 1]; e++)
            to[net->columns[e]] = net->x[e];
% else:
        long k = 0;
        for (; k + LANES <= width; k += LANES)
            STORE(LOAD(net->x + row * width + k), to + k);
        #pragma unroll 1
        for (; k < width; k++)
            to[k] = net->x[row * width + k];
% endif
    }
}

// Sets the last deltas, and returns the loss. `spare` has two vecs for each output.
OUTLINE real head(const Net *net, const Rows *rows, __global vec *spare)
{
    const Layer last = net->layers[net->depth - 1];
    const long width = last.fan_out;
    __global vec *z = spare, *delta = spare + width;
    vec loss = (vec)(0);
    for (int first = 0; first < rows->count; first += LANES) {
        const int count = MIN(LANES, rows->count - first);
        vec weight = (vec)(0);
        lay_across(rows, last, first, z);
        #pragma unroll 1
        for (int s = 0; s < count; s++) {
            const long row = row_at(net, rows->first + first + s);
            weight = TO_VEC(LANE_NUMBERS) == (real)s ? (vec)(sample_weight(net, row)) : weight;
            #pragma unroll 1
            for (long j = 0; j < width; j++)
                delta[j] = TO_VEC(LANE_NUMBERS) >= (real)s ? (vec)(target(net, row, j, width)) : delta[j];
        }
        loss += loss_gradients(z, delta, 1, width, weight, net->settings.loss_parameter);
        #pragma unroll 1
        for (int s = 0; s < count; s++)
            #pragma unroll 1
            for (long j = 0; j < width; j++)
                *DELTAS(first + s, last.outputs + j) = ((__global real *)(delta + j))[s];
    }
    return sum_lanes(loss);
}

// Sums this part's deltas of a layer from the `backs` of the one above, and clears its own `backs`.
OUTLINE void prepare_backward(const Net *net, const Rows *rows, const int l)
{
    const Layer layer = net->layers[l];
    const long from = FIRST_UNIT(layer.fan_out), to = l + 1 < net->depth ? LAST_UNIT(layer.fan_out) : 0;
    for (int s = 0; s < rows->count; s++) {
        for (long j = from; j < to; j += LANES) {
            __global vec *delta = (__global vec *)DELTAS(s, layer.outputs + j);
            vec sum = (vec)(0);
            #pragma unroll 1
            for (int part = 0; part < rows->parts; part++)
                sum += LOAD(BACKS(part, s, layer.outputs + j));
            sum *= slope(net, layer, UNITS_FROM(j), POSITION(s), LOAD(ACTS(s, layer.outputs + j)), delta);
            *delta = first_lanes(sum, layer.fan_out - j);
        }
        for (long k = 0; k < layer.fan_in; k += LANES)
            STORE((vec)(0), BACKS(rows->part, s, layer.inputs + k));
    }
}

// Trains on `total` samples. `scratch` is zero at the very start.
__kernel void run(${network.arguments()},
    __global real *scratch, const long units, __global real *spare,
    ${epochs.arguments()}${phases.arguments()},
    const long total, const int batch, __global ulong *clocks)
{
    clocks += clocks ? get_group_id(0) * 2 * (ACTIONS * depth + 1) : 0;
    const ulong launched = START_CLOCK(clocks);
    Net net = NET;
    const int stages = 2 * depth + 2, is_plain = net.settings.momentum == 0 && net.settings.alpha == 0;
    Rows rows = {scratch, scratch + MOST_ROWS * units, scratch + 2 * MOST_ROWS * units, units, 0, 0, 0, parts};
    long epoch = 0, number = first_phase / stages;
<%phases:each count="${capture(epochs.phases)}">
<%epochs:turn></%epochs:turn>
        // This finds the batch without a division, which would show in such short phases.
        for (number = at < number * stages ? 0 : number; at >= (number + 1) * stages;)
            number++;
        const int stage = at - number * stages;
        const Step step = net.steps[number];
        rows.first = number * batch;
        rows.count = MIN(batch, total - rows.first);
        rows.part = part;
        real loss = 0;
        const ulong start = START_CLOCK(clocks);
        if (stage == 0) {
            if (part == 0)
                gather(&net, &rows, rows.first, rows.first + rows.count);
        } else if (stage <= depth) {
            ${network.by_kind(spec, "row_forward", "net.layers[stage - 1]", "&net, &rows, stage - 1")};
        } else if (stage == depth + 1) {
            loss = part ? 0 : head(&net, &rows, (__global vec *)spare);
        } else {
            // The last step is never plain, so that it leaves the optimiser's true state.
            const int l = stages - 1 - stage, plain = is_plain && rows.first + batch < total;
            prepare_backward(&net, &rows, l);
            loss = ${network.by_kind(spec, "row_backward", "net.layers[l]", "&net, &rows, l, step, plain")};
        }
        if (clocks) {  // A layer's backward pass counts with its gradient.
            const int slot = !stage ? GATHER : stage <= depth ? FORWARD * depth + stage - 1
                             : stage == depth + 1 ? HEAD * depth : GRADIENT * depth + stages - 1 - stage;
            stop_clock(clocks, slot, start, part ? 0 : rows.count);
        }
        if (loss != 0)
            tally(tallies, part * BOARD_LINE, loss * step.share);
</%phases:each>
    stop_clock(clocks, ACTIONS * depth, launched, 0);
}
