"""Runs in a process whose one device is Oclgrind: ``python -m tests.gpu.simulated WORK FILE``."""

import pickle
import sys
import warnings
from dataclasses import replace

import numpy as np
import pyopencl as cl

import clnn
from clnn.runtime import program
from clnn.runtime.contexts import ThreadState
from clnn.runtime.device import with_family
from clnn.runtime.queue import Queue
from tests.gpu.workload import WORK

# Faulty kernels, each of which takes the place of the one in `clnn devices --check`.
PLANTED = {
    "race": "__local float room[8]; room[get_local_id(0)] = 1; states[get_global_id(0)] = room[0];",
    "overrun": "states[get_global_id(0) + 1] = 0;",
    "barrier": "if (get_local_id(0) < 4) barrier(CLK_LOCAL_MEM_FENCE);",
}


def check(device):
    with Queue(device) as queue:
        states = queue.upload(np.arange(8, dtype=np.uint32))
        kernel = queue.program("runtime/check")["iterate"]
        queue.launch(queue.bind(kernel, 8, states=states, turns=9), 1)
        yield queue.read(states)


if __name__ == "__main__":
    name, path = sys.argv[1:]
    warnings.simplefilter("ignore")
    if name in PLANTED:
        source = f"__kernel void iterate(__global uint *states) {{ {PLANTED[name]} }}"
        program.render = lambda *_, **__: source
    launched, names = set(), {}
    build, start = Queue.program, program.BuiltKernel.start

    def noted_build(queue, template, **parameters):
        kernels = build(queue, template, **parameters)
        names.update({kernel: f"{template}.{kernel.name}" for kernel in kernels.kernels.values()})
        return kernels

    def noted_start(kernel, *arguments):
        launched.add(names[kernel])
        return start(kernel, *arguments)

    Queue.program, program.BuiltKernel.start = noted_build, noted_start
    # The pool's buffers are larger than was asked for, which would hide an overrun.
    ThreadState.pooled = lambda state, nbytes: cl.Buffer(
        state.queue.context, cl.mem_flags.READ_WRITE, nbytes
    )
    # Groups of 64 are two warps, and keep the simulation short.
    card = replace(with_family(clnn.get_device("oclgrind"), "gpu"), max_group_size=64)
    results = list(WORK.get(name, check)(replace(card, compute_units=2, shares_memory=False)))
    with open(path, "wb") as file:
        pickle.dump((results, set(names.values()), launched), file)
