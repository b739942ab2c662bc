"""Standard output and error that cannot end a command's work by failing."""

import errno
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any


class _Guarded:
    """A text stream that notes its first failure, and discards what it is given after that."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[..., Any], *arguments: Any) -> None:
        try:
            if self.failure is None:
                action(*arguments)
        except OSError as error:
            self.failure = error
            # Python would try what is left in the buffer again as it exits, and complain.
            with suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


@contextmanager
def guarded() -> Iterator[None]:
    """Python gives None for a stream that was closed from the start; here it fails instead."""
    with ExitStack() as stack:
        for stream, redirect in ((sys.stdout, redirect_stdout), (sys.stderr, redirect_stderr)):
            if stream is None:
                stream = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w", encoding="utf-8")
            elif isinstance(stream, io.TextIOWrapper):  # names from a file may not suit the locale
                stream.reconfigure(errors="backslashreplace")
            guard: Any = _Guarded(stream)
            stack.enter_context(redirect(guard))
            stack.callback(guard.flush)
        yield


def is_closed_pipe(error: OSError) -> bool:
    """Tell whether a stream's reader has had all it wants, as `head` does."""
    return error.errno == errno.EPIPE or (sys.platform == "win32" and error.errno == errno.EINVAL)


def write_bytes(content: bytes) -> None:
    """Write to standard output as it is, for as long as it has a reader."""
    try:
        sys.stdout.buffer.write(content)
    except OSError as error:
        if not is_closed_pipe(error):
            raise


def require_delivered() -> None:
    """Raise if standard output has failed, unless its reader just had enough."""
    sys.stdout.flush()
    failure = getattr(sys.stdout, "failure", None)
    if failure and not is_closed_pipe(failure):
        raise OSError(failure.errno, failure.strerror, "standard output")
