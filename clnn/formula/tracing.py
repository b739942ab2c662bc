"""Call a function on symbols, and write down the operations that it does."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple, NoReturn

import numpy as np

from clnn.errors import InputError
from clnn.formula.operations import CASTS, Unsupported, name_of
from clnn.formula.operators import Operators, clipped

MOST_STEPS = 256  # in a user's formula; a compiler's time grows faster than their number

# An operation's name and its operands. Each is an earlier step's number, or ~i for leaf i.
Step = tuple[str, tuple[int, ...]]

_ALLOWED = (
    "A formula works on each element alone. It may have NumPy's common ufuncs, operators, "
    "np.where, np.clip and astype, and scipy.special's expit, erf, erfc and ndtr."
)
_serials = count()


class Graph(NamedTuple):
    """Its last step gives the result. The `leaves` are the inputs, and then the constants."""

    steps: tuple[Step, ...]
    leaves: Sequence[Any]

    def replay(self, inputs: Sequence[Any], apply: Callable[[str, list[Any]], Any]) -> Any:
        """Go through the steps, on values of any kind that `apply` takes."""
        leaves, values = [*inputs, *self.leaves[len(inputs) :]], list[Any]()
        for name, places in self.steps:
            values.append(apply(name, [leaves[~at] if at < 0 else values[at] for at in places]))
        return values[-1]

    def reads(self, leaf: int) -> bool:
        return any(~leaf in places for _, places in self.steps)


def _in_place(name: str) -> Callable[["Symbol", Any], "Symbol"]:
    def change(self: "Symbol", other: Any) -> "Symbol":
        self.changed = Symbol(name, self, other)
        return self

    return change


def _present(value: Any) -> Any:
    return value.changed if type(value) is Symbol and value.changed is not None else value


class Symbol(Operators):
    """An input of a function that is being traced, or the result of an operation.

    After ``x += y``, every name for x stands for the symbol that it has `changed` into.
    """

    changed: "Symbol | None" = None
    __iadd__, __isub__, __imul__ = map(_in_place, ("add", "subtract", "multiply"))
    __itruediv__, __ifloordiv__ = map(_in_place, ("divide", "floor_divide"))
    __imod__, __ipow__ = map(_in_place, ("remainder", "power"))
    __iand__, __ior__, __ixor__ = map(_in_place, ("bitwise_and", "bitwise_or", "bitwise_xor"))

    def __init__(self, name: str = "", *operands: Any) -> None:
        self.name, self.operands, self.serial = name, [*map(_present, operands)], next(_serials)

    def _operate(self, ufunc: np.ufunc, *inputs: Any) -> "Symbol":
        return Symbol(ufunc.__name__, *inputs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if not (name := name_of(ufunc)) or method != "__call__":
            _refuse(ufunc.__name__ + f".{method}" * (method != "__call__"))
        if options:
            _refuse(f"{name} with {', '.join(options)}=")
        return Symbol(name, *inputs)

    def __array_function__(self, function: Any, types: Any, given: Any, options: Any) -> Any:
        if function is np.clip:
            return clipped(*given, **options)
        if function is np.where and len(given) == 3:
            return Symbol("where", *given)
        if function in (np.round, np.around) and len(given) + len(options) == 1:
            return Symbol("rint", self)
        if function in (np.zeros_like, np.ones_like) and len(given) + len(options) == 1:
            return Symbol("where", False, self, function is np.ones_like)
        _refuse(f"np.{function.__name__}")

    clip = clipped

    def copy(self) -> "Symbol":
        return Symbol("copy", self)

    def astype(self, dtype: Any) -> "Symbol":
        if (name := np.dtype(dtype).name) not in CASTS:
            raise Unsupported(f"No device computes in {name}.")
        return Symbol(name, self)

    def __bool__(self) -> NoReturn:
        raise InputError(
            "A formula cannot branch on a value. For `a if x > 0 else b`, write "
            "np.where(x > 0, a, b). For max and min write np.maximum and np.minimum, and for "
            "`and`, `or` and `not` write &, | and ~."
        )

    def __float__(self) -> NoReturn:
        raise InputError(
            "A formula's values are not numbers. Write np.exp for math.exp, and so on."
        )

    def __array__(self, *_: Any, **options: Any) -> NoReturn:
        _refuse("a conversion to an array, such as np.asarray")


def _refuse(what: str) -> NoReturn:
    raise InputError(f"A formula cannot have {what}. {_ALLOWED}")


def traced(function: Callable[..., Any], given: Sequence[Any], merges: bool = False) -> Graph:
    """Trace a call. The symbols that are `given` are the inputs. It `merges` equal numbers."""
    inputs = [own for own in given if type(own) is Symbol]
    try:
        result = _present(function(*given))
    except InputError:
        raise
    except Exception as error:
        cause = str(error).replace("'Symbol' object", "a value")
        raise InputError(f"The formula cannot be traced: {cause}. {_ALLOWED}") from error
    if isinstance(result, tuple | list) or result is None:
        raise InputError(f"A formula must return one value, not a {type(result).__name__}.")
    if type(result) is not Symbol or not result.name:
        result = Symbol("copy", result)
    needed, waiting = {}, [result]
    while waiting:
        if (symbol := waiting.pop()).name and symbol.serial not in needed:
            needed[symbol.serial] = symbol
            waiting += [own for own in symbol.operands if type(own) is Symbol]
    leaves: list[Any] = list(inputs)
    places: dict[Any, int] = {own.serial: ~i for i, own in enumerate(inputs)}
    steps: dict[Step, int] = {}

    def place(operand: Any) -> int:
        if type(operand) is Symbol:
            if operand.serial not in places:
                raise InputError("The formula uses a value that was kept from another formula.")
            return places[operand.serial]
        if (key := repr(operand) if merges else object()) not in places:
            places[key] = ~len(leaves)
            leaves.append(operand)
        return places[key]

    for serial in sorted(needed):
        step = needed[serial].name, tuple(map(place, needed[serial].operands))
        places[serial] = steps.setdefault(step, len(steps))
    return Graph(tuple(steps), leaves)


def graph_of(function: Callable[..., Any], arity: int) -> Graph:
    """Trace a function of so many inputs, whose constants are numbers."""
    if getattr(function, "nin", arity) != arity:
        raise InputError(
            f"This formula must take {arity} values, which {function.__name__} does not."
        )
    with np.errstate(all="ignore"):
        return traced(function, [Symbol() for _ in range(arity)], merges=True)


def require_short(steps: int) -> None:
    if steps > MOST_STEPS:
        raise InputError(f"A formula may have {MOST_STEPS} operations, and this one has {steps}.")
