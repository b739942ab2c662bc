"""A sparse network in dense float64."""

import numpy as np
import scipy.sparse as sp


def dense(matrix):
    return matrix.astype(np.float64).toarray() if sp.issparse(matrix) else np.array(matrix, float)


def forward(weights, biases, cap, samples):
    y = dense(samples)
    for w, b in zip(weights, biases, strict=True):
        y = np.clip(y @ dense(w) + b, 0, cap)
    return y
