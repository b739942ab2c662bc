"""Whole epochs in one launch of a CPU's backprop: the host's side of training/loop_cpu.mako."""

from typing import Any

from clnn.network.workload import Workload
from clnn.runtime.device import Device
from clnn.runtime.phases import Phases
from clnn.runtime.queue import Queue

_BUFFERS = ("log", "best", "generators", "planned", "keys", "answers", "held_order", "held_scratch")
_BUFFERS_HELD = ("held_x", "held_y", "held_weights", "held_losses", "held_outputs")
_NUMBERS = ("epoch_phases", "state_size", "loss_terms", "held_rows", "held_share", "score_kind")
# The loop's arguments for a launch that is a single pass.
NO_LOOP: dict[str, Any] = dict.fromkeys(_BUFFERS + _BUFFERS_HELD) | dict.fromkeys(_NUMBERS, 0)
_OTHER_PHASES = 3  # An epoch also has its start, its validation and its end.


def has_loop(device: Device, work: Workload) -> bool:
    """Tell whether the program has the loop. All of a network's passes share one program."""
    return device.fp64 and work.layout.network.optimizer != "gradient" and not work.cohort


def launch(queue: Queue, phases: Phases, count: int, /, epochs: int = 0, **rest: Any) -> None:
    """Queue a pass of so many phases, or else whole `epochs`, of which no launch has a part."""
    if epochs:
        count += _OTHER_PHASES
        phases.launch(queue, range(epochs * count), count, epoch_phases=count, **rest)
    else:
        phases.launch(queue, range(count), **rest)
