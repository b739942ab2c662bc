## C = A · B for GPUs, with A in CSR and B and C dense, row-major and `width` wide.
##
## The work is a list of steps, as in merge-path (Merrill and Garland): each entry is one, and so is each
## row's end. Every team takes as many steps, however they fall into rows. A team is `across` neighbouring
## items with `block` columns each, which read a row of B together.
##
## A work-group owns one strip of the columns and one part, of `share` steps. It goes through them in
## rounds, in which each team takes a `span`. What a team has summed of a row that it does not end is
## carried to the next team, and from a part's last one to `add_carries`. All sums have a fixed order.
##
## An index out of range sets `found`. Parameters: dtype, block, and whether B `is_vector`.
<%namespace name="sparse" file="/sparse/matrix.mako"/>
${sparse.declare("gpu")}
${sparse.number(dtype)}
${sparse.search("count_below_local", "__local", "int")}
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)

<%def name="shared()">\
const long lines, __global element *restrict c, const long width, const int across,
    __global int *restrict carry_lines, __global element *restrict carries, __local element *room\
</%def>
<%def name="begin()">\
    const int item = get_local_id(0), items = get_local_size(0), team = item / across;
    const uint strips = CEIL_DIV(width, across * ${block}), part = GROUP_NUMBER / strips;
% for v in range(block):
    const long j${v} = (GROUP_NUMBER % strips * ${block} + ${v}) * (long)across + item % across;
% endfor
</%def>

// `ends` has the step, within the round, at which each of the coming rows ends.
__kernel SLICEABLE void gather(${sparse.matrix()}, const uint length, __global const element *restrict b, ${shared()},
                               const long share, const int span, __local int *ends, __local int *own_indices,
                               __local element *own_values, __local int *last_rows, __global int *found)
{
${begin()}
    const int most_steps = items / across * span;
    const long stop = MIN((part + 1) * share, lines + pointers[lines]);
    long line = 0;
    for (long high = lines; line < high;) {
        const long middle = (line + high) / 2;
        if (pointers[middle + 1] + middle < part * share)
            line = middle + 1;
        else
            high = middle;
    }
    element ${", ".join(f"carry{v} = ZERO" for v in range(block))};
    int stray = 0;
    for (long done = part * share; done < stop; done += most_steps) {
        const int steps = MIN(most_steps, stop - done), rows = MIN(steps, lines - line);
        const long first_entry = done - line;
        SYNC;
        for (int i = item; i < rows; i += items)
            ends[i] = MIN(pointers[line + i + 1] - first_entry, most_steps) + i;
        SYNC;
        const int ended = count_below_local(ends, rows, steps);
        for (int i = item; i < steps - ended; i += items) {
            const uint index = indices[first_entry + i];
            stray |= index >= length;
% if is_vector:
            own_values[i] = MAD(ZERO, values[first_entry + i], b[index < length ? index : 0]);
% else:
            own_indices[i] = index < length ? index : 0;
            own_values[i] = values[first_entry + i];
% endif
        }
        SYNC;

        const int from = MIN(team * span, steps), to = MIN(from + span, steps);
        const int first_row = count_below_local(ends, rows, from);
        int row = first_row;
% for v in range(block):
        element sum${v} = team ? ZERO : carry${v}, head${v} = ZERO;
% endfor
        for (int step = from; step < to; step++)
            if (row < rows && ends[row] == step) {
% for v in range(block):
                if (row == first_row)  // earlier teams may have more of it
                    head${v} = sum${v};
                else if (j${v} < width)
                    c[(line + row) * width + j${v}] = sum${v};
                sum${v} = ZERO;
% endfor
                row++;
            } else {
% if is_vector:
                sum0 = ADD(sum0, own_values[step - row]);
% else:
                __global const element *factors = b + own_indices[step - row] * width;
% for v in range(block):
                sum${v} = MAD(sum${v}, own_values[step - row], factors[MIN(j${v}, width - 1)]);
% endfor
% endif
            }

        // Each team's sum gains those of the teams before it that stopped in the same row.
        last_rows[item] = row;
% for v in range(block):
        for (int reach = across; reach < items; reach *= 2) {
            SYNC;
            room[item] = sum${v};
            SYNC;
            if (item >= reach && last_rows[item - reach] == row)
                sum${v} = ADD(room[item - reach], sum${v});
        }
        SYNC;
        room[item] = sum${v};
        SYNC;
        if (row > first_row && j${v} < width)
            c[(line + first_row) * width + j${v}] = team ? ADD(room[item - across], head${v}) : head${v};
        carry${v} = room[items - across + item % across];
% endfor
        line += ended;
    }
    if (stray)
        atomic_or(found, 1);
    if (j0 == 0 && team == 0)
        carry_lines[part] = line;
% for v in range(block):
    if (team == 0 && j${v} < width)
        carries[part * width + j${v}] = carry${v};
% endfor
}

// The group of the first part that stopped in a row adds that row's carries to it.
__kernel void add_carries(${shared()}, const long parts)
{
${begin()}
    const long line = carry_lines[part];
    const int is_first = line < lines && (part == 0 || carry_lines[part - 1] != line);
    const long end = is_first ? count_below(carry_lines, parts, line + 1) : 0;
% for v in range(block):
    element sum${v} = ZERO;
    for (long other = part + team; other < end && j${v} < width; other += items / across)
        sum${v} = ADD(sum${v}, carries[other * width + j${v}]);
    for (int reach = items / 2; reach >= across; reach /= 2) {
        SYNC;
        room[item] = sum${v};
        SYNC;
        if (item < reach)
            sum${v} = ADD(sum${v}, room[item + reach]);
    }
    if (is_first && team == 0 && j${v} < width)
        c[line * width + j${v}] = ADD(sum${v}, c[line * width + j${v}]);
% endfor
}
