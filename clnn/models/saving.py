"""Save and load models without pickle. docs/saved-models.md describes the format."""

from typing import Any

import clnn
from clnn.errors import InputError
from clnn.formats.files import File, name_of
from clnn.formats.model_file import read_model, write_model
from clnn.formats.saved_values import described_in
from clnn.public import public
from clnn.release2 import migrated

KINDS = (
    *("MLPClassifier", "MLPRegressor", "TabularClassifier", "TabularRegressor"),
    *("BernoulliRBM", "GaussianRBM", "RBMStack", "SparseNetwork"),
)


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
    if not hasattr(model, "__clnn_saved__"):
        raise InputError(
            f"clnn.save takes one of {', '.join(KINDS)}, not a {type(model).__name__}. "
            'In place of a Pipeline with a scaler, give the model scaling="standard".'
        )
    write_model(path, *model.__clnn_saved__())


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
        kind = getattr(clnn, KINDS[KINDS.index(description["kind"])])
        return kind.__clnn_restore__(*migrated(description, arrays))
