"""A model's preprocessing in its saved form."""

from clnn.columns.schema import Schema
from clnn.models.preprocessing import Preprocessing
from clnn.models.preprocessing.labels import Labels
from clnn.models.preprocessing.quantities import Quantities
from clnn.models.preprocessing.scaling import Scaler
from clnn.models.saving.values import Arrays, Description, restored_section, under
from clnn.release2 import migrated_schema, with_lowest_values


def describe(preprocessing: Preprocessing) -> tuple[Description, Arrays]:
    targets, description, arrays = preprocessing.targets, Description(), Arrays()
    scalers = {"x_scaler": preprocessing.x_scaler, "y_scaler": getattr(targets, "scaler", None)}
    for name, scaler in scalers.items():
        if scaler:
            arrays |= {f"{name}.shift": scaler.shift, f"{name}.scale": scaler.scale}
    if isinstance(targets, Labels):
        description["labels"] = dict(vars(targets))
    if preprocessing.schema:
        description["schema"] = preprocessing.schema.as_json()
    return description, arrays


def build(description: Description, arrays: Arrays) -> Preprocessing:
    x, y = (under(f"{name}_scaler.", arrays) for name in "xy")
    labels, schema = description.get("labels"), description.get("schema")
    kinds = with_lowest_values(list(map(restored_section, description.get("columns", ()))), arrays)
    return Preprocessing(
        Scaler(**x) if x else None,
        Labels(**restored_section(labels)) if labels else Quantities(Scaler(**y) if y else None),
        Schema.from_json(migrated_schema(schema, kinds)) if schema else None,
    )
