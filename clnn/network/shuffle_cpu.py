"""Shuffle a cohort's rows on a CPU's threads. NumPy would take as long as small epochs."""

from collections.abc import Sequence

import numpy as np

from clnn.runtime.buffer import Buffer
from clnn.runtime.device import Device
from clnn.runtime.queue import Queue


def can_shuffle(device: Device, randoms: Sequence[np.random.RandomState]) -> bool:
    kinds = {random.get_state(legacy=False)["bit_generator"] for random in randoms}
    return device.family == "cpu" and kinds == {"MT19937"}


class Shuffler:
    """Goes on from the state of each model's generator. `orders` has a row for each."""

    def __init__(self, queue: Queue, randoms: list[np.random.RandomState], orders: Buffer) -> None:
        if len(set(map(id, randoms))) < len(randoms):  # copies of one would all shuffle alike
            randoms = [np.random.RandomState(random.randint(2**31)) for random in randoms]
        states = [random.get_state(legacy=False)["state"] for random in randoms]
        generators = np.array([np.hstack([own["key"], own["pos"]]) for own in states], np.uint32)
        self._queue, self._live = queue, queue.empty(len(randoms), np.int32)
        self._call = queue.bind(
            queue.program("network/shuffle_cpu")["shuffle_rows"],
            1,
            orders=orders,
            rows=orders.size // len(randoms),
            generators=queue.upload(generators),
            live=self._live,
        )

    def enqueue(self, live: list[int]) -> None:
        self._queue.write(self._live, np.array(live, np.int32))
        self._queue.launch(self._call, len(live))
