"""Rao and Ramana's task for a stack of machines: restore stored patterns from damaged copies."""

import numpy as np


def stored_and_damaged(
    count: int, bits: int, flipped: float, copies: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Random patterns, and as (copies, count, bits) versions with that share of bits flipped."""
    random = np.random.default_rng(seed)
    stored = random.random((count, bits)) < 0.5
    places = np.broadcast_to(np.arange(bits), (copies, count, bits))
    damaged = stored ^ (random.permuted(places, axis=2) < round(flipped * bits))
    return stored.astype(np.float32), damaged.astype(np.float32)
