"""What `clnn tune` may change, with the defaults. A name begins with the family that it is for."""

from typing import Any, NamedTuple

from clnn.runtime.device import Device


class Knob(NamedTuple):
    """A `default` of None is worked out from the device. Only `candidates` can take its place."""

    default: Any
    candidates: tuple[Any, ...]


_KIB = 1024
# Rows × vectors of sums. Those of up to 12 fit AVX2's 16 registers; AVX-512 and NEON have 32.
_REGISTER_TILES = ((6, 2), (5, 2), (4, 3), (6, 4), (8, 3), (12, 2), (5, 4))
# Items along a side of the group, sums along a side of an item, and the depth of a slab.
_GROUP_TILES = (
    (16, 8, 8),
    (16, 8, 16),
    (16, 4, 16),
    (16, 4, 8),
    (8, 8, 8),
    (8, 4, 16),
    (16, 2, 16),
)

KNOBS = {
    "cpu.product_tile": Knob(None, _REGISTER_TILES),
    # Of B, for one thread: half of a core's L2.
    "cpu.packed_bytes": Knob(256 * _KIB, (128 * _KIB, 512 * _KIB, 1024 * _KIB)),
    # Of a row of A: a strip of six then fits L1.
    "cpu.slab_bytes": Knob(4096, (1024, 2048, 8192)),
    # What a thread computes in the time it takes to wake it. It decides between fused and gemm.
    "cpu.launch_flops": Knob(1_500_000, (400_000, 750_000, 3_000_000, 6_000_000)),
    # A thread's own chunk of a batch: long sums for the gradient, and still within L2.
    "cpu.team_rows": Knob(128, (64, 256)),
    # A swarm's layers are narrow, and the activation needs registers too, so it is low and long.
    "cpu.fitness_tile": Knob((2, 4), ((3, 3), (4, 2), (3, 4), (4, 4), (6, 2))),
    # The weights from which a swarm's layer is worth packing, as gemm does.
    "cpu.wide_layer": Knob(2**16, (2**12, 2**14, 2**18)),
    # The sums of a sparse layer's neuron that are made at once.
    "cpu.layer_vectors": Knob(None, (2, 4, 8)),
    # A transpose's bin and its copy then stay in L2.
    "cpu.bin_bytes": Knob(256 * _KIB, (64 * _KIB, 128 * _KIB, 512 * _KIB, 1024 * _KIB)),
    "gpu.product_tile": Knob(None, _GROUP_TILES),
    "gpu.network_tile": Knob(None, _GROUP_TILES),
    "gpu.group_size": Knob(256, (64, 128)),
    # What one work-group computes in the time of a launch, which decides between fused and gemm.
    # From published latencies of 5-10 µs and a few tens of GFLOP/s from local memory.
    "gpu.launch_flops": Knob(150_000, (20_000, 600_000, 2_400_000)),
    # The width from which a swarm's layer is a product: it fills half a tile, and reuses its loads.
    "gpu.wide_layer": Knob(32, (16, 64, 128)),
}


def knob(device: Device, name: str) -> Any:
    return next((value for key, value in device.tuning if key == name), KNOBS[name].default)
