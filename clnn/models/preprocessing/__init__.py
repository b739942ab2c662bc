"""All that lies between a user's data and a network: columns, scaling and labels."""

from dataclasses import dataclass, field

from clnn.columns.schema import Schema
from clnn.models.preprocessing.labels import Labels
from clnn.models.preprocessing.quantities import Quantities
from clnn.models.preprocessing.scaling import Scaler


@dataclass(frozen=True)
class Preprocessing:
    """What a model's first fit has learned of its data. It is saved with the model.

    `schema` says how a file's columns became the features, if the data came from one.
    """

    x_scaler: Scaler | None = None
    targets: Labels | Quantities = field(default_factory=Quantities)
    schema: Schema | None = None
