## A restricted Boltzmann machine's steps for CPUs, on square blocks (rbm/blocks_cpu.mako).
##
## A work-item is a thread. In each phase (lib/phases.mako) it runs a stretch of a batch's steps, on its
## share of the units and of the rows. No sum is cut between threads, so their number does not change a result.
##
## Visible units come in `across` bands, hidden ones in `panels`, and a batch's rows in `chunks`.
##   state, velocity   blocks [panel][band] of visible × hidden weights, then hidden and visible biases
##   visible           blocks [phase][chunk][band]; `masks` has their row masks and column masks
##   hidden            blocks [phase][chunk][panel]: sums, then probabilities times the phase's share
##   chain             blocks [chunk][panel]
## Units past the last are zero throughout. Parameters: dtype, tile, vectors, constants, has_loop.
<%namespace name="rbm" file="/rbm/steps.mako"/>
<%namespace name="blocks" file="/rbm/blocks_cpu.mako"/>
<%namespace name="single" file="/rbm/one_row_cpu.mako"/>
<%namespace name="sharing" file="/lib/phases.mako"/>
<%namespace name="judging" file="/training/judge.mako"/>
${rbm.declare(dtype, tile.lanes, constants)}
${judging.declare("double") if has_loop else ""}
${sharing.declare()}
${blocks.declare(tile, vectors)}

typedef struct { int first_step, end_step, unit_parts, row_parts; } Stretch;

typedef struct {
    long inputs, units, across, panels, chunks;
    __global real *state, *velocity, *chain, *visible, *hidden, *turned;
    __global uint *masks, *chain_masks;
    int unit_part, unit_parts, row_part, row_parts;
    Batch batch;
} Work;

#define WEIGHTS(panel, band) (((panel) * w->across + (band)) * BLOCK)
#define HIDDEN_BIAS(panel) (WEIGHTS(w->panels, 0) + (panel) * SIDE)
#define VISIBLE_BIAS(band) (HIDDEN_BIAS(w->panels) + (band) * SIDE)
#define PLACE(phase, chunk, band) (((phase) * w->chunks + (chunk)) * w->across + (band))
#define VISIBLE(phase, chunk, band) (w->visible + PLACE(phase, chunk, band) * BLOCK)
#define ROW_MASKS(phase, chunk, band) (w->masks + PLACE(phase, chunk, band) * 2 * MASKS)
#define COLUMN_MASKS(phase, chunk, band) (ROW_MASKS(phase, chunk, band) + MASKS)
#define HIDDEN(phase, chunk, panel) (w->hidden + (((phase) * w->chunks + (chunk)) * w->panels + (panel)) * BLOCK)
#define CHAIN(chunk, panel) (w->chain + ((chunk) * w->panels + (panel)) * BLOCK)
#define CHAIN_MASKS(chunk, panel) (w->chain_masks + ((chunk) * w->panels + (panel)) * MASKS)

