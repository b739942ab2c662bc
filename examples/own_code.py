"""Compile in an activation, a loss, a formula on arrays and a kernel of your own."""

import numpy as np

import clnn

random = np.random.default_rng(0)
X = random.uniform(-3, 3, (2000, 1)).astype(np.float32)
y = X[:, 0] + np.sin(2 * X[:, 0]) + 50 * (random.random(2000) < 0.02)  # a few are far off

model = clnn.MLPRegressor(
    activation=lambda x: x + np.sin(x) ** 2,
    loss=lambda target, output: np.log(np.cosh(output - target)),
    learning_rate="cosine",
    learning_rate_init=0.05,
    max_iter=400,
    random_state=0,
)
answers = clnn.to_device(model.fit(X, y).predict(X))

errors = clnn.fuse(lambda x, answer: np.abs(x + np.sin(2 * x) - answer))(X[:, 0], answers)
print(f"Mean distance from the true curve: {errors.mean():.2f}")

histogram = clnn.Kernel(
    """
    __kernel void histogram(__global const float *values, const float width, __global int *counts)
    {
        atomic_inc(counts + min((int)(values[get_global_id(0)] / width), ${bins - 1}));
    }
    """,
    bins=5,
)
counts = np.zeros(5, np.int32)
with clnn.profile() as profile:
    histogram(len(errors), values=errors, width=0.05, counts=counts)
    largest = errors.max()
print(f"{counts.sum()} errors in steps of 0.05: {counts}. The largest is {largest:.2f}.")
print(profile)
