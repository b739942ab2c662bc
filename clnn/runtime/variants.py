"""The one shape of every operation's table `VARIANTS`: by variant, then by family of kernels."""

from typing import Any, TypeVar

from clnn.errors import InputError

T = TypeVar("T")
Variants = dict[str, dict[str, T]]  # the first variant is always "auto"


def on_both(entry: T) -> dict[str, T]:
    """Make the row of a variant that is the same for both families."""
    return {"cpu": entry, "gpu": entry}


def require_variant(variant: Any, variants: Variants[Any], operation: str) -> None:
    if not isinstance(variant, str) or variant not in variants:
        raise InputError(
            f"For {operation}, variant must be one of {', '.join(variants)}; got {variant!r}."
        )
