## The steps of particle swarm optimisation, apart from the fitness. A work-group owns a particle,
## and its items take the weights a vec at a time; on a CPU it has one item.
##
## `state` has the network's parameters, then from `offset` on three arrays of [particle][stride]:
## positions, velocities and each particle's best position. `limits` is four arrays of `stride`: the
## lower and upper bounds, and the range to start in. Padding has bounds of zero, so it stays zero.
## A draw depends on the seed, the step and the weight's number in the swarm.
##
## Parameters: dtype, lanes.
<%namespace name="types" file="/lib/types.mako"/>
<%namespace name="draws" file="/lib/random.mako"/>
<%def name="swarm()">\
__global real *state, const long offset, const long particles, const long size, const long stride,
    __global real *best_fitness\
</%def>
${types.declare(dtype, lanes)}
${draws.declare()}

#define ROW(array, p) ((__global vec *)(state + offset + ((array) * particles + (p)) * stride))
#define POSITION(p) ROW(0, p)
#define VELOCITY(p) ROW(1, p)
#define BEST(p) ROW(2, p)
#define LIMIT(array) ((__global const vec *)(limits + (array) * stride))
#define EACH_VEC(v) for (long v = get_local_id(0); v < stride / LANES; v += get_local_size(0))
#define DRAW(stream) random_fraction(seed, stream, (uint)(p * size + v * LANES) + ${"LANE_NUMBERS" if lanes > 1 else 0})

INLINE vec within(vec x, const vec low, const vec high)
{
    x = x < low ? low : x;
    return x > high ? high : x;
}

// A `fresh` swarm starts at random, except for particle 0, which takes the network's parameters; `places` says
// where each lies. One that goes on is only brought within the bounds.
__kernel void start(${swarm()}, __global const real *limits, const uint seed, const int fresh,
                    __global const long *places)
{
    const long p = get_group_id(0);
    for (long i = get_local_id(0); fresh && !p && i < size; i += get_local_size(0))
        state[offset + i] = state[places[i]];
    barrier(CLK_GLOBAL_MEM_FENCE);
    EACH_VEC(v) {
        const vec low = LIMIT(2)[v], span = LIMIT(3)[v] - low;
        if (fresh) {
            const vec position = p ? low + span * DRAW(0) : POSITION(0)[v];
            POSITION(p)[v] = BEST(p)[v] = position;
            VELOCITY(p)[v] = span * (DRAW(1) - R(0.5)) * R(0.5);
        }
        POSITION(p)[v] = within(POSITION(p)[v], LIMIT(0)[v], LIMIT(1)[v]);
        BEST(p)[v] = within(BEST(p)[v], LIMIT(0)[v], LIMIT(1)[v]);
    }
}

// Each particle is pulled to its own best and to its guide's: the leader of the whole swarm, or in
// a ring the best of itself and its two neighbours. One that meets a bound stops there.
// In a swarm that `has_restarted`, particle 0 holds the earlier best, and guides none back to it.
__kernel void move(${swarm()}, __global const real *limits, const uint seed, const uint step,
                   __global const int *leader, const int ring, const int has_restarted,
                   const real inertia, const real cognitive, const real social, const real velocity_limit)
{
    const long p = get_group_id(0), before = (p + particles - 1) % particles, after = (p + 1) % particles;
    long guide = ring || has_restarted ? p : *leader;
    if (ring) {
        guide = before >= has_restarted && best_fitness[before] < best_fitness[guide] ? before : guide;
        guide = after >= has_restarted && best_fitness[after] < best_fitness[guide] ? after : guide;
    }
    real least = best_fitness[guide];  // Intel's GPU compiler crashes if the loop reads it by `guide`.
    for (long other = 1; other < (has_restarted && !ring ? particles : 0); other++) {
        guide = best_fitness[other] < least ? other : guide;
        least = MIN(best_fitness[other], least);
    }
    // A best with no finite fitness is no best, and pulls nothing.
    const real own_pull = best_fitness[p] < INFINITY ? cognitive : 0;
    const real guide_pull = best_fitness[guide] < INFINITY ? social : 0;
    EACH_VEC(v) {
        const vec position = POSITION(p)[v];
        const vec velocity = within(inertia * VELOCITY(p)[v]
                                        + own_pull * DRAW(2 * step + 2) * (BEST(p)[v] - position)
                                        + guide_pull * DRAW(2 * step + 3) * (BEST(guide)[v] - position),
                                    (vec)(-velocity_limit), (vec)(velocity_limit));
        const vec free = position + velocity, bounded = within(free, LIMIT(0)[v], LIMIT(1)[v]);
        POSITION(p)[v] = bounded;
        VELOCITY(p)[v] = bounded == free ? velocity : (vec)(0);
    }
}

// Keeps each position that beats its particle's best, and gives the bests' fitness in `new_fitness`. With
// `is_start`, the `fitness` is of the bests themselves.
//
// The leader is the best particle, the first among equals. Only one that has improved can become it. It then
// gives its `loss`, and makes its best the network's parameters.
__kernel void keep(${swarm()}, __global const real *fitness, __global real *new_fitness, const int is_start,
                   __global int *leader, __global real *loss, __global const long *places)
{
    __local int is_beaten;
    const long p = get_group_id(0);
    const int item = get_local_id(0), items = get_local_size(0);
    const int improves = is_start || fitness[p] < best_fitness[p];
    const real own = improves ? fitness[p] : best_fitness[p];
    if (item == 0) {
        new_fitness[p] = own;
        is_beaten = !improves;
    }
    if (improves && !is_start)
        EACH_VEC(v)
            BEST(p)[v] = POSITION(p)[v];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (long other = item; improves && other < particles; other += items) {
        const real value = is_start ? fitness[other] : MIN(fitness[other], best_fitness[other]);
        if (value < own || (value == own && other < p)) {
            atomic_or(&is_beaten, 1);
            break;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    if (is_beaten)
        return;
    if (item == 0) {
        *leader = p;
        *loss = own;
    }
    for (long i = item; i < size; i += items)
        state[places[i]] = ((__global const real *)BEST(p))[i];
}
