"""Bring a schema that release 1 or 2 saved into today's form, with the rules that they read by."""

import math
from collections.abc import Sequence
from typing import Any

Stored = dict[str, Any]

_YEAR_100 = -5.9e10  # in seconds since 1970


def with_lowest_values(kinds: list[Stored], arrays: Stored) -> list[Stored]:
    """Note for each of a tabular model's dates the lowest time that its ranks were made from."""
    at = 0
    for own in kinds:
        if own["kind"] == "date":
            median, scale = (float(arrays[f"ranking.{name}"][at]) for name in ("median", "scale"))
            own["lowest"] = median + scale * math.sinh(arrays["ranking.ends"][0, at] - 1024 * at)
        at += {"number": 1, "date": 5}.get(own["kind"], 0)
    return kinds


def migrated_schema(schema: Any, kinds: Sequence[Stored] = ()) -> Stored:
    """`kinds` are the columns that a tabular model of format 2 had beside its schema."""
    if not isinstance(schema, dict):  # release 1 pickled the object
        schema = vars(schema) | {"columns": list(map(vars, schema.columns))}
    if not (columns := schema["columns"]) or "kind" in columns[0]:
        return dict(schema)
    each = zip(columns, kinds or [{}] * len(columns), strict=True)
    new: Stored = {"columns": [_column(old, own, schema["missing"]) for old, own in each]}
    return schema | new | ({"is_inferred": True} if schema.get("is_raw") and not kinds else {})


def _column(old: Stored, own: Stored, missing: Sequence[str]) -> Stored:
    kind = own.get("kind", "category" if old["categories"] or old.get("is_text") else "number")
    blanks = [word.lower() for word in (*missing, *own.get("blanks", ()))]
    new = {"kind": kind, "blanks": blanks} | {name: old[name] for name in ("name", "usual", "fill")}
    if kind == "category":
        return new | {"words": own.get("words", old["categories"]), "lists_gaps": bool(own)}
    if kind == "date":
        orders = {"day_first": bool(own["day_first"]), "dotted_day_first": own["day_first"] != 0}
        return new | orders | {"zone": None, "has_year_one": bool(own["lowest"] < _YEAR_100)}
    return new | ({"decimal": own.get("decimal", "."), "unit": None} if kind == "number" else {})
