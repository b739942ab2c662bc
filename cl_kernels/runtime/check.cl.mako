## The least that shows a working driver. A work-item takes one element.

__kernel void square(__global float *values)
{
    const size_t i = get_global_id(0);
    values[i] *= values[i];
}

// Takes a state through a long loop that no compiler can shorten, as a sum over a long row is.
__kernel void iterate(__global uint *states, const int turns)
{
    uint state = states[get_global_id(0)];
    for (int turn = 0; turn < turns; turn++)
        state = (state ^ state >> 15) * 2654435761u + 1;
    states[get_global_id(0)] = state;
}
