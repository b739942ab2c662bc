"""The toolkit's own errors and warnings."""

import inspect
import warnings

from clnn.public import public


@public
class ClnnError(Exception):
    """The base of every error that clnn raises itself.

    One about bad input is also a ValueError, and one about a device a RuntimeError.

    Examples
    --------
    >>> import clnn
    >>> try:
    ...     clnn.matmul([[1, 2]], [[1, 2]])
    ... except clnn.ClnnError as error:
    ...     print(error)
    Shapes (1, 2) and (1, 2) do not multiply: a has 2 columns and b has 1 rows.
    """


class InputError(ClnnError, ValueError):
    """An argument, an environment variable or a file is wrong."""


class DivergenceError(InputError):
    """Training left the finite numbers."""


class DeviceError(ClnnError, RuntimeError):
    """No device can do the work, or its driver failed."""


class MissingExtraError(ClnnError, ImportError):
    """An optional package is not installed."""


def warn(message: str) -> None:
    """Warn at the line that called into clnn, or into scikit-learn's wrappers around it."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("clnn.", "sklearn.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def format_bytes(count: int) -> str:
    """Write a size for an error message: ``61 KiB``, ``1.5 GiB``."""
    size = float(count)
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} TiB"
