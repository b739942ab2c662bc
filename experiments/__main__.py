"""Run the papers' experiments, save their results and draw their figures."""

import sys
from collections.abc import Sequence

from experiments.harness.running import run
from experiments.papers import SWEEPS


def main(arguments: Sequence[str] | None = None) -> int:
    return run(SWEEPS.values(), arguments)


if __name__ == "__main__":
    sys.exit(main())
