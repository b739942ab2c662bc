"""An MLP's checkpoint: a model file that also has the last epoch, and what the fit began with."""

import copy
import json
import time
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from clnn.errors import InputError, warn
from clnn.formats.files import FilePath
from clnn.formats.model_file import read_model, write_model
from clnn.models import connections, validation
from clnn.models.parameters import AIMS, SOLVERS, spelled
from clnn.models.saving import described_in, mlp
from clnn.models.saving.values import Description, plain, plain_section, restored
from clnn.parallel.ranks import RankGroup
from clnn.parallel.rows import checksum
from clnn.runtime.samples import Samples
from clnn.training.state import Checkpoint, Tensors, TrainingState

_PREFIX = "last."
_LEAST_SECONDS = 1.0
_WORK_TO_SAVING = 20
# The parameters that a resumed fit may change. They say how long to train, or what to show.
_FREE = {"max_iter", "n_iter_no_change", "target_loss", "variant", "verbose", "warm_start"}


def checkpoint_file(model: Any, ranks: RankGroup, incremental: bool) -> "CheckpointFile | None":
    """Open what a model's `checkpoint` and `resume` name, if anything."""
    if model.checkpoint is None and isinstance(model.resume, bool | np.bool_):
        return None
    if "" in (model.checkpoint, model.resume):
        raise InputError("checkpoint or resume is an empty path. Name a file, or leave it out.")
    if incremental:
        raise InputError("checkpoint is for fit. Between calls of partial_fit, use clnn.save.")
    if SOLVERS[model.solver].runs_on_host:
        raise InputError(f"{model.solver} keeps its state inside SciPy, so it has no checkpoint.")
    return CheckpointFile(model, ranks)


