## The kernels around an epoch's passes, for one model or a cohort. They leave a halted model as it is.
## Each buffer has the models' parts one after the other. Parameters: dtype, wide, group.
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="judging" file="/training/judge.mako"/>
<%namespace name="batches" file="/training/batches.mako"/>
${types.declare(dtype)}
#undef OUTLINE
#define OUTLINE INLINE  // On a GPU a call needs a stack.
${judging.declare(wide)}
${judging.declare_scores(True)}
${batches.declare()}
#define GROUP ${group}

// A work-item for each model. `weight_starts` has the place of its own among the `sample_weights`.
__kernel void begin(__global const ${wide} *log, __global int *order, const long rows, const long batch,
                    __global uint *generators, __global const real *sample_weights, __global const long *weight_starts,
                    __global const real *planned, const long epoch, __global real *steps)
{
    const long model = get_global_id(0), size = 4 * CEIL_DIV(rows, batch);
    if (((__global const Standing *)log)[model].is_halted == 0)
        begin_epoch(order + model * rows, rows, batch, generators ? generators + model * (WORDS + 1) : generators,
                    weight_starts ? sample_weights + weight_starts[model] : sample_weights,
                    planned + (epoch * get_global_size(0) + model) * size, steps + model * size);
}

// A group for each model. What the host has measured itself is `given`, as [model][curve].
// A swarm's loss is `lasting`: it is not cleared, since it stands until a particle beats it.
__kernel void judge(__global ${wide} *log, __global const ${wide} *given, __global const real *lasting,
                    __global real *losses, const long loss_terms, __global real *held_losses, const long held_terms,
                    const int score_kind, __global const real *held_outputs, __global const real *answers,
                    const long held_rows, const long width, const long target_columns)
{
    __local wide sums[CURVES * GROUP];
    const long model = get_group_id(0), item = get_local_id(0);
    sums[item] = lasting && !item ? *lasting : take_sum(losses + model * loss_terms, loss_terms, item, GROUP);
    sums[GROUP + item] = take_sum(held_losses + model * held_terms, held_terms, item, GROUP);
    sums[2 * GROUP + item] = sum_scores(score_kind, held_outputs + model * held_rows * width,
                                        answers + model * (width + held_rows * (1 + target_columns)),
                                        score_kind ? held_rows : 0, width, target_columns, item, GROUP);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item)
        return;
    wide values[CURVES];
    for (int curve = 0; curve < CURVES; curve++) {
        values[curve] = given ? given[model * CURVES + curve] : 0;
        #pragma unroll 1
        for (int i = 0; i < GROUP; i++)
            values[curve] += sums[curve * GROUP + i];
    }
    judge_epoch(log, get_num_groups(0), model, values[0], values[1], values[2]);
}

// Copies the state that so many `epochs` of a round have left, if the model has got that far.
// The groups of a plane share one model's `size` words.
__kernel void keep(__global const ${wide} *log, const long epochs, __global const uint *restrict state,
                   __global uint *restrict last, __global uint *restrict best, const long size)
{
    const long model = get_global_id(1), share = CEIL_DIV(size, get_num_groups(0) * GROUP) * GROUP;
    const long first = model * size + get_group_id(0) * share, end = MIN(first + share, (model + 1) * size);
    __global const Standing *own = (__global const Standing *)log + model;
    if (last && own->epochs == epochs)
        for (long i = first + get_local_id(0); i < end; i += GROUP)
            last[i] = state[i];
    if (best && own->best_epoch == epochs)
        for (long i = first + get_local_id(0); i < end; i += GROUP)
            best[i] = state[i];
}
