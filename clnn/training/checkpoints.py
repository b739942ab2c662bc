"""An MLP's checkpoint: a model file that also has the last epoch, and what the fit began with."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from clnn.coding.checks import float_dtype, hidden_sizes
from clnn.errors import InputError, warn
from clnn.formats.files import FilePath
from clnn.formats.model_file import read_model, write_model
from clnn.formats.saved_values import (
    Description,
    described_in,
    plain,
    plain_section,
    prefixed,
    restored,
    under,
)
from clnn.network.tensors import Tensors, saved_tensors
from clnn.parallel.ranks import RankGroup
from clnn.parallel.rows import checksum
from clnn.release2 import migrated
from clnn.runtime.samples import Samples
from clnn.training import connections
from clnn.training.job import Job
from clnn.training.settings import AIMS, Settings, spelled
from clnn.training.state import Checkpoint, TrainingState
from clnn.training.trained import Trained, restored_state, saved_state

_PREFIX = "last."
_LEAST_SECONDS = 1.0
_WORK_TO_SAVING = 20
# The parameters that a resumed fit may change. They say how long to train, or what to show.
_FREE = {"max_iter", "n_iter_no_change", "target_loss", "variant", "verbose", "warm_start"}


def checkpoint_file(
    job: Job, ranks: RankGroup, trained: Callable[[TrainingState], Trained]
) -> "CheckpointFile | None":
    """Open what `checkpoint` and `resume` name, if anything."""
    solver = job.solver
    if solver.checkpoint is None and isinstance(solver.resume, bool | np.bool_):
        return None
    if "" in (solver.checkpoint, solver.resume):
        raise InputError("checkpoint or resume is an empty path. Name a file, or leave it out.")
    if job.incremental:
        raise InputError("checkpoint is for fit. Between calls of partial_fit, use clnn.save.")
    if solver.runs_on_host:
        raise InputError(f"{solver.solver} keeps its state inside SciPy, so it has no checkpoint.")
    return CheckpointFile(job, ranks, trained)


class CheckpointFile:
    """Keeps a fit in a file, which only rank 0 opens. `trained` makes a model of a state.

    `earlier` is what the fit goes on from, and `changes` what a callback had changed by then. A
    write that fails does not end the fit. If the latest one did, `failure` is its error.
    """

    def __init__(
        self, job: Job, ranks: RankGroup, trained: Callable[[TrainingState], Trained]
    ) -> None:
        self._job, self._ranks, self._trained, solver = job, ranks, trained, job.solver
        self._path: FilePath | None = None if ranks.rank else solver.checkpoint
        self._source: Any = solver.resume
        if isinstance(solver.resume, bool | np.bool_):
            self._source = (
                self._path if solver.resume and Path(self._path or "").is_file() else None
            )
        functions = {n: spelled(aim) for n in AIMS if callable(aim := job.parameters[n])}
        self._began: Description = {"parameters": _plain(job.parameters), "functions": functions}
        try:
            self._notes = json.loads(json.dumps(solver.checkpoint_notes or {}))
        except (TypeError, ValueError) as error:
            raise InputError(f"checkpoint_notes must be fit for JSON: {error}") from error
        self.earlier: Checkpoint | None = None
        self.failure: OSError | None = None
        self.changes: dict[str, Any] = {}
        self._then: Description = {}
        if self._source is not None and not ranks.rank:
            self._read()
        self._next = self._asked = 0.0

    def _read(self) -> None:
        (description, arrays), job = read_model(self._source), self._job
        if not isinstance(description, dict) or "checkpoint" not in description:
            raise InputError(f"{self._source} is a finished model, not a checkpoint.")
        with described_in(self._source):
            description, arrays = migrated(description, arrays)
            saved = vars(Settings()) | Trained.restored(description, arrays)[1]
            last = best = restored_state(description, arrays)
            if apart := under(_PREFIX, arrays):
                last = replace(restored_state(description, apart), curves=best.curves)
            latest = self._began["parameters"] | _plain(saved)
            then = {"parameters": latest, **description.get("began", {})}
            then |= {"notes": dict(description["checkpoint"])}
        present = job.earlier and _trained_checksum(job.earlier.fitted.members[0])
        if present == _trained_checksum(best.tensors):
            return  # a warm start from where that fit ended is a fit of its own
        if description["kind"] != job.kind:
            raise self._refusal(f"by an {description['kind']}")
        for name in AIMS:
            first, now = (began.get("functions", {}).get(name) for began in (then, self._began))
            if first != now:
                raise self._refusal(f"with {name}={first or saved[name]}")
        sets_schedule = job.solver.learning_rate == "cosine" or job.solver.rewire == "rigl"
        free = _FREE - {"max_iter"} if sets_schedule else _FREE
        for name, value in self._began["parameters"].items():
            first = then["parameters"].get(name, latest[name])
            if name not in free and value not in (first, latest[name]):
                raise self._refusal(f"with {name}={restored(first)!r}, not {restored(value)!r}")
            if name not in free and first != latest[name]:
                self.changes[name], self._began["parameters"][name] = saved[name], first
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
        if not isinstance(self._job.solver.random_state, Integral):
            self._began["random"] = plain(random, "random_state")
        return random

    def begin(self, start: TrainingState, names: Any, *sets: Samples | None) -> TrainingState:
        """Return where to start: at the checkpoint, if it is of this very fit."""
        names = np.asarray(() if names is None else names, object)
        data = [list(checksum(names)), *(given and self._data_checksum(given) for given in sets)]
        self._began |= {"data": data, "weights": _checksum(start.tensors)}
        if self.earlier:
            # In format 1, only the notes of `clnn train` tell the data.
            is_noted = self._then["notes"].get("data") == self._notes.get("data")
            if self._then.get("data", data if is_noted else None) != data:
                raise self._refusal("on other data")
            if self._then.get("weights", self._began["weights"]) != self._began["weights"]:
                raise self._refusal("from other first weights")
        self.earlier, self.changes = self._ranks.from_first((self.earlier, self.changes))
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
        every = self._job.solver.checkpoint_every
        return epochs % every == 0 if every else self._asked >= self._next

    def epochs_to_next(self, epochs: int) -> float:
        """Without `checkpoint_every`, all but the first go by the clock, after any round."""
        every = self._job.solver.checkpoint_every
        return every - epochs % every if every else math.inf if epochs else 1

    def store(self, checkpoint: Checkpoint) -> None:
        if self._path is None:
            return
        best = self._trained(checkpoint.best)
        description, arrays = best.saved(self._job.kind, self._job.parameters | best.changes)
        description |= {"checkpoint": self._notes, "began": self._began}
        if (last := checkpoint.last) is not checkpoint.best:
            own = saved_state(replace(last, curves={}))[1] | saved_tensors("weights", last.tensors)
            arrays |= prefixed(_PREFIX, own)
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


def _plain(parameters: dict[str, Any]) -> Description:
    """Return the parameters as JSON, with one spelling for those that have several."""
    seed, sizes = parameters["random_state"], tuple(hidden_sizes(parameters["hidden_layer_sizes"]))
    usual = {"hidden_layer_sizes": sizes, "dtype": float_dtype(parameters["dtype"])}
    usual |= {"random_state": seed if isinstance(seed, Integral) else None, "initial_weights": None}
    usual["connections"] = connections.summary(parameters["connections"])
    return plain_section(parameters | usual)


def _checksum(tensors: Tensors) -> int:
    """Take each layer's weights, and then its biases."""
    sums = checksum(None)
    for array in (layer[name] for layer in tensors for name in sorted(layer, reverse=True)):
        sums = checksum(array, sums)
    return sums[0]


def _trained_checksum(tensors: Tensors) -> int:
    """Leave out the output biases, which a fit may set after its last checkpoint."""
    return _checksum([*tensors[:-1], {"weights": tensors[-1]["weights"]}])
