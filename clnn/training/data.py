"""A perceptron's training data: check it, learn how to code it, and take this rank's rows."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from clnn.coding import checks, scaling
from clnn.coding.matrix import MatrixEncoder
from clnn.coding.targets import Labels
from clnn.datasets.dataset import schema_of
from clnn.errors import InputError
from clnn.parallel.ranks import RankGroup
from clnn.parallel.rows import checksum, collected, distribute
from clnn.runtime.samples import Samples
from clnn.runtime.strided import on_host
from clnn.training.job import Data, Job
from clnn.training.scores import Kind, Score, spreads, targets_of
from clnn.training.tasks import Regression


class TrainingData:
    """`given` and `given_validation` are the caller's rows, checked.

    The `encoder` and `targets` make `samples` and `validation` of them, for so many `outputs`.
    """

    def __init__(self, job: Job, ranks: RankGroup, data: Data, validation: Data) -> None:
        self._job, self._ranks, earlier = job, ranks, job.earlier and job.earlier.fitted
        self.encoder = cast(MatrixEncoder, earlier.encoder) if earlier else MatrixEncoder()
        self._schema = None if job.like is None else schema_of(job.like)
        if self._schema and self._schema.is_raw:
            raise InputError(
                "like is a raw table, which is for a tabular model. Leave out as_frame."
            )
        data, validation = self._features(data), self._features(validation)
        with MatrixEncoder(width=self.encoder.width).reading(data[0]):
            self.given = given = distribute(ranks, data, self._checked)
            self._learn_scaling(given.x)
            self.targets = job.task.for_perceptron(given.y, job.solver.scaling, earlier or None)
            self.outputs = (
                earlier.network.sizes[-1] if earlier else job.task.outputs(self.targets, given.y)
            )
            self.samples = self._encoded(given)
        if ranks.size > 1:
            scalers, names = (self.encoder.scaler, self.targets.scaler), self.encoder.names
            sums = [own and checksum(np.append(own.shift, own.scale)) for own in scalers]
            classes = np.asarray(getattr(self.targets, "classes", ())).tolist()
            ranks.require_same({"feature names": [] if names is None else list(names)})
            ranks.require_same({"classes": classes, "scaling, by its checksum": sums})
        if (validation[0] is None) != (validation[1] is None):
            raise InputError("X_val and y_val must be given together.")
        if validation[0] is None and validation[2] is not None:
            raise InputError("sample_weight_val needs X_val and y_val.")
        self.given_validation = self.validation = None
        if any(ranks.gather(validation[0] is not None)):
            with checks.input_errors("In X_val and y_val: "):
                self.given_validation = distribute(ranks, validation, self._checked)
                self.validation = self._encoded(self.given_validation)

    def _features(self, data: Data) -> Data:
        """Encode raw rows, by the schema of `like` or else by the model's."""
        (X, y, weights), earlier = data, self._job.earlier
        if schema := self._schema:
            is_encoded = list(getattr(X, "columns", ())) == schema.features
            return X if is_encoded else MatrixEncoder(schema=schema).features(X), y, weights
        if earlier and self.encoder.schema and y is not None:
            return self.encoder.features(X), earlier.fitted.targets.spelt(y), weights
        return data

    def _checked(self, X: Any, y: Any, weights: Any) -> Data:
        job, solver = self._job, self._job.solver
        # Ranks, checkpoints and RigL read the rows on the host.
        stays = solver.comm is solver.checkpoint is None and solver.rewire != "rigl"
        if self.encoder.width:
            x = self.encoder.checked(X, stays)
        else:
            self.encoder, x = MatrixEncoder.of(job.owner, X, stays)
        y = checks.checked_targets(y, x.shape[0], job.owner, isinstance(job.task, Regression))
        return x, y, checks.sample_weights(weights, x.shape[0])

    def _learn_scaling(self, x: Any) -> None:
        earlier, method, schema = self._job.earlier, self._job.solver.scaling, self._schema
        if earlier and method != earlier.fitted_with["scaling"]:
            raise InputError(
                f"The model was trained with scaling={earlier.fitted_with['scaling']!r} and cannot "
                f"go on with {method!r}. Set warm_start=False and call fit."
            )
        if method and not earlier:
            parts = self._ranks.gather(scaling.summarize(method, x))
            self.encoder = replace(self.encoder, scaler=scaling.scaler_from(method, parts))
        if schema and schema.width != x.shape[1]:
            raise InputError(f"X has {x.shape[1]} features, and like has {schema.width}.")
        self.encoder = replace(self.encoder, schema=schema) if schema else self.encoder

    def _encoded(self, given: Samples) -> Samples:
        dtype = checks.float_dtype(self._job.solver.dtype)
        coded = self._job.task.encoded(self.targets, given, self.outputs, dtype)
        return replace(coded, x=checks.finite(given.x, self.encoder.scaler, dtype))

    def split(self, fraction: float, random: np.random.RandomState) -> tuple[Samples, Samples]:
        """Split off the rows to validate on, as scikit-learn does, without copying data."""
        samples, is_binary = self.samples, isinstance(self.targets, Labels) and self.outputs == 1
        parts = train_test_split(
            np.arange(len(samples), dtype=np.int32),
            random_state=random,
            test_size=fraction,
            stratify=samples.y if is_binary else None,
        )
        kept, held = (replace(samples, rows=rows) for rows in parts)
        if len(held) < 2 or not held.total_weight() or not kept.total_weight():
            raise InputError(
                "The validation set is too small, or one side of the split has no weight. "
                "Increase 'validation_fraction' or the size of your dataset."
            )
        return kept, held

    def score(self, held_out: Any) -> Score:
        """Return what works out accuracy or R² from the network's outputs for these samples."""
        y, weights = targets_of(held_out)
        on_host = partial(self.targets.score, y, weights=weights)
        if isinstance(self.targets, Labels):
            return Score(on_host, Kind.ACCURACY)
        # scikit-learn has rules of its own for targets that do not vary.
        varies = (spreads(y, weights) >= np.finfo(y.dtype).tiny).all()
        return Score(on_host, Kind.R2 if varies else Kind.ON_HOST)

    def as_given(self, held_out: Samples) -> Data:
        """Give every rank all of the caller's rows that are held out, for a scorer."""
        given = self.given_validation or self.given
        whole = collected(self._ranks, replace(given, x=on_host(given.x)))
        X = (own := whole if held_out.rows is None else whole.taken(held_out.rows)).x
        if self.encoder.names is not None:
            frame = pd.DataFrame if isinstance(X, np.ndarray) else pd.DataFrame.sparse.from_spmatrix
            X = frame(X, columns=self.encoder.names)
        return X, own.y, own.weights
