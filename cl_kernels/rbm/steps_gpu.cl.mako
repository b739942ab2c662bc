## A restricted Boltzmann machine's steps for GPUs: a kernel for each, with the logistic function,
## the sampling and the update applied to the tiled product's sums (lib/tile_gpu.mako).
##
##   state, velocity   weights [hidden][visible], then hidden and visible biases
##   visible           [phase][batch][visible]
##   hidden            [phase][batch][hidden]: sums, or probabilities times the phase's share
##   chain             [batch][hidden]
##   pieces            [cut][phase][batch][unit]: the sums of a product that is cut every `span` steps
## A launch does step `s` of batch `number`. Parameters: dtype, tile, constants.
<%namespace name="rbm" file="/rbm/steps.mako"/>
<%namespace name="tiles" file="/lib/tile_gpu.mako"/>
<%namespace name="group" file="/lib/group.mako"/>
<%def name="arguments()">${rbm.arguments()}, const int s, const long number</%def>
<%def name="start()">\
    const Step step = ((__global const Step *)table)[s];
    const Batch at = batch_at(number, batch, total, chains, rate);\
</%def>
${rbm.declare(dtype, 1, constants)}
${tiles.declare(tile, dtype)}
#define GROUP TILE_GROUP

#define HIDDEN_BIAS(j) (inputs * units + (j))
#define VISIBLE_BIAS(k) (HIDDEN_BIAS(units) + (k))
#define VISIBLE(phase, r, k) visible[((phase) * batch + (r)) * inputs + (k)]
#define HIDDEN(phase, r, j) hidden[((phase) * batch + (r)) * units + (j)]
#define ROWS(phase) ((phase) == DATA ? at.rows[DATA] : at.rows[MODEL])
#define SHARE(phase) ((phase) == DATA ? at.shares[DATA] : at.shares[MODEL])

// Reads or writes the batch's rows, an element to a work-item.
__kernel void move(${arguments()})
{
${start()}
    const int is_visible = step.action == READ_VISIBLE || step.action == WRITE_VISIBLE;
    const long width = is_visible ? inputs : units, place = get_global_id(0);
    const long r = place / width, k = place % width;
    if (r >= at.rows[DATA])
        return;
    const long row = row_at((Source){order, origin, total, key, shuffle_bits}, at.first + r);
    if (step.action == WRITE_VISIBLE || step.action == WRITE_HIDDEN)
        out[at.first * width + place] = is_visible ? VISIBLE(MODEL, r, k) : chain[place];
    else if (!is_visible)
        chain[place] = x[row * width + k];
    else if (!row_starts)
        visible[place] = x[row * width + k];
    else {
        const long end = row_starts[row + 1], entry = entry_from(columns, row_starts[row], end, k);
        visible[place] = entry < end && columns[entry] == k ? x[entry] : 0;
    }
}

## What becomes of the `sum` for unit `j` of row `i`.
<%def name="hidden_result()">\
                    const int outcome = phase == step.last_phase ? step.outcome : NOTHING;
                    const real z = sum + state[HIDDEN_BIAS(j)], probability = logistic_of(z);
                    HIDDEN(phase, i, j) = outcome == SUMS ? z : probability * SHARE(phase);
                    if (outcome == MEAN)
                        chain[i * units + j] = probability;
                    if (outcome == SAMPLE)
                        chain[i * units + j] = flipped_coin(probability, key_of(key, step), at.first + i, (uint)j);\
</%def>
<%def name="visible_result()">\
                    const real z = sum + state[VISIBLE_BIAS(j)], mean = gaussian ? z : logistic_of(z);
                    VISIBLE(MODEL, i, j) = step.outcome == MEAN ? mean
                        : gaussian ? mean + noise(key_of(key, step), at.first + i, (uint)j)
                        : flipped_coin(mean, key_of(key, step), at.first + i, (uint)j);\
</%def>
#define PIECE(cut, phase, width) pieces[((2 * (cut) + (phase)) * batch + i) * (width) + j]

## The step's phases follow each other in the grid, and then the cuts. Each has tiles for a whole batch.
<%def name="begin(width, inner, first_phase, phases, b_along_k)">\
${start()}
    const uint across = CEIL_DIV(${width}, TILE), blocks = CEIL_DIV(batch, TILE) * across, phases = ${phases};
    const uint block = GROUP_NUMBER % blocks, cut = GROUP_NUMBER / blocks / phases;
    const int phase = ${first_phase} + GROUP_NUMBER / blocks % phases, from = cut * span;
    const long top = block / across * TILE;
