"""Save and load models without pickle. docs/saved-models.md describes the format.

A module for each family of models has its `KINDS`, and `describe` and `build` for them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import clnn
from clnn.errors import InputError
from clnn.formats.files import File, FilePath, name_of
from clnn.formats.model_file import read_model, write_model
from clnn.models.saving import mlp, rbm, sparse_network, tabular
from clnn.models.saving.values import Arrays, Description
from clnn.public import public

_FAMILIES: dict[str, Any] = {
    kind: family for family in (mlp, tabular, rbm, sparse_network) for kind in family.KINDS
}


@public
def save(model: Any, path: File) -> None:
    """Write a fitted model to one file, with its scaling, labels and optimiser state.

    Parameters
    ----------
    model : an MLP, a tabular model, an RBM, an RBMStack or a SparseNetwork
        A subclass is saved as the class of clnn's that it derives from.
    path : str, path or open binary file
        An earlier file of this name stays whole if writing fails.

    Examples
    --------
    >>> import clnn
    >>> model = clnn.MLPClassifier(solver="lbfgs", random_state=0).fit([[0], [1]], ["no", "yes"])
    >>> clnn.save(model, "model.clnn")
    """
    write_model(path, *describe(model))


def describe(model: Any) -> tuple[Description, Arrays]:
    for kind, family in _FAMILIES.items():
        if isinstance(model, getattr(clnn, kind)):
            return family.describe(model)
    raise InputError(
        f"clnn.save takes one of {', '.join(_FAMILIES)}, not a {type(model).__name__}. "
        'In place of a Pipeline with a scaler, give the model scaling="standard".'
    )


@public
def load(path: File) -> Any:
    """Read a saved model or a checkpoint. It opens no device, and runs no code from the file.

    Parameters
    ----------
    path : str, path or open binary file
        What `clnn.save` or ``clnn train`` wrote, in this release or an earlier one.

    Returns
    -------
    model
        It is fitted. A perceptron or an RBM can go on training.

    Examples
    --------
    >>> import clnn
    >>> model = clnn.MLPClassifier(solver="lbfgs", random_state=0).fit([[0], [1]], ["no", "yes"])
    >>> clnn.save(model, "model.clnn")
    >>> clnn.load("model.clnn").predict([[1]]).tolist()
    ['yes']
    """
    description, arrays = read_model(path)
    with described_in(name_of(path)):
        return _FAMILIES[description["kind"]].build(description, arrays)


@contextmanager
def described_in(path: FilePath) -> Iterator[None]:
    """Blame the file for any error in building a model. A sound container may hold anything."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as e:
        raise InputError(f"{path} does not describe a model that clnn knows: {e!r}") from e
