## The steps of learning from one row at a time, in steps_cpu's memory. Masks and a transpose would each cost
## more than one row's product, so every step is a plain pass along the rows of weights.
<%namespace name="types" file="/lib/types.mako"/>

<%def name="declare(lanes, vectors)">
INLINE void one_row_up(const Work *w, const Step step, const uint key)
{
    MY_UNITS(panel, w->panels)
        for (int phase = step.first_phase; phase <= step.last_phase; phase++) {
            const long width = WITHIN(w->units, panel);
            __global real *sums = HIDDEN(phase, 0, panel);
            vec ${", ".join(f"even{v} = LOAD(w->state + HIDDEN_BIAS(panel) + {v * lanes}), odd{v} = 0" for v in range(vectors))};
            for (long band = 0; band < w->across; band++) {
                __global const real *weights = w->state + WEIGHTS(panel, band), *row = VISIBLE(phase, 0, band);
                #pragma unroll 1
                for (long k = 0; k < WITHIN(w->inputs, band); k += 2, weights += 2 * SIDE) {
% for v in range(vectors):
                    if (${v * lanes} >= width)
                        continue;
                    even${v} += row[k] * LOAD(weights + ${v * lanes});
                    ${"odd" if vectors < 8 else "even"}${v} += row[k + 1] * LOAD(weights + SIDE + ${v * lanes});
% endfor
                }
            }
% for v in range(vectors):
            STORE(even${v} + odd${v}, sums + ${v * lanes});
% endfor
            #pragma unroll 1
            for (long j = 0; j < width; j += LANES) {
                const vec probability = present(j, width) * logistic_of(LOAD(sums + j));
                STORE(probability * w->batch.shares[phase], sums + j);
                if (phase == step.last_phase && step.outcome == SAMPLE)
                    STORE(flipped_coin(probability, key, POSITION(0, 0), LANE_NUMBERS + (uint)(panel * SIDE + j)),
                          CHAIN(0, panel) + j);
            }
        }
}

INLINE void one_row_down(const Work *w, const uint key, const int gaussian)
{
    MY_UNITS(band, w->across) {
        __global real *sums = VISIBLE(MODEL, 0, band);
        for (long k = 0; k < SIDE; k += LANES) {
            vec ${", ".join(f"t{i} = 0" for i in range(lanes))};
            if (k < WITHIN(w->inputs, band)) {
                for (long panel = 0; panel < w->panels; panel++)
                    #pragma unroll 1
                    for (long j = 0; j < WITHIN(w->units, panel); j += LANES) {
                        __global const real *weights = w->state + WEIGHTS(panel, band) + k * SIDE + j;
                        const vec hidden = LOAD(CHAIN(0, panel) + j);
% for i in range(lanes):
                        t${i} += hidden * LOAD(weights + ${i} * SIDE);
% endfor
                    }
${types.sum_each(lambda i: f"t{i}", lanes)}
            }
            STORE(t0 + LOAD(w->state + VISIBLE_BIAS(band) + k), sums + k);
        }
        activate_visible(sums, 1, POSITION(0, 0), band, WITHIN(w->inputs, band), gaussian, 1, key);
    }
}

INLINE void one_row_update(const Work *w, const real momentum, const real shrink)
{
    const int is_plain = !w->velocity && shrink == 0;
    MY_UNITS(panel, w->panels) {
        EACH(band, w->across, w->row_part, w->row_parts) {
            const long place = WEIGHTS(panel, band), height = WITHIN(w->inputs, band);
            __global real *restrict target = is_plain ? w->state + place : begin_update(w, place, height * SIDE, momentum, shrink);
            __global const real *data = VISIBLE(DATA, 0, band), *model = VISIBLE(MODEL, 0, band);
% for v in range(vectors):
            const vec data${v} = LOAD(HIDDEN(DATA, 0, panel) + ${v * lanes}), model${v} = LOAD(HIDDEN(MODEL, 0, panel) + ${v * lanes});
% endfor
            const long width = WITHIN(w->units, panel);
            #pragma unroll 1
            for (long k = 0; k < height; k++, target += SIDE) {
                const real of_data = data[k], of_model = model[k];
% for v in range(vectors):
                if (${v * lanes} >= width)
                    continue;
                STORE(of_model * model${v} + (of_data * data${v} + LOAD(target + ${v * lanes})), target + ${v * lanes});
% endfor
            }
            end_update(w, place, height * SIDE);
        }
        if (w->row_part == 0)
            update_biases(w, 0, panel, momentum);
    }
    EACH(band, w->across, w->row_part * w->unit_parts + w->unit_part, w->row_parts * w->unit_parts)
        update_biases(w, 1, band, momentum);
}

OUTLINE void step_one_row(const Work *w, const Step step, const uint key, const int gaussian,
                          const real momentum, const real shrink)
{
    if (step.action == UP)
        one_row_up(w, step, key);
    else if (step.action == DOWN)
        one_row_down(w, key, gaussian);
    else
        one_row_update(w, momentum, shrink);
}
</%def>