${tiles.lines("top", "block % across * TILE", "ROWS(phase)", width, "1", b_along_k)}\
    const int length = top < ROWS(phase) ? MIN(span, ${inner} - from) : 0;\
</%def>

__kernel SLICEABLE TILED void up(${arguments()}, const int span, __global real *pieces)
{
${begin("units", "inputs", "step.first_phase", "step.last_phase - step.first_phase + 1", "1")}
    __global const real *values = &VISIBLE(phase, a_index, from), *weights = state + b_index * inputs + from;
<%tiles:product tile="${tile}" length="length" a="values[k]" b="weights[k]">
                if (span < inputs)
                    PIECE(cut, phase, units) = sum;
                else {
${hidden_result()}
                }
</%tiles:product>
}

__kernel SLICEABLE TILED void down(${arguments()}, const int span, __global real *pieces)
{
${begin("inputs", "units", "MODEL", "1", "0")}
    __global const real *values = chain + a_index * units + from, *weights = state + from * inputs + b_index;
<%tiles:product tile="${tile}" length="length" a="values[k]" b="weights[k * inputs]">
                if (span < units)
                    PIECE(cut, phase, inputs) = sum;
                else {
${visible_result()}
                }
</%tiles:product>
}

// Adds up the `cuts` of either product, an element to a work-item.
__kernel void finish(${arguments()}, const int cuts, __global const real *pieces)
{
${start()}
    const int is_up = step.action == UP;
    const long width = is_up ? units : inputs, j = get_global_id(0) % width, i = get_global_id(0) / width % batch;
    const long phase = (is_up ? step.first_phase : MODEL) + get_global_id(0) / width / batch;
    if (phase > (is_up ? step.last_phase : MODEL) || i >= ROWS(phase))
        return;
    real sum = 0;
    for (int cut = 0; cut < cuts; cut++)
        sum += PIECE(cut, phase, width);
    if (is_up) {
${hidden_result()}
    } else {
${visible_result()}
    }
}

// One product over the rows of both phases. Each layer has a further unit that is always on, whose
// weights are the other layer's biases.
#define PHASE(k) ((k) < at.rows[DATA] ? DATA : MODEL)
#define ROW_OF_BOTH(k) ((k) + PHASE(k) * (batch - at.rows[DATA]))

__kernel SLICEABLE TILED void update(${arguments()})
{
${start()}
    const uint across = CEIL_DIV(inputs + 1, TILE);
${tiles.lines("GROUP_NUMBER / across * TILE", "GROUP_NUMBER % across * TILE", "units + 1", "inputs + 1", "0", "0")}
<%tiles:product tile="${tile}" length="at.rows[DATA] + at.rows[MODEL]"
    a="(a_index < units ? hidden[ROW_OF_BOTH(k) * units + a_index] : SHARE(PHASE(k)))"
    b="(b_index < inputs ? visible[ROW_OF_BOTH(k) * inputs + b_index] : 1)">
                if (i < units || j < inputs) {
                    const long place = i == units ? VISIBLE_BIAS(j) : j == inputs ? HIDDEN_BIAS(i) : i * inputs + j;
                    real change = i < units && j < inputs ? sum - rate * decay * state[place] : sum;
                    if (velocity)
                        velocity[place] = change += momentum * velocity[place];
                    state[place] += change;
                }
</%tiles:product>
}

// A work-group per row: its squared error; its pseudo-likelihood if a unit is to be flipped; or
// minus a Gaussian machine's free energy.
__kernel void rate_rows(${arguments()})
{
${start()}
    __local real room[GROUP];
    const long r = get_group_id(0), flip = flips ? flips[at.first + r] : 0;
    const int is_error = step.action == WRITE_ERROR;
    const real change = 1 - 2 * VISIBLE(DATA, r, flip);
    real sum = 0;
    for (long k = get_local_id(0); !flips && k < inputs; k += GROUP) {
        const real gap = VISIBLE(DATA, r, k) - (is_error ? VISIBLE(MODEL, r, k) : state[VISIBLE_BIAS(k)]);
        sum += (is_error ? 1 : R(-0.5)) * gap * gap;
    }
    for (long j = get_local_id(0); !is_error && j < units; j += GROUP) {
        const real z = HIDDEN(DATA, r, j);
        sum += flips ? softplus(z + change * state[j * inputs + flip]) - softplus(z) : softplus(z);
    }
${group.sum("room", "sum")}
    if (get_local_id(0) == 0)
        out[at.first + r] = is_error ? room[0] / inputs
            : flips ? pseudo_likelihood(room[0] + change * state[VISIBLE_BIAS(flip)], inputs) : room[0];
}
