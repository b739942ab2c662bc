"""Save and load models without pickle. docs/files.md describes the format.

A module for each family of models has its `KINDS`, and `describe` and `build` for them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from clnn.errors import InputError
from clnn.formats.files import File, FilePath, name_of
from clnn.formats.model_file import read_model, write_model
from clnn.models.saving import mlp, rbm, sparse_network
from clnn.models.saving.values import Arrays, Description

_FAMILIES: dict[str, Any] = {
    kind: family for family in (mlp, rbm, sparse_network) for kind in family.KINDS
}


def save(model: Any, path: File) -> None:
    """Write a fitted model to one file, with its scaling, labels and optimiser state.

    `path` may be an open binary file. With a name, an earlier file stays whole if writing fails.
    """
    write_model(path, *describe(model))


def describe(model: Any) -> tuple[Description, Arrays]:
    for kind, family in _FAMILIES.items():
        if isinstance(model, family.KINDS[kind]):
            return family.describe(model, kind)
    raise InputError(
        f"clnn.save takes one of {', '.join(_FAMILIES)}, not a {type(model).__name__}. "
        'In place of a Pipeline with a scaler, give the model scaling="standard".'
    )


def load(path: File) -> Any:
    """Read what `save` wrote, from a path or an open file. It opens no device and runs no code."""
    description, arrays = read_model(path)
    with described_in(name_of(path)):
        return _FAMILIES[description["kind"]].build(description, arrays)


@contextmanager
def described_in(path: FilePath) -> Iterator[None]:
    """A sound container may still hold anything, so an error in building from it is its own."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as e:
        raise InputError(f"{path} does not describe a model that clnn knows: {e!r}") from e
