"""Pickles that name no private class: a model's private objects go as a versioned saved form."""

from contextlib import suppress
from typing import Any, ClassVar, Self, cast

from clnn import release1, release2
from clnn.errors import InputError
from clnn.formats.model_file import FORMAT_VERSION, require_known_version
from clnn.formula.text import formula_of

_ARITIES = {"activation": 1, "loss": 2}  # of the parameters that may be formulas


class Pickled:
    """In a pickle, `_pack` stands for the `_private` attributes, and the others go as they are.

    A parameter that is a function goes as its formula. Unpickling opens no device, since an error
    there would hang a pool of processes.
    """

    _private: ClassVar[tuple[str, ...]]

    def _pack(self) -> dict[str, Any]:
        return {}

    def _unpack(self, form: dict[str, Any]) -> None:
        pass

    def _formulas(self, anew: bool = False) -> dict[str, Any]:
        """Give the parameters that are functions, as they were when last traced, or else `anew`.

        A function may read a variable that changes later, which must not change a fitted model.
        """
        found = {}
        for name, arity in _ARITIES.items():
            if callable(function := vars(self).get(name)):
                last = vars(self).get("_traced", {}).get(name)
                if anew or not last or last[0] is not function:
                    last = function, formula_of(function, arity)
                    self._traced: dict[str, Any] = vars(self).get("_traced", {}) | {name: last}
                found[name] = last[1]
        return found

    def __getstate__(self) -> dict[str, Any]:
        self._restore()
        attributes: Any = dict(cast(Any, super().__getstate__()) or {})
        with suppress(InputError):  # fit says why a function cannot be traced
            attributes |= self._formulas()
        attributes.pop("_traced", None)
        state = {name: value for name, value in attributes.items() if name not in self._private}
        if len(state) < len(attributes):
            state["_saved_form"] = {"version": FORMAT_VERSION, **self._pack()}
        return state | ({"comm": None} if "comm" in state else {})  # it is this process's own

    def __setstate__(self, state: dict[str, Any]) -> None:
        getattr(super(), "__setstate__", vars(self).update)(state)
        self._restore()

    def _restore(self) -> None:
        """Unpack any saved form. A subclass with its own ``__setstate__`` has left it packed."""
        if form := vars(self).pop("_saved_form", None) or release1.saved_form(vars(self)):
            require_known_version(form["version"], f"This pickled {type(self).__name__}")
            self._unpack(release2.migrated_pickle(form, vars(self)))

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin
