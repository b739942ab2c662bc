"""Virginia Tech's slides, Parallel CSR Transpose."""

from functools import partial

from clnn import sparse
from experiments import matrices
from experiments.baselines.sparse import sequential_transpose
from experiments.harness.charts import Chart, Panel
from experiments.harness.stage import Contender, Measurement, Stage
from experiments.harness.sweep import Sweep
from experiments.papers.contenders import in_c

_KINDS = {
    "scattered": matrices.scattered,
    "banded": matrices.banded,
    "power-law rows": matrices.power_law_rows,
}
_WRITE, _READ = "slides: random write", "slides: random read"
_METHODS = {_WRITE: "scatter", _READ: "gather", "clnn": "auto"}


def transposes(stage: Stage, kind: str, size: int) -> list[Measurement]:
    """The transpose of a square matrix with 16 entries a row, by threads."""
    matrix = _KINDS[kind](size, min(16, size))
    contenders = [in_c(partial(sequential_transpose, matrix))]
    contenders += [
        Contender(method, partial(sparse.transpose, matrix, device=device, variant=variant), device)
        for method, variant in _METHODS.items()
        for device in stage.by_threads()
    ]
    return stage.race(contenders, 0)


SWEEPS = [
    Sweep(
        "transpose",
        transposes,
        quick=[{"kind": list(_KINDS), "size": (100, 5000)}],
        default=[{"kind": list(_KINDS), "size": (1000, 3000, 10**4, 30000, 10**5, 10**6)}],
        full=[{"kind": list(_KINDS), "size": [m * 10**p for p in range(3, 7) for m in (1, 2, 5)]}],
        outputs=[
            Chart(
                "transpose",
                "Parallel CSR Transpose: random write against random read, 16 entries a row",
                [Panel("size", "speedup", log="x", methods=[_WRITE], over=_READ)],
            ),
            Chart(
                "transpose-beside-c",
                "Parallel CSR Transpose: the slides' method and clnn's default, 16 entries a row",
                [Panel("size", "speedup", methods=[_WRITE, "clnn"])],
            ),
        ],
        labels={"size": "Rows and columns", "kind": "Pattern"},
    )
]
