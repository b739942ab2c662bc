"""The tabular model's peers: gradient boosting, and the same ensemble batched in PyTorch."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble

from clnn.columns.embedding import Encoding
from clnn.formats.frames import as_table
from clnn.network.layers.embedding import Embedding
from clnn.training.tabular.recipe import DROPOUT
from experiments.peers import import_catboost, import_torch, torch_device


def for_boosting(X: pd.DataFrame) -> pd.DataFrame:
    """Make text into numbers or categories, as a user of boosting has to."""
    typed = {}
    for name in X.select_dtypes(exclude="number"):
        numbers = pd.to_numeric(X[name], errors="coerce")
        typed[name] = numbers if numbers.notna().mean() > 0.9 else X[name].astype("category")
    return X.assign(**typed)


def hist_boosting(is_regression: bool, seed: int) -> Any:
    kind = "Regressor" if is_regression else "Classifier"
    return getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=seed)


def for_catboost(X: pd.DataFrame) -> pd.DataFrame:
    """CatBoost takes no gaps among categories."""
    return X.assign(**{n: X[n].astype(object).fillna("") for n in X.select_dtypes("category")})


def catboost(is_regression: bool, seed: int, X: pd.DataFrame) -> Any:
    kind = getattr(import_catboost(), f"CatBoost{'Regressor' if is_regression else 'Classifier'}")
    texts = list(X.select_dtypes(exclude="number"))
    return kind(random_seed=seed, cat_features=texts, verbose=False, allow_writing_files=False)


def batched_ensemble(
    X: pd.DataFrame, y: np.ndarray, like: Any, most_epochs: int | None = None
) -> Any:
    """Train networks as the fitted model `like` did, with an axis of members in every tensor.

    It has the same encoding, layers, batches and optimiser, and keeps each member's epoch of least
    validation loss. It returns what predicts a table's mean outputs.
    """
    torch, device = import_torch(), torch_device()
    torch.manual_seed(0)
    encoding, members = like.__clnn_fitted__().encoder.encoding, like.n_estimators
    inputs = _bags(encoding, X)
    is_regression = not hasattr(like, "classes_")
    coded = (y - y.mean()) / y.std() if is_regression else np.unique(y, return_inverse=True)[1]
    targets = torch.tensor(coded, dtype=torch.long if like.n_outputs_ > 1 else torch.float32).to(
        device
    )
    sizes = [Embedding.of(*encoding.sizes).fan_out, *like.hidden_layer_sizes, like.n_outputs_]
    table = _first_table(encoding, members)
    weights = [
        torch.randn(members, a, b, device=device) * (2 / (a + b)) ** 0.5 for a, b in pairwise(sizes)
    ]
    weights[-1].zero_()
    biases = [torch.zeros(members, 1, size, device=device) for size in sizes[1:]]
    parameters = [tensor.requires_grad_() for tensor in (table, *weights, *biases)]
    functional, starts = torch.nn.functional, torch.arange(members, device=device) * table.shape[1]

    def forward(bags: tuple[Any, Any], rows: Any, is_training: bool) -> Any:
        places = bags[0][rows] + starts.view(-1, 1, 1, 1)
        picked = table.view(-1, 4).index_select(0, places.view(-1)).view(*places.shape, 4)
        a = (picked * bags[1][rows].unsqueeze(-1)).sum(3).flatten(2)
        for w, b in zip(weights[:-1], biases, strict=False):
            a = functional.dropout(functional.silu(torch.baddbmm(b, a, w)), DROPOUT, is_training)
        return torch.baddbmm(biases[-1], a, weights[-1])

    def losses(rows: Any, is_training: bool) -> Any:
        z, wanted = forward(inputs, rows, is_training), targets[rows]
        if like.n_outputs_ > 1:
            return functional.cross_entropy(z.transpose(1, 2), wanted, reduction="none").mean(1)
        loss = functional.mse_loss if is_regression else functional.binary_cross_entropy_with_logits
        return loss(z[..., 0], wanted, reduction="none").mean(1)

    order, held = torch.randperm(len(y), device=device), int(like.validation_fraction * len(y))
    turned = torch.stack([order.roll(-n * held) for n in range(members)])
    kept, batches = (
        turned[:, held:],
        -(-(len(y) - held) // int(np.clip((len(y) - held) // 16, 32, 256))),
    )
    optimizer = torch.optim.AdamW(
        parameters, betas=(0.9, 0.95), weight_decay=like.alpha, fused=True
    )
    steps = like.n_iter_ * batches
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, like.learning_rate_init, steps, pct_start=0.05, cycle_momentum=False
    )
    best, lowest = (
        [p.detach().clone() for p in parameters],
        torch.full((members,), np.inf).to(device),
    )
    for _ in range(most_epochs or like.n_iter_):
        shuffled = kept.gather(1, torch.rand(kept.shape, device=device).argsort(1))
        for rows in shuffled.tensor_split(batches, 1):
            optimizer.zero_grad()
            losses(rows, True).sum().backward()
            optimizer.step()
            schedule.step()
        with torch.no_grad():
            is_better = (now := losses(turned[:, :held], False)) < lowest
            lowest = torch.minimum(now, lowest)
            for own, parameter in zip(best, parameters, strict=True):
                own[is_better] = parameter[is_better]
    for own, parameter in zip(best, parameters, strict=True):
        parameter.data = own
    lowest.cpu()  # which waits for a card

    def outputs(table: pd.DataFrame) -> np.ndarray:
        with torch.no_grad():
            rows = torch.arange(len(table), device=device).expand(members, -1)
            return np.asarray(forward(_bags(encoding, table), rows, False).mean(0).cpu())

    return outputs


def _first_table(encoding: Encoding, members: int) -> Any:
    tables = [
        Embedding.of(*encoding.sizes).draw(np.random.RandomState(n), 6)["weights"]
        for n in range(members)
    ]
    return import_torch().tensor(np.array(tables, np.float32)).to(torch_device())


def _bags(encoding: Encoding, X: pd.DataFrame) -> tuple[Any, Any]:
    """Work out beforehand the five rows of the table that each slot sums, and their weights."""
    layer, torch = Embedding.of(*encoding.sizes), import_torch()
    x = encoding.inputs(encoding.read(as_table(X), range(X.shape[1]), None), np.dtype(np.float32))
    values, ranks, codes = np.split(x, [layer.numbers, 2 * layer.numbers], axis=1)
    places = np.zeros((len(x), layer.fan_out // 4, 5), np.int64)
    factors, is_there = np.zeros(places.shape, np.float32), ranks >= 0
    own_places, own_factors = places[:, : layer.numbers], factors[:, : layer.numbers]
    own_places[..., 0], own_factors[..., 0] = ~is_there, np.where(is_there, 16 * values, 2)
    for at, first, bins, gain in ((1, 2, layer.coarse, 2), (3, layer.coarse + 3, layer.fine, 0.25)):
        lower = np.clip((ranks * bins).astype(int), 0, bins - 1)
        own_places[..., at], own_places[..., at + 1] = first + lower, first + lower + 1
        own_factors[..., at + 1] = gain * (ranks * bins - lower) * is_there
        own_factors[..., at] = gain * is_there - own_factors[..., at + 1]
    own_places += (np.arange(layer.numbers) * layer.number_rows)[:, None]
    places[:, layer.numbers :, 0] = layer.numbers * layer.number_rows + codes
    factors[:, layer.numbers :, 0] = 2
    return torch.tensor(places).to(torch_device()), torch.tensor(factors).to(torch_device())
