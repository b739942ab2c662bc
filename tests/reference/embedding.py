"""The embedding layer in float64, as a product with a matrix of each slot's row weights."""

import numpy as np


def row_weights(layer, x):
    """An array of shape (samples, slots, rows of the table)."""
    slots, block = layer.fan_out // 4, layer.coarse + layer.fine + 4
    weights = np.zeros((len(x), slots, layer.numbers * block + layer.categories))
    for slot in range(layer.numbers):
        value, rank = x[:, slot, None], x[:, layer.numbers + slot, None]
        hats = [
            gain * np.maximum(0, 1 - np.abs(rank * bins - np.arange(bins + 1)))
            for gain, bins in ((2, layer.coarse), (0.25, layer.fine))
        ]
        present = np.hstack([16 * value, 0 * value, *hats])
        weights[:, slot, slot * block :][:, :block] = np.where(
            rank < 0, 2 * np.eye(block)[1], present
        )
    for slot in range(layer.numbers, slots):
        rows = layer.numbers * block + x[:, layer.numbers + slot].astype(int)
        weights[np.arange(len(x)), slot, rows] = 2
    return weights


def forward(layer, table, x):
    return (row_weights(layer, x) @ table).reshape(len(x), -1)


def gradient(layer, x, deltas):
    return np.einsum("nsr,nsk->rk", row_weights(layer, x), deltas.reshape(len(x), -1, 4))
