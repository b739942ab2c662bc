"""Pickles that name no private class: a model's private objects go as a versioned saved form."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

from clnn import release1
from clnn.formats.model_file import FORMAT_VERSION, require_known_version

T = TypeVar("T")


class Pickled:
    """In a pickle, `_pack` stands for the `_private` attributes, and the others go as they are.

    Unpickling opens no device, since an error there would hang a pool of processes.
    """

    _private: ClassVar[tuple[str, ...]]

    def _pack(self) -> dict[str, Any]:
        raise NotImplementedError

    def _unpack(self, form: dict[str, Any]) -> None:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        self._restore()
        attributes: Any = super().__getstate__() or {}
        state = {name: value for name, value in attributes.items() if name not in self._private}
        if len(state) < len(attributes):
            state["_saved_form"] = {"version": FORMAT_VERSION, **self._pack()}
        return state | ({"comm": None} if "comm" in state else {})  # it is this process's own

    def __setstate__(self, state: dict[str, Any]) -> None:
        getattr(super(), "__setstate__", vars(self).update)(state)
        self._restore()

    def _restore(self) -> bool:
        """Unpack a saved form that is among the attributes, and tell whether there was one."""
        form = vars(self).pop("_saved_form", None) or release1.saved_form(vars(self))
        if form:
            require_known_version(form["version"], f"This pickled {type(self).__name__}")
            self._unpack(form)
        return bool(form)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin


class fallback(Generic[T]):
    """An attribute that is worked out on each use, for as long as the instance has none.

    A subclass with its own ``__setstate__`` has left its saved form packed, so that comes first.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, _: object = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        return getattr(instance, self._name) if instance._restore() else self._compute(instance)

    if TYPE_CHECKING:  # at run time, it would take precedence over the instance's own

        def __set__(self, instance: Any, value: T) -> None: ...
