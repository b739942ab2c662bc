## Two loops that show a device's limits. `values` has at least a vec for each work-item, and starts as zeros.
## Parameters: family, dtype, lanes, and the `sums` that a work-item keeps in registers.
<%namespace name="types" file="/lib/types.mako"/>
${types.declare(dtype, lanes)}

// Each sum takes `count` multiply-adds.
__kernel void multiply_add(__global real *values, const long count)
{
    __global vec *own = (__global vec *)values + get_global_id(0);
    const vec factor = *own + R(0.5), term = *own + R(0.25);
    vec ${", ".join(f"sum{i} = term + R({i}.0)" for i in range(sums))};
    for (int turn = 0; turn < count; turn++) {
% for i in range(sums):
        sum${i} = sum${i} * factor + term;
% endfor
    }
    *own = ${" + ".join(f"sum{i}" for i in range(sums))} < R(0.0) ? term : (vec)(0);
}

// Each work-item changes `count` vecs: a run of them on a CPU, and side by side with the others on a GPU.
__kernel void read_and_write(__global real *values, const long count)
{
    for (long i = 0; i < count; i++)
        ((__global vec *)values)[${"get_global_id(0) * count + i" if family == "cpu" else "i * get_global_size(0) + get_global_id(0)"}] += R(1.0);
}
