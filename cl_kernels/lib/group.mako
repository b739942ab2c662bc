## Sums `value` over a work-group into room[0], which only item 0 may then read without a barrier.
## The group's size is a power of two, and `room` is local memory with a real for each item. Every
## item must get here.

<%def name="sum(room, value)">\
    ${room}[get_local_id(0)] = ${value};
    for (int reach = get_local_size(0) / 2; reach > 0; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (get_local_id(0) < reach)
            ${room}[get_local_id(0)] += ${room}[get_local_id(0) + reach];
    }
</%def>

## Declares `before`, the sum of `value` over the items ahead of this one, and `total`, the sum over
## all, as `kind`. `room` is local memory with one for each item. Every item must get here.
<%def name="scan(kind, room, value, before, total)">\
    barrier(CLK_LOCAL_MEM_FENCE);
    ${room}[get_local_id(0)] = ${value};
    for (int reach = 1; reach < get_local_size(0); reach *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        const ${kind} ahead = get_local_id(0) >= reach ? ${room}[get_local_id(0) - reach] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        ${room}[get_local_id(0)] += ahead;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const ${kind} ${before} = ${room}[get_local_id(0)] - (${value}), ${total} = ${room}[get_local_size(0) - 1];
</%def>
