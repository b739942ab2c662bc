## The end of an epoch: add up its losses, score it, and apply the stopping rules.
## training/judge.py is the host's side of it.
##
## A `log` has a ``Standing`` for each model, and then the curves' values as [epoch][model][curve].
## `wide` is the type of both: double where the device has it.
<%def name="declare(wide)">
% if wide == "double":
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
% endif
typedef ${wide} wide;
enum { LOSS, VALIDATION_LOSS, VALIDATION_SCORE, CURVES };
typedef struct {
    wide loss_divisor, score_divisor, limit, target, watched, tol, patience, warm_up;
    wide best, stale, best_epoch, epochs, is_halted;
} Standing;

// Adds up every `step`th of the terms from `first` on, and clears them for the next epoch.
OUTLINE wide take_sum(__global real *terms, const long count, const long first, const long step)
{
    wide sum = 0;
    #pragma unroll 1
    for (long i = first; i < count; i += step) {
        sum += terms[i];
        terms[i] = 0;
    }
    return sum;
}

// Logs an epoch of one of the `models`. Nothing changes once a rule has halted it.
OUTLINE void judge_epoch(__global wide *log, const long models, const long model,
                         wide loss, const wide validation_loss, const wide score)
{
    __global Standing *own = (__global Standing *)log + model;
    if (own->is_halted != 0)
        return;
    loss /= own->loss_divisor;
    const int is_finite = loss < own->limit && IS_FINITE(loss);
    // Mesa loses the index of a pointer that was cast from a structure's.
    __global wide *values = log + models * (sizeof(Standing) / sizeof(wide)) + ((long)own->epochs * models + model) * CURVES;
    values[LOSS] = is_finite ? loss : INFINITY;
    values[VALIDATION_LOSS] = validation_loss;
    values[VALIDATION_SCORE] = score / own->score_divisor;
    const wide watched = own->watched == VALIDATION_SCORE ? -values[VALIDATION_SCORE] : values[(int)own->watched];
    own->epochs += 1;
    own->stale = watched <= own->best - own->tol || own->epochs <= own->warm_up ? 0 : own->stale + 1;
    if (watched < own->best) {
        own->best = watched;
        own->best_epoch = own->epochs;
    }
    own->is_halted = !is_finite || !IS_FINITE(validation_loss) || loss <= own->target || own->stale >= own->patience;
}
</%def>

## `answers` has a spread for each output, and then each row's weight and targets: see training/scores.py.
<%def name="declare_scores(with_brier)">
enum { ACCURACY = 1, R2, BRIER };

// The weighted sum of the scores of every `step`th row from `first` on. `columns` is that of the targets.
OUTLINE wide sum_scores(const int kind, __global const real *outputs, __global const real *answers, const long rows,
                        const long width, const long columns, const long first, const long step)
{
    const int is_exclusive = columns < width;
    wide sum = 0;
    #pragma unroll 1
    for (long row = first; row < rows; row += step) {
        __global const real *z = outputs + row * width, *y = answers + width + row * (1 + columns) + 1;
        long top = 0;
        wide wrong = 0, squares = 0;
        #pragma unroll 1
        for (long j = 0; j < width; j++) {
            const real target = is_exclusive ? y[0] == (real)j : y[j];
            wide error = ((wide)z[j] - target) / answers[j];
% if with_brier:
            if (kind == BRIER)
                error = (is_exclusive ? exp(z[j]) : 1 / (1 + exp(-z[j]))) - target;
% endif
            squares += error * error;
            wrong += (z[j] > 0) != (target != 0);
            top = z[j] > z[top] ? j : top;
        }
        wrong = is_exclusive ? y[0] != (real)top : wrong;
        sum += y[-1] * (kind == ACCURACY ? wrong == 0 : kind == R2 ? 1 - squares : -wrong - squares / (1 + is_exclusive));
    }
    return sum;
}
</%def>