class CheckpointFile:
    """Keeps a fit in a file, which only rank 0 opens. `earlier` is what the fit goes on from.

    A write that fails does not end the fit. If the latest one did, `failure` is its error.
    """

    def __init__(self, model: Any, ranks: RankGroup) -> None:
        self._model, self._ranks, self._every = model, ranks, model.checkpoint_every
        self._path: FilePath | None = None if ranks.rank else model.checkpoint
        self._source = model.resume
        if isinstance(model.resume, bool | np.bool_):
            self._source = self._path if model.resume and Path(self._path or "").is_file() else None
        self._began: Description = {"parameters": _settings(model)}
        functions = {n: spelled(aim) for n in AIMS if callable(aim := getattr(model, n))}
        self._began["functions"] = functions
        try:
            self._notes = json.loads(json.dumps(model.checkpoint_notes or {}))
        except (TypeError, ValueError) as error:
            raise InputError(f"checkpoint_notes must be fit for JSON: {error}") from error
        self.earlier: Checkpoint | None = None
        self.failure: OSError | None = None
        self._then: Description = {}
        self._steered: dict[str, Any] = {}
        if self._source is not None and not ranks.rank:
            self._read()
        self._next = self._asked = 0.0

    def _read(self) -> None:
        description, arrays = read_model(self._source)
        if not isinstance(description, dict) or "checkpoint" not in description:
            raise InputError(f"{self._source} is a finished model, not a checkpoint.")
        with described_in(self._source):
            saved, best = mlp.build(description, arrays), mlp.build_state(description, arrays)
            is_apart = any(name.startswith(_PREFIX) for name in arrays)
            last = mlp.build_state(description, arrays, _PREFIX) if is_apart else best
            then = {"parameters": _settings(saved), **description.get("began", {})}
            then |= {"notes": dict(description["checkpoint"])}
        model = self._model
        is_warm = model.warm_start and model.__sklearn_is_fitted__()
        if is_warm and _trained_checksum(model._tensors()) == _trained_checksum(best.tensors):
            return  # a warm start from where that fit ended is a fit of its own
        if saved._own_class is not model._own_class:
            raise self._refusal(f"by an {type(saved).__name__}")
        for name in AIMS:
            first, now = (began.get("functions", {}).get(name) for began in (then, self._began))
            if first != now:
                raise self._refusal(f"with {name}={first or getattr(saved, name)}")
        sets_schedule = model.learning_rate == "cosine" or model.rewire == "rigl"
        latest, free = _settings(saved), _FREE - {"max_iter" * sets_schedule}
        for name, value in self._began["parameters"].items():
            first = then["parameters"].get(name, latest[name])
            if name not in free and value not in (first, latest[name]):
                raise self._refusal(f"with {name}={restored(first)!r}, not {restored(value)!r}")
            if name not in free and first != latest[name]:
                self._steered[name] = getattr(saved, name)
                self._began["parameters"][name] = first
        self.earlier, self._then = Checkpoint(last, best), then

    def _refusal(self, how: str) -> InputError:
        return InputError(
            f"The checkpoint {self._source} was made {how}. To start anew, name another file or "
            "set resume=False."
        )

    def generator(self, random: np.random.RandomState) -> np.random.RandomState:
        """Return the generator to draw from. An unseeded fit resumes with the one it began with."""
        if "random" in self._then:
            with described_in(self._source):
                random = restored(self._then["random"])
        if not isinstance(self._model.random_state, Integral):
            self._began["random"] = plain(random, "random_state")
        return random

    def begin(self, start: TrainingState, *sets: Samples | None) -> TrainingState:
        """Return where to start: at the checkpoint, if it is of this very fit.

        The model then also gets the parameters that a callback had changed by that epoch.
        """
        names = np.asarray(getattr(self._model, "feature_names_in_", ()), object)
        data = [list(checksum(names)), *(given and self._data_checksum(given) for given in sets)]
        self._began |= {"data": data, "weights": _checksum(start.tensors)}
        if self.earlier:
            # In format 1, only the notes of `clnn train` tell the data.
            is_noted = self._then["notes"].get("data") == self._notes.get("data")
            if self._then.get("data", data if is_noted else None) != data:
                raise self._refusal("on other data")
            if self._then.get("weights", self._began["weights"]) != self._began["weights"]:
                raise self._refusal("from other first weights")
        self.earlier, steered = self._ranks.from_first((self.earlier, self._steered))
        vars(self._model).update(steered)
        self._epochs = self.earlier.last.progress.epochs if self.earlier else 0
        return self.earlier.last if self.earlier else start

    def _data_checksum(self, given: Samples) -> list[int]:
        """Return a checksum that is the same however the rows are spread over ranks."""
        sums = self._ranks.in_turn(lambda earlier: checksum(given.x, earlier, "d"), checksum(None))
        return list(checksum(given.weights, checksum(given.y, sums, "d"), "d"))

    def is_due(self, epochs: int) -> bool:
        self._asked = time.monotonic()
        if self._path is None or epochs == self._epochs:
            return False
        return epochs % self._every == 0 if self._every else self._asked >= self._next

    def store(self, checkpoint: Checkpoint) -> None:
        if self._path is None:
            return
        model = copy.copy(self._model)
        model._adopt(checkpoint.best)
        description, arrays = mlp.describe(model)
        description |= {"checkpoint": self._notes, "began": self._began}
        if checkpoint.last is not checkpoint.best:
            arrays |= mlp.state_arrays(checkpoint.last, _PREFIX)
        try:
            write_model(self._path, description, arrays)
            self.failure = None
        except OSError as error:
            if self.failure is None:
                warn(f"The checkpoint {self._path} cannot be written: {error.strerror}.")
            self.failure = error
        now = time.monotonic()
        self._epochs = checkpoint.last.progress.epochs
        self._next = now + max(_LEAST_SECONDS, _WORK_TO_SAVING * (now - self._asked))


def _settings(model: Any) -> Description:
    """Return the parameters as JSON, with one spelling for those that have several."""
    seed, sizes = model.random_state, validation.hidden_sizes(model.hidden_layer_sizes)
    usual = {"hidden_layer_sizes": tuple(sizes), "dtype": model._dtype, "initial_weights": None}
    usual["random_state"] = seed if isinstance(seed, Integral) else None
    usual["connections"] = connections.summary(model.connections)
    return plain_section(model._own_params() | usual)


def _checksum(tensors: Tensors) -> int:
    sums = checksum(None)
    for array in (array for layer in tensors for array in layer.values()):
        sums = checksum(array, sums)
    return sums[0]


def _trained_checksum(tensors: Tensors) -> int:
    """Leave out the output biases, which a fit may set after its last checkpoint."""
    return _checksum([*tensors[:-1], {"weights": tensors[-1]["weights"]}])
