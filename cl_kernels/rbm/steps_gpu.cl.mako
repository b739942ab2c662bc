## A restricted Boltzmann machine's steps for GPUs: a kernel for each, with the logistic function,
## the sampling and the update applied to the tiled product's sums (lib/tile_gpu.mako).
##
##   state, velocity   weights [hidden][visible], then hidden and visible biases
##   visible           [phase][batch][visible]
##   hidden            [phase][batch][hidden]: sums, or probabilities times the phase's share
##   chain             [batch][hidden]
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
${tiles.declare(tile)}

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
    const long row = row_at(order, origin, at.first + r);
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

// The step's phases follow each other in the grid, each with tiles for a whole batch.
__kernel void up(${arguments()})
{
${start()}
    const long across = CEIL_DIV(units, TILE), tiles = CEIL_DIV(batch, TILE) * across;
    const long mine = get_group_id(0) % tiles, top = mine / across * TILE, left = mine % across * TILE;
    const int phase = step.first_phase + get_group_id(0) / tiles;
    const int outcome = phase == step.last_phase ? step.outcome : NOTHING;
    const long rows = ROWS(phase), depth = top < rows ? inputs : 0;
<%tiles:product top="top" left="left" m="rows" n="units" first="0" last="depth"
    a="VISIBLE(phase, i, k)" a_along_k="1" b="state[j * inputs + k]" b_along_k="1">
                const real z = sum + state[HIDDEN_BIAS(j)], probability = logistic_of(z);
                HIDDEN(phase, i, j) = outcome == SUMS ? z : probability * SHARE(phase);
                if (outcome == MEAN)
                    chain[i * units + j] = probability;
                if (outcome == SAMPLE)
                    chain[i * units + j] = flipped_coin(probability, key_of(key, step), at.first + i, (uint)j);
</%tiles:product>
}

__kernel void down(${arguments()})
{
${start()}
    const long across = CEIL_DIV(inputs, TILE);
    const long top = get_group_id(0) / across * TILE, left = get_group_id(0) % across * TILE;
    const long rows = at.rows[MODEL], depth = top < rows ? units : 0;
<%tiles:product top="top" left="left" m="rows" n="inputs" first="0" last="depth"
    a="chain[i * units + k]" a_along_k="1" b="state[k * inputs + j]" b_along_k="0">
                const real z = sum + state[VISIBLE_BIAS(j)], mean = gaussian ? z : logistic_of(z);
                VISIBLE(MODEL, i, j) = step.outcome == MEAN ? mean
                    : gaussian ? mean + noise(key_of(key, step), at.first + i, (uint)j)
                    : flipped_coin(mean, key_of(key, step), at.first + i, (uint)j);
</%tiles:product>
}

// One product over the rows of both phases. Each layer has a further unit that is always on, whose
// weights are the other layer's biases.
#define PHASE(k) ((k) < at.rows[DATA] ? DATA : MODEL)
#define BOTH(ARRAY, k, unit) ARRAY(PHASE(k), (k) - PHASE(k) * at.rows[DATA], unit)

__kernel void update(${arguments()})
{
${start()}
    const long across = CEIL_DIV(inputs + 1, TILE), depth = at.rows[DATA] + at.rows[MODEL];
    const long top = get_group_id(0) / across * TILE, left = get_group_id(0) % across * TILE;
<%tiles:product top="top" left="left" m="units + 1" n="inputs + 1" first="0" last="depth"
    a="(i < units ? BOTH(HIDDEN, k, i) : SHARE(PHASE(k)))" a_along_k="0"
    b="(j < inputs ? BOTH(VISIBLE, k, j) : 1)" b_along_k="0">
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
