"""Decorators for the classes and functions that users import."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^(\w+)( : .*)\n((?:    .*\n?)*)", re.MULTILINE)


def public(thing: T) -> T:
    """Give it its public name, so that a pickle still finds it after its module has moved."""
    is_sparse = thing.__module__.startswith("clnn.sparse.")
    thing.__module__ = "clnn.sparse" if is_sparse else "clnn"
    return thing


def documented_like(source: type, without: tuple[str, ...] = ()) -> Callable[[T], T]:
    """Add to a class's numpydoc the parameters and attributes of `source` that it does not list."""

    def complete(cls: Any) -> Any:
        if cls.__doc__ and source.__doc__:  # python -OO drops them
            own, theirs = _sections(cls), _sections(source)
            order = list(inspect.signature(cls).parameters)
            entries = _entries(theirs["Parameters"]) | _entries(own["Parameters"])
            own["Parameters"] = "".join(entries[name] for name in order) + "\n"
            entries = _entries(theirs["Attributes"]) | _entries(own.get("Attributes", ""))
            own["Attributes"] = "".join(e for n, e in entries.items() if n not in without) + "\n"
            cls.__doc__ = own[""] + "".join(
                f"{title}\n{'-' * len(title)}\n{own[title]}"
                for title in ("Parameters", "Attributes", "Examples")
            )
        return cls

    return complete


def _sections(cls: type) -> dict[str, str]:
    summary, *parts = _SECTION.split(inspect.cleandoc(cls.__doc__ or "") + "\n")
    return {"": summary, **dict(zip(parts[::2], parts[1::2], strict=True))}


def _entries(section: str) -> dict[str, str]:
    return {entry[1]: entry[0] for entry in _ENTRY.finditer(section)}
