"""The harness, on a sweep that takes no time."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

from experiments.__main__ import main
from experiments.harness import results
from experiments.harness.agreement import WrongAnswer, require_same
from experiments.harness.charts import Chart, Panel
from experiments.harness.sweep import Contender, Measurement, Stage, Sweep, spread
from experiments.harness.tables import Table
from experiments.harness.views import BASELINE
from experiments.papers import SWEEPS
from tests.helpers import described

CHART = Chart("toy", "Toy", [Panel("samples", "speedup")])


@pytest.fixture
def toy(monkeypatch, tmp_path):
    """Runs the command. `seen` has the points that were measured, and `faults` what to raise."""

    def measure(stage, samples, layers):
        """A toy."""
        run.faults.pop(samples, int)()
        run.seen.append((samples, layers))
        yield Measurement(BASELINE, None, 1, spread([run.slowness * samples] * 3))
        yield Measurement("clnn", stage.devices[0], 2, spread([1, 2, 3]))

    def run(*arguments):
        return main(["toy", "--out", str(tmp_path), *arguments])

    run.seen, run.faults, run.slowness = [], {}, 1
    grids = [[{"samples": samples, "layers": (1,)}] for samples in ((2,), (2, 4, 6), (2, 20))]
    monkeypatch.setitem(SWEEPS, "toy", Sweep("toy", measure, *grids, [CHART, Table("toy", "Toy")]))
    return run


def curves(folder):
    figure = CHART.figure(results.load(folder, "toy"), ["samples", "layers"])
    names = [text.get_text() for text in figure.legends[0].texts]
    return dict(zip(names, (list(line.get_ydata()) for line in figure.axes[0].lines), strict=True))


def ctrl_c():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    "fault", [ctrl_c, lambda: warnings.warn("Training interrupted", stacklevel=1)]
)
def test_an_interrupted_sweep_resumes_and_a_finished_one_starts_anew(toy, tmp_path, fault):
    toy.faults[6] = fault
    assert toy() == 130 and results.load(tmp_path, "toy") is None
    assert toy() == 0 and toy.seen == [(2, 1), (4, 1), (6, 1)]
    assert [path.name for path in (tmp_path / "results").iterdir()] == ["toy"]
    toy.slowness = 3
    assert toy() == 0 and len(toy.seen) == 6
    assert curves(tmp_path) == {BASELINE: [1, 1, 1], "clnn": [3, 6, 9]}


def test_machines_share_a_plot_each_with_its_own_baseline(toy, tmp_path):
    toy("--machine", "Laptop")
    toy.slowness = 2
    toy("--machine", "Server")
    found = curves(tmp_path)
    assert (found["clnn, Laptop"], found["clnn, Server"]) == ([1, 2, 3], [2, 4, 6])
    assert "| 4 | 1 | 4 s | 2 s (2×) | 8 s | 2 s (4×) |" in (tmp_path / "toy.md").read_text()


def test_each_device_has_a_curve(toy, tmp_path):
    toy()
    rows = results.load(tmp_path, "toy")
    card = rows[rows.method == "clnn"].assign(device="Card", seconds=1)
    results.store(tmp_path, "toy", ["samples", "layers"], card.to_dict("records"))
    found = curves(tmp_path)
    assert len(found) == 3 and found["clnn, Card"] == [2, 4, 6]


def test_ranges(toy, tmp_path):
    toy("--full")
    toy("--samples", "8,10:14:4", "--layers", "1:2")
    assert toy.seen == [(2, 1), (20, 1), *((s, n) for s in (8, 10, 14) for n in (1, 2))]
    found = curves(tmp_path)
    assert (found["clnn, 1 layers"], found["clnn, 2 layers"]) == ([1, 4, 5, 7, 10], [4, 5, 7])


def test_drawing_and_listing_measure_nothing(toy, tmp_path, capsys):
    toy("--quick")
    (tmp_path / "toy.png").unlink()
    assert toy("--draw") == toy("--list") == 0
    assert (tmp_path / "toy.png").exists() and len(toy.seen) == 1
    assert "samples: 2, 4, 6" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nobody"], "no experiment is named nobody"),
        (["--bits", "8"], "--bits is not a range of toy"),
        (["--samples", "0"], "'0' is not a count"),
        (["--samples", "9:3"], "empty range"),
    ],
)
def test_mistakes(toy, capsys, arguments, message):
    with pytest.raises(SystemExit):
        main(["toy", *arguments])
    assert message in capsys.readouterr().err


def test_a_wrong_answer_is_never_timed():
    calls = []
    wrong = Contender("hasty", lambda: calls.append(1) or np.full(3, 1.01))
    with pytest.raises(WrongAnswer, match=r"hasty differs from sequential C by 0\.01"):
        Stage([]).race([Contender(BASELINE, lambda: np.ones(3)), wrong], 1e-3)
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("expected", "answer"),
    [
        ([1.0, 2], [1, np.nan]),
        ([1.0, 1], [1.0]),
        ([0.0], [1e-9]),
        (scipy.sparse.csr_array([[1, 0]]), scipy.sparse.csr_array([[0, 1]])),
    ],
)
def test_what_does_not_agree(expected, answer):
    require_same({"one": expected, "again": expected})
    with pytest.raises(WrongAnswer):
        require_same({"one": expected, "other": answer}, 0.5)


def test_only_a_cpu_runs_on_fewer_threads():
    cpu, gpu = described(kind="cpu", compute_units=6), described()
    fewer = [replace(cpu, compute_units=n) for n in (1, 2, 4)]
    assert list(Stage([gpu, cpu]).by_threads()) == [gpu, *fewer, cpu]
