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

## Sorts each `piece` of the `size` elements of `keys`, in local memory, by a bitonic sort. Both are powers
## of two. Every item must get here, and needs a barrier before it reads the result.
<%def name="sort(kind, keys, size, piece)">\
        barrier(CLK_LOCAL_MEM_FENCE);  // without which PoCL 7.1 miscompiles a loop just before this one
        for (int run = 2, reach = 1; run <= ${piece}; run *= reach == 1 ? 2 : 1, reach = reach == 1 ? run / 2 : reach / 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int pair = get_local_id(0); pair < ${size} / 2; pair += get_local_size(0)) {
                const int i = 2 * pair - (pair & (reach - 1));
                const ${kind} x = ${keys}[i], y = ${keys}[i + reach];
                if ((x > y) == !(i & run & (${piece} - 1))) {
                    ${keys}[i] = y;
                    ${keys}[i + reach] = x;
                }
            }
        }
</%def>
