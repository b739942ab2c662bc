"""What a dataset reader is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clnn.columns.schema import Schema


@dataclass(frozen=True)
class Request:
    """The arguments of `read_dataset`."""

    target: Any
    like: "Schema | None"
    labels: bool
    categorical: Sequence[str | int]
    numeric: Sequence[str | int]
    ignore: Sequence[str | int]
    keep: Sequence[str | int]
    fill: str | float | None
    missing: Sequence[str]
    drop_unlabelled: bool
    header: bool | None
    skip_lines: Sequence[int]
    separator: str | None
    decimal: str | None
    quote: str | None
    escape: str | None
    day_first: bool | None
    sheet: str | None
    format: str | None
    as_frame: bool

    @property
    def names_target(self) -> bool:
        return self.target is not None and self.target is not False

    def answered(self, answer: dict[str, Any]) -> "Request":
        """Return the request with these arguments too. A list adds to the one that is there."""
        lists = {n: [*getattr(self, n), *v] for n, v in answer.items() if isinstance(v, list)}
        changes: dict[str, Any] = answer | lists
        return replace(self, **changes)