// How many of `count` lie in one block.
#define WITHIN(count, block) MIN(SIDE, (count) - (block) * SIDE)
#define ROWS(phase, chunk) WITHIN(w->batch.rows[phase], chunk)
#define POSITION(chunk, r) (w->batch.first + (chunk) * SIDE + (r))
#define CUT(count, part, parts) ((parts) == 1 ? (count) * (part) : (count) * (part) / (parts))
#define EACH(i, count, part, parts) ${"\\"}
    for (long i = CUT(count, part, parts), i##_end = CUT(count, (part) + 1, parts); i < i##_end; i++)
#define MY_UNITS(i, count) EACH(i, count, w->unit_part, w->unit_parts)
#define MY_CHUNKS(phase) ${"\\"}
    EACH(chunk, w->chunks, w->row_part, w->row_parts) if (ROWS(phase, chunk) > 0)

// Copies rows of a dense matrix, from position `first`, into a block, with zeros past `width`.
OUTLINE void read_block(__global real *restrict block, __global const real *restrict x, const long stride,
                        const Source from, const long first, const long rows, const long width)
{
    for (long r = 0; r < rows; r++, block += SIDE) {
        __global const real *source = x + row_at(from, first + r) * stride;
        long j = 0;
        for (; j + LANES <= width; j += LANES) {
            PREFETCH(source + SIDE + j);
            STORE(LOAD(source + j), block + j);
        }
        for (long k = j; k < SIDE; k += LANES)
            STORE((vec)(0), block + k);
        for (; j < width; j++)
            block[j] = source[j];
    }
}

OUTLINE void write_block(__global real *restrict target, const long stride,
                         __global const real *restrict block, const long rows, const long width)
{
    for (long r = 0; r < rows; r++, target += stride, block += SIDE) {
        long j = 0;
        for (; j + LANES <= width; j += LANES)
            STORE(LOAD(block + j), target + j);
        #pragma unroll 1
        for (; j < width; j++)
            target[j] = block[j];
    }
}

OUTLINE void read_visible(const Work *w, __global const real *x, __global const int *columns,
                          __global const long *row_starts, const Source from, const int marks)
{
    MY_CHUNKS(DATA)
        MY_UNITS(band, w->across) {
            __global real *block = VISIBLE(DATA, chunk, band);
            const long rows = ROWS(DATA, chunk), left = band * SIDE;
            if (!row_starts)
                read_block(block, x + left, w->inputs, from, POSITION(chunk, 0), rows,
                           WITHIN(w->inputs, band));
            for (long r = 0; row_starts && r < rows; r++) {
                for (int j = 0; j < SIDE; j += LANES)
                    STORE((vec)(0), block + r * SIDE + j);
                const long row = row_at(from, POSITION(chunk, r)), end = row_starts[row + 1];
                for (long e = entry_from(columns, row_starts[row], end, left);
                     e < end && columns[e] - left < SIDE; e++)
                    block[r * SIDE + columns[e] - left] = x[e];
            }
            if (marks)
                mark(block, rows, ROW_MASKS(DATA, chunk, band), COLUMN_MASKS(DATA, chunk, band));
        }
}

// 1 for the lanes that hold a unit, of the `width` in a block, and 0 for the rest.
INLINE vec present(const long j, const long width)
{
    return TO_VEC(LANE_NUMBERS + (uint)j) < (real)width ? (vec)(1) : (vec)(0);
}

OUTLINE void go_up(const Work *w, const Step step, const uint key)
{
    MY_UNITS(panel, w->panels) {
        for (int phase = step.first_phase; phase <= step.last_phase; phase++)
            MY_CHUNKS(phase) {
                __global real *sums = HIDDEN(phase, chunk, panel), *chain = CHAIN(chunk, panel);
                const long rows = ROWS(phase, chunk);
                fill(sums, rows, w->state + HIDDEN_BIAS(panel));
                for (long band = 0; band < w->across; band++) {
                    __global const real *weights = w->state + WEIGHTS(panel, band);
                    add_product(sums, VISIBLE(phase, chunk, band), ROW_MASKS(phase, chunk, band),
                                weights, rows, WITHIN(w->inputs, band), weights + BLOCK);
                }
                if (step.outcome == SUMS)
                    continue;
                const int outcome = phase == step.last_phase ? step.outcome : NOTHING;
                for (long j = 0; j < WITHIN(w->units, panel); j += LANES) {
                    const uvec unit = LANE_NUMBERS + (uint)(panel * SIDE + j);
                    const vec there = present(j, WITHIN(w->units, panel));
                    for (long r = 0; r < rows; r++) {
                        const vec probability = there * logistic_of(LOAD(sums + r * SIDE + j));
                        STORE(probability * w->batch.shares[phase], sums + r * SIDE + j);
                        if (outcome == MEAN)
                            STORE(probability, chain + r * SIDE + j);
                        if (outcome == SAMPLE)
                            STORE(flipped_coin(probability, key, POSITION(chunk, r), unit), chain + r * SIDE + j);
                    }
                }
            }
    }
}

OUTLINE void activate_visible(__global real *sums, const long rows, const long first, const long band,
                            const long width, const int gaussian, const int sample, const uint key)
{
    for (long j = 0; j < width; j += LANES) {
        const uvec unit = LANE_NUMBERS + (uint)(band * SIDE + j);
        const vec there = present(j, width);
        __global real *z = sums + j;
        if (gaussian)
            for (long r = 0; sample && r < rows; r++, z += SIDE)
                STORE(LOAD(z) + there * noise(key, first + r, unit), z);
        else if (sample)
            for (long r = 0; r < rows; r++, z += SIDE)
                STORE(there * flipped_coin(quick_logistic(LOAD(z)), key, first + r, unit), z);
        else
            for (long r = 0; r < rows; r++, z += SIDE)
                STORE(there * logistic_of(LOAD(z)), z);
    }
}

OUTLINE void go_down(const Work *w, const Step step, const uint key, const int gaussian)
{
    MY_CHUNKS(MODEL)
        for (long panel = 0; panel < w->panels; panel++)
            mark(CHAIN(chunk, panel), ROWS(MODEL, chunk), CHAIN_MASKS(chunk, panel), 0);
    MY_UNITS(band, w->across) {
        MY_CHUNKS(MODEL)
            fill(VISIBLE(MODEL, chunk, band), ROWS(MODEL, chunk), w->state + VISIBLE_BIAS(band));
        for (long panel = 0; panel < w->panels; panel++) {
            const long next = panel + 1 < w->panels ? WEIGHTS(panel + 1, band) : WEIGHTS(0, band + 1);
            transpose(w->turned, w->state + WEIGHTS(panel, band), WITHIN(w->units, panel));
            MY_CHUNKS(MODEL)
                add_product(VISIBLE(MODEL, chunk, band), CHAIN(chunk, panel), CHAIN_MASKS(chunk, panel),
                            w->turned, ROWS(MODEL, chunk), WITHIN(w->units, panel), w->state + next);
        }
        MY_CHUNKS(MODEL) {
            __global real *block = VISIBLE(MODEL, chunk, band);
            activate_visible(block, ROWS(MODEL, chunk), POSITION(chunk, 0), band, WITHIN(w->inputs, band),
                           gaussian, step.outcome == SAMPLE, key);
            mark(block, ROWS(MODEL, chunk), ROW_MASKS(MODEL, chunk, band), COLUMN_MASKS(MODEL, chunk, band));
        }
    }
}

// Readies `count` parameters for an update, and returns what the gradient is to be added to.
OUTLINE __global real *begin_update(const Work *w, const long place, const long count,
                                    const real momentum, const real shrink)
{
    __global real *value = w->state + place;
    if (w->velocity) {
        __global real *speed = w->velocity + place;
        for (long i = 0; i < count; i += LANES)
            STORE(momentum * LOAD(speed + i) - shrink * LOAD(value + i), speed + i);
        return speed;
    }
    for (long i = 0; shrink != 0 && i < count; i += LANES)
        STORE(LOAD(value + i) - shrink * LOAD(value + i), value + i);
    return value;
}

INLINE void end_update(const Work *w, const long place, const long count)
{
    for (long i = place; w->velocity && i < place + count; i += LANES)
        STORE(LOAD(w->state + i) + LOAD(w->velocity + i), w->state + i);
}

// Moves the biases of one band of visible units, or of one panel of hidden ones.
OUTLINE void update_biases(const Work *w, const int visible, const long block, const real momentum)
{
    const long place = visible ? VISIBLE_BIAS(block) : HIDDEN_BIAS(block);
    __global real *target = begin_update(w, place, SIDE, momentum, 0);
    vec ${", ".join(f"sum{v} = 0" for v in range(vectors))};
    for (int phase = DATA; phase <= MODEL; phase++)
        for (long chunk = 0; ROWS(phase, chunk) > 0; chunk++) {
            __global const real *row = visible ? VISIBLE(phase, chunk, block) : HIDDEN(phase, chunk, block);
            const real share = visible ? w->batch.shares[phase] : 1;
            for (long r = ROWS(phase, chunk); r > 0; r--, row += SIDE) {
% for v in range(vectors):
                sum${v} += share * LOAD(row + ${v} * LANES);
% endfor
            }
        }
% for v in range(vectors):
    STORE(LOAD(target + ${v} * LANES) + sum${v}, target + ${v} * LANES);
% endfor
    end_update(w, place, SIDE);
}

// Here the row parts share the bands, since every weight needs all the rows.
OUTLINE void update(const Work *w, const real momentum, const real shrink)
{
    MY_UNITS(panel, w->panels) {
        EACH(band, w->across, w->row_part, w->row_parts) {
            const long place = WEIGHTS(panel, band), height = WITHIN(w->inputs, band);
            __global real *target = begin_update(w, place, height * SIDE, momentum, shrink);
            for (int phase = DATA; phase <= MODEL; phase++)
                for (long chunk = 0; ROWS(phase, chunk) > 0; chunk++)
                    add_transposed_product(target, VISIBLE(phase, chunk, band), COLUMN_MASKS(phase, chunk, band),
                                           HIDDEN(phase, chunk, panel), height, ROWS(phase, chunk),
                                           phase == DATA ? VISIBLE(DATA, chunk, band + 1) : target + BLOCK);
            end_update(w, place, height * SIDE);
        }
        if (w->row_part == 0)
            update_biases(w, 0, panel, momentum);
    }
    EACH(band, w->across, w->row_part * w->unit_parts + w->unit_part, w->row_parts * w->unit_parts)
        update_biases(w, 1, band, momentum);
}

${single.declare(tile.lanes, vectors)}

OUTLINE real squared_error(const Work *w, const long chunk, const long r)
{
    vec sum = 0;
    for (long band = 0; band < w->across; band++)
        for (long j = r * SIDE; j < (r + 1) * SIDE; j += LANES) {
            const vec gap = LOAD(VISIBLE(DATA, chunk, band) + j) - LOAD(VISIBLE(MODEL, chunk, band) + j);
            sum += gap * gap;
        }
    return sum_lanes(sum) / w->inputs;
}

// The pseudo-likelihood if a unit is to be flipped, and else minus a Gaussian machine's free energy.
OUTLINE real score(const Work *w, const long chunk, const long r, __global const int *flips)
{
    const long flip = flips ? flips[POSITION(chunk, r)] : 0, band = flip / SIDE, k = flip % SIDE;
    const real change = 1 - 2 * VISIBLE(DATA, chunk, band)[r * SIDE + k];
    vec sum = 0;
    for (long panel = 0; panel < w->panels; panel++)
        for (long j = 0; j < WITHIN(w->units, panel); j += LANES) {
            const vec z = LOAD(HIDDEN(DATA, chunk, panel) + r * SIDE + j);
            const vec weight = LOAD(w->state + WEIGHTS(panel, band) + k * SIDE + j);
            const vec term = flips ? softplus(z + change * weight) - softplus(z) : softplus(z);
            sum += present(j, WITHIN(w->units, panel)) * term;
        }
    if (flips)
        return pseudo_likelihood(sum_lanes(sum) + change * w->state[VISIBLE_BIAS(0) + flip], w->inputs);
    for (long band = 0; band < w->across; band++)
        for (long j = 0; j < SIDE; j += LANES) {
            const vec gap = LOAD(VISIBLE(DATA, chunk, band) + r * SIDE + j) - LOAD(w->state + VISIBLE_BIAS(band) + j);
            sum -= R(0.5) * gap * gap;
        }
    return sum_lanes(sum);
}

// With a `log`, one thread runs whole epochs of `epoch_phases`, with so many `draws`. Each ends with the
// schedule's last stretch for each block of the `error_rows`, and is then judged by their errors.
__kernel void run(${rbm.arguments()}, __global uint *masks,
    __global real *spare_blocks, __global uint *spare_masks, __global const int *schedule, const int stretches,
% if has_loop:
    __global double *log, const long epoch_phases, const uint draws,
    __global const int *error_order, const long error_rows, __global real *error_chain,
% endif
    ${sharing.arguments()})
{
    const long panels = CEIL_DIV(units, SIDE), chunks = CEIL_DIV(batch, SIDE);
<%sharing:each>
        long at = first_phase + phase;
        Source from = {order, origin, total, key, shuffle_bits};
% if has_loop:
        if (log && ((__global Standing *)log)->is_halted != 0)
            break;
        if (log) {
            from.key += (uint)(at / epoch_phases) * draws * 0x9e3779b9u;
            at %= epoch_phases;
        }
% endif
        Stretch now = ((__global const Stretch *)schedule)[at % stretches];
        Work work = {inputs, units, CEIL_DIV(inputs, SIDE), panels, chunks,
                     state, velocity, chain, visible, hidden, spare_blocks + part * BLOCK,
                     masks, spare_masks + part * chunks * panels * MASKS,
                     part % now.unit_parts, now.unit_parts, part / now.unit_parts, now.row_parts,
                     batch_at(at / stretches, batch, total, chains, rate)};
        const Work *w = &work;
% if has_loop:
        const long block = at - CEIL_DIV(total, batch) * stretches;
        if (log && block >= 0) {
            now = ((__global const Stretch *)schedule)[stretches];
            from = (Source){error_order, 0, 0, 0, 0};
            work.chain = error_chain;
            work.batch = batch_at(block, SIDE, error_rows, 0, 0);
        }
% endif
        const int is_one_row = batch == 1 && work.batch.shares[DATA] != 0;
        for (int s = now.first_step; s < now.end_step && work.row_part < now.row_parts; s++) {
            const Step step = ((__global const Step *)table)[s];
            if (is_one_row && step.action != READ_VISIBLE) {
                step_one_row(w, step, key_of(from.key, step), gaussian, momentum, rate * decay);
                continue;
            }
            switch (step.action) {
            case READ_VISIBLE:
                read_visible(w, x, columns, row_starts, from, !is_one_row);
                break;
            case READ_HIDDEN:
                MY_CHUNKS(DATA)
                    for (long panel = 0; panel < panels; panel++)
                        read_block(CHAIN(chunk, panel), x + panel * SIDE, units, from,
                                   POSITION(chunk, 0), ROWS(DATA, chunk), WITHIN(units, panel));
                break;
            case UP:
                go_up(w, step, key_of(from.key, step));
                break;
            case DOWN:
                go_down(w, step, key_of(from.key, step), gaussian);
                break;
            case UPDATE:
                update(w, momentum, rate * decay);
                break;
            case WRITE_VISIBLE:
                MY_CHUNKS(DATA)
                    for (long band = 0; band < w->across; band++)
                        write_block(out + POSITION(chunk, 0) * inputs + band * SIDE, inputs,
                                    VISIBLE(MODEL, chunk, band), ROWS(DATA, chunk), WITHIN(inputs, band));
                break;
            case WRITE_HIDDEN:
                MY_CHUNKS(DATA)
                    for (long panel = 0; panel < panels; panel++)
                        write_block(out + POSITION(chunk, 0) * units + panel * SIDE, units,
                                    CHAIN(chunk, panel), ROWS(DATA, chunk), WITHIN(units, panel));
                break;
            default:
                MY_CHUNKS(DATA)
                    for (long r = 0; r < ROWS(DATA, chunk); r++)
                        out[POSITION(chunk, r)] =
                            step.action == WRITE_ERROR ? squared_error(w, chunk, r) : score(w, chunk, r, flips);
            }
        }
% if has_loop:
        if (log && at == epoch_phases - 1)
            judge_epoch(log, 1, 0, take_sum(out, error_rows, 0, 1), 0, 0);
% endif
</%sharing:each>
}
