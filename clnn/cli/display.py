"""Show how far a fit has come."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from tqdm import tqdm

from clnn.cli.options import Model

_LINE_SECONDS = 10


@contextmanager
def progress_bar(model: Model, hidden: bool = False) -> Iterator[None]:
    """Show the model's epochs on standard error. The caller reports how the fit ends.

    Only a terminal gets a bar. A pipe or a file gets a perceptron's loss in a line now and then.
    """
    is_terminal = sys.stderr.isatty()
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Maximum iterations|Training interrupted")
        if "callback" not in model.get_params():
            stack.callback(model.set_params, verbose=False)
            model.set_params(verbose=is_terminal and not hidden)
        elif not hidden:
            stack.callback(model.set_params, callback=None)
            model.set_params(callback=_bar(stack) if is_terminal else _lines(stack))
        yield


def _bar(stack: ExitStack) -> Callable[[Any], None]:
    bars: list[tqdm] = []  # it opens with the first epoch, so an earlier error stands alone

    def close() -> None:
        bars[0].total = bars[0].n  # it may have converged early
        bars[0].close()

    def advance(fitted: Any) -> None:
        if not bars:
            done = fitted.n_iter_ - 1
            bars.append(tqdm(total=fitted.max_iter, initial=done, unit="epoch", file=sys.stderr))
            stack.callback(close)
        bars[0].set_postfix_str(f"loss {fitted.loss_:.4g}", refresh=False)
        bars[0].update()

    return advance


def _lines(stack: ExitStack) -> Callable[[Any], None]:
    """Print after the first second, then now and then, and at the end."""
    due, unprinted = None, ""

    def flush() -> None:
        print(unprinted, end="", file=sys.stderr, flush=True)

    def advance(fitted: Any) -> None:
        nonlocal due, unprinted
        unprinted = f"After epoch {fitted.n_iter_} of {fitted.max_iter}: loss {fitted.loss_:.4g}\n"
        due = due or time.monotonic() + 1
        if time.monotonic() >= due:
            flush()
            due, unprinted = time.monotonic() + _LINE_SECONDS, ""

    stack.callback(flush)
    return advance
