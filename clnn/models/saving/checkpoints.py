"""Checkpoints of a fit: a model file that also has the last epoch's state, and notes on the fit."""

import copy
import time
from dataclasses import dataclass
from typing import Any

from clnn.errors import InputError, warn
from clnn.formats.dataset import Schema
from clnn.formats.files import FilePath
from clnn.formats.model_file import read_model, write_model
from clnn.models.mlp import BaseMLP
from clnn.models.saving import describe, described_in, mlp
from clnn.training.progress import Checkpoint

_PREFIX = "last."
_LEAST_SECONDS = 1.0
_WORK_TO_SAVING = 20


def read_checkpoint(path: FilePath) -> tuple[Checkpoint, BaseMLP, dict[str, Any]]:
    """The state, its model, and the notes that were stored with it."""
    description, arrays = read_model(path)
    with described_in(path):
        if notes := dict(description.get("checkpoint", {})):
            best = (model := mlp.build(description, arrays))._standing
            apart = any(name.startswith(_PREFIX) for name in arrays)
            last = mlp.build_standing(description, arrays, _PREFIX) if apart else best
            return Checkpoint(last, best), model, notes
    raise InputError(f"{path} is a finished model, not a checkpoint. Write one with --checkpoint.")


@dataclass
class CheckpointFile:
    """Keeps a fit of `model` at `path`, if there is one: after `every` epochs, and at its end.

    Without `every`, as often as takes a twentieth of the time, and once a second at most.
    A write that fails does not end the fit. If the latest one did, `failure` is its error.
    """

    path: FilePath | None
    model: BaseMLP
    schema: Schema
    notes: dict[str, Any]
    earlier: Checkpoint | None = None
    every: int | None = None

    def __post_init__(self) -> None:
        self._epochs = self.earlier.last.progress.epochs if self.earlier else 0
        self._next = self._asked = 0.0
        self.failure: OSError | None = None

    def is_due(self, epochs: int) -> bool:
        self._asked = time.monotonic()
        if self.path is None or epochs == self._epochs:
            return False
        return epochs % self.every == 0 if self.every else self._asked >= self._next

    def keep(self, checkpoint: Checkpoint) -> None:
        if self.path is None:
            return
        model = copy.copy(self.model)
        model._adopt(checkpoint.best)
        model._schema = self.schema
        description, arrays = describe(model)
        if checkpoint.last is not checkpoint.best:
            arrays |= mlp.state_arrays(checkpoint.last, _PREFIX)
        try:
            write_model(self.path, description | {"checkpoint": self.notes}, arrays)
            self.failure = None
        except OSError as error:
            if self.failure is None:
                warn(f"The checkpoint {self.path} cannot be written: {error.strerror}.")
            self.failure = error
        now = time.monotonic()
        self._epochs = checkpoint.last.progress.epochs
        self._next = now + max(_LEAST_SECONDS, _WORK_TO_SAVING * (now - self._asked))
