"""Adam on a ReLU classifier in JAX and in PyTorch, from the same weights and batches as clnn's."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

import clnn
from experiments.peers import import_jax, import_torch, torch_device

_RATE, _BETAS, _EPSILON = 1e-3, (0.9, 0.999), 1e-8


@dataclass(frozen=True)
class Problem:
    """Each method trains for some epochs, and returns the mean loss of the last one's batches."""

    X: np.ndarray
    y: np.ndarray
    hidden: tuple[int, ...]
    batch: int
    start: list[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray, hidden: tuple[int, ...], batch: int) -> "Problem":
        """Take whole batches only, as `lax.scan` needs."""
        rows, random, start = len(X) // batch * batch, np.random.default_rng(0), []
        for shape in pairwise((X.shape[1], *hidden, int(y.max()) + 1)):
            reach = np.sqrt(6 / sum(shape))
            start.append(
                (random.uniform(-reach, reach, shape).astype("f"), np.zeros(shape[1], "f"))
            )
        return cls(X[:rows].astype("f"), y[:rows].astype(np.int32), hidden, batch, start)

    def __str__(self) -> str:
        sizes = self.X.shape[1], *self.hidden, len(self.start[-1][1])
        return f"{'-'.join(map(str, sizes))}, batch {self.batch}, {len(self.X)} rows"

    def batches(self, epochs: int) -> np.ndarray:
        """List the rows of every step. NumPy shuffles sooner than either peer does."""
        random, orders = np.random.RandomState(0), [np.arange(len(self.X), dtype=np.int32)]
        for _ in range(epochs):
            orders.append(orders[-1][random.permutation(len(self.X))])
        return np.reshape(orders[1:], (-1, self.batch))


def in_clnn(problem: Problem, epochs: int, **options: Any) -> float:
    model = clnn.MLPClassifier(problem.hidden, batch_size=problem.batch, alpha=0, random_state=0)
    model.set_params(max_iter=epochs, n_iter_no_change=epochs, initial_weights=problem.start)
    return float(model.set_params(**options).fit(problem.X, problem.y).loss_)


def in_jax(precision: str = "float32") -> Callable[[Problem, int], float]:
    """Return a fit that is one `jit` over `lax.scan`. Its products take this precision."""
    jax = import_jax()
    jnp, each = jax.numpy, jax.tree.map

    def loss_of(layers: Any, x: Any, y: Any) -> Any:
        for number, (weights, biases) in enumerate(layers):
            operands = (
                (jax.nn.relu(x) if number else x).astype(precision),
                weights.astype(precision),
            )
            x = jnp.matmul(*operands, preferred_element_type="float32") + biases
        return -jnp.take_along_axis(jax.nn.log_softmax(x), y[:, None], axis=1).mean()

    @jax.jit
    def whole(start: Any, X: Any, y: Any, batches: Any) -> Any:
        def step(state: Any, rows: Any) -> Any:
            (layers, first, second, count), (b1, b2) = state, _BETAS
            loss, slopes = jax.value_and_grad(loss_of)(layers, X[rows], y[rows])
            first = each(lambda m, g: b1 * m + (1 - b1) * g, first, slopes)
            second = each(lambda v, g: b2 * v + (1 - b2) * g * g, second, slopes)
            rate = _RATE * jnp.sqrt(1 - b2**count) / (1 - b1**count)
            layers = each(lambda w, m, v: w - rate * m / (v**0.5 + _EPSILON), layers, first, second)
            return (layers, first, second, count + 1), loss

        zeros = each(jnp.zeros_like, start)
        (layers, *_), losses = jax.lax.scan(step, (start, zeros, zeros, 1.0), batches)
        return layers, losses

    def fit(problem: Problem, epochs: int) -> float:
        _, losses = jax.device_get(
            whole(problem.start, problem.X, problem.y, problem.batches(epochs))
        )
        return float(losses.reshape(epochs, -1)[-1].mean())

    return fit


def in_torch(problem: Problem, epochs: int, precision: str = "float32") -> float:
    """Eager PyTorch with fused Adam, and with autocast for bfloat16."""
    torch, place, losses = import_torch(), torch_device(), []
    functions = torch.nn.functional
    layers = [
        [torch.tensor(array.T.copy(), device=place, requires_grad=True) for array in pair]
        for pair in problem.start
    ]
    adam = torch.optim.Adam([array for pair in layers for array in pair], fused=True)
    given = problem.X, problem.y.astype(np.int64), problem.batches(epochs)
    X, y, batches = (torch.as_tensor(array, device=place) for array in given)
    for rows in batches:
        adam.zero_grad()
        x = X.index_select(0, rows)
        with torch.autocast(place.type, torch.bfloat16, precision == "bfloat16"):
            for number, pair in enumerate(layers):
                x = functions.linear(x.relu() if number else x, *pair)
        (loss := functions.cross_entropy(x.float(), y.index_select(0, rows))).backward()
        adam.step()
        losses.append(loss.detach())
    return float(torch.stack(losses).reshape(epochs, -1)[-1].mean())
