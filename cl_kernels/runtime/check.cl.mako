## Shows whether a driver runs a long loop to its end. A work-item takes one element.

// Takes a state through a long loop that no compiler can shorten, as a sum over a long row is.
__kernel void iterate(__global uint *states, const int turns)
{
    uint state = states[get_global_id(0)];
    for (int turn = 0; turn < turns; turn++)
        state = (state ^ state >> 15) * 2654435761u + 1;
    states[get_global_id(0)] = state;
}
