## Lets one launch of a CPU's backprop go through whole epochs, and stop by the rules.
##
## With a `log`, each epoch has `epoch_phases`: its start, the phases of its pass, its validation and its
## end. The first part alone takes the start and the end. The arguments are those of epochs.cl.mako's
## kernels, and the names of the validation set's begin with `held`.
<%namespace name="judging" file="/training/judge.mako"/>
<%namespace name="batches" file="/training/batches.mako"/>

<%def name="declare()">
% if has_loop:
${judging.declare("double")}
${judging.declare_scores(False)}
${batches.declare()}
% endif
</%def>

<%def name="arguments()">\
% if has_loop:
__global double *log, const long epoch_phases, __global real *best, const long state_size,
    __global uint *generators, __global const real *planned, __global const uint *keys, const long loss_terms,
    __global const real *held_x, __global const real *held_y, __global const real *held_weights,
    __global const int *held_order, const long held_rows, const real held_share, __global real *held_scratch,
    __global real *held_losses, __global real *held_outputs, __global const real *answers, const int score_kind,
% endif
</%def>

## How many of the launch's phases are to be run.
<%def name="phases()">${"log && ((__global Standing *)log)->is_halted != 0 ? 0 : " if has_loop else ""}phases</%def>

## Declares `at`, the phase's place in its pass, and takes those that lie outside the pass. It needs a
## variable `epoch` that starts at 0. The body is a part's share of the validation.
<%def name="turn()">\
        long at = first_phase + phase;
% if has_loop:
        if (log) {
            __global Standing *standing = (__global Standing *)log;
            while (at >= (epoch + 1) * epoch_phases)
                epoch++;
            at -= epoch * epoch_phases + 1;
            net.key = keys ? keys[epoch] : 0;
            if (standing->is_halted != 0)
                continue;
            if (at < 0 && !part) {
                for (long i = 0; best && standing->best_epoch == epoch && i < state_size; i += LANES)
                    STORE(LOAD(state + i), best + i);
                begin_epoch((__global int *)order, total, batch, generators, sample_weights,
                            planned + 4 * epoch * CEIL_DIV(total, batch), (__global real *)steps);
            } else if (at == epoch_phases - 3 && held_rows) {
${caller.body()}
            } else if (at == epoch_phases - 2 && !part) {
                const long width = net.layers[depth - 1].fan_out;
                judge_epoch(log, 1, 0, take_sum(tallies, loss_terms, 0, 1),
                            take_sum(held_losses, held_rows ? parts : 0, 0, 1),
                            sum_scores(score_kind, held_outputs, answers, score_kind ? held_rows : 0,
                                       width, ${1 if spec.head.labels else "width"}, 0, 1));
            }
            if (at < 0 || at >= epoch_phases - 3)
                continue;
        }
% endif
</%def>
