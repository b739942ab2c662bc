"""The harness, on a sweep that takes no time."""

import itertools
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import scipy.sparse

import clnn
from experiments.__main__ import main
from experiments.harness import results
from experiments.harness.agreement import WrongAnswer, require_same
from experiments.harness.charts import Chart, Panel
from experiments.harness.running import run as run_sweeps
from experiments.harness.stage import Contender, Measurement, Stage, spread
from experiments.harness.sweep import Sweep
from experiments.harness.tables import Table
from experiments.harness.views import BASELINE, BEST, ONE_THREAD
from experiments.papers import SWEEPS
from tests.helpers import ROOT, described

CHART = Chart("toy", "Toy on {samples} samples", [Panel("samples", "speedup")])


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
    monkeypatch.setitem(
        SWEEPS, "toy", Sweep("toy", measure, *grids, [CHART, Table("toy", "Toy")], rounds=1)
    )
    return run


def drawn(folder):
    sweep = SWEEPS["toy"]
    return CHART.figure(results.load(folder, "toy"), sweep.all_labels, sweep.axes)


def curves(folder, panel=0):
    figure = drawn(folder)
    names = [text.get_text() for text in figure.legends[0].texts]
    lines = (list(line.get_ydata()) for line in figure.axes[panel].lines[:-1])  # the last is 1×
    return dict(zip(names, lines, strict=True))


def ctrl_c():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    "fault", [ctrl_c, lambda: warnings.warn("Training interrupted", stacklevel=1)]
)
def test_an_interrupted_sweep_resumes_and_a_finished_one_starts_anew(toy, tmp_path, fault):
    toy.faults[6] = fault
    assert toy() == 130 and results.load(tmp_path, "toy") is None
    assert toy() == 0 and sorted(toy.seen) == [(2, 1), (4, 1), (6, 1)]
    assert [path.name for path in (tmp_path / "results").iterdir()] == ["toy"]
    toy.slowness = 3
    assert toy() == 0 and len(toy.seen) == 6
    assert curves(tmp_path) == {"clnn": [3, 6, 9]}


def test_a_drifting_machine_does_not_shape_the_curve(tmp_path):
    """Each visit finds the machine slower. The true ratio is 3, and one call is disturbed."""
    visits = []

    def measure(stage, size):
        visits.append((size, stage.is_revisit))
        disturbed = size == 2 and not stage.is_revisit
        yield Measurement(BASELINE, None, 1, spread([3 * len(visits)]))
        yield Measurement("clnn", stage.devices[0], 2, spread([len(visits) * (1 + disturbed)]))

    grids, chart = [{"size": range(1, 9)}], Chart("own", "Own", [Panel("size", "speedup")])
    sweep = Sweep("own", measure, grids, grids, grids, [chart, Table("own", "Own")])
    assert run_sweeps([sweep], ["--out", str(tmp_path)]) == 0
    rounds = [visits[first : first + 8] for first in range(0, len(visits), 8)]
    assert [sorted(own) for own in rounds] == [[(s, n > 0) for s in range(1, 9)] for n in range(7)]
    assert len({tuple(size for size, _ in own) for own in rounds}) > 3
    figure = chart.figure(results.load(tmp_path, "own"), sweep.all_labels, sweep.axes)
    (line, _), band = figure.axes[0].lines, figure.axes[0].collections[0].get_paths()[0].vertices
    assert list(line.get_ydata()) == [3] * 8 and "7 rounds" in figure.get_supxlabel()
    assert {(x, y) for x, y in band if y != 3} == {(2, 1.5)}
    assert (tmp_path / "own.md").read_text().count("(3×)") == 8


def test_a_slow_point_gets_fewer_rounds_unless_they_are_asked_for(toy, tmp_path):
    SWEEPS["toy"] = replace(SWEEPS["toy"], rounds=7, most_seconds=0)
    assert toy() == 0 and len(toy.seen) == 3
    assert toy("--rounds", "2") == 0 and len(toy.seen) == 9
    assert "median of 2 rounds" in (tmp_path / "toy.md").read_text()


@pytest.mark.parametrize(
    ("over", "expected"),
    [
        (
            "read",
            {
                "write, PoCL 3.0, 1 thread": 2,
                "write, PoCL 3.0, 2 threads": 3,
                "write, Intel 2026.22": 5,
            },
        ),
        (ONE_THREAD, {"write, PoCL 3.0, 2 threads": 2, "read, PoCL 3.0, 2 threads": 8 / 6}),
    ],
)
def test_a_baseline_on_a_device_is_paired_with_rows_of_its_own_place(tmp_path, over, expected):
    pocl, intel = described("a", driver="PoCL 3.0-rc2"), described("b", driver="Intel 2026.22.11.0")

    def measure(stage, size):
        for device, threads, write, read in (pocl, 1, 4, 8), (pocl, 2, 2, 6), (intel, 2, 1, 5):
            yield Measurement("write", device, threads, spread([write]))
            yield Measurement("read", device, threads, spread([read]))

    grids, chart = [{"size": [1]}], Chart("own", "Own", [Panel("size", "speedup", over=over)])
    sweep = Sweep("own", measure, grids, grids, grids, [chart], rounds=1)
    assert run_sweeps([sweep], ["--out", str(tmp_path)]) == 0
    figure = chart.figure(results.load(tmp_path, "own"), sweep.all_labels, sweep.axes)
    drawn = zip(figure.legends[0].texts, figure.axes[0].lines[:-1], strict=True)
    assert {text.get_text(): line.get_ydata()[0] for text, line in drawn} == expected
    assert figure.axes[0].get_ylabel() == f"Speed-up over {over} (×)"


def test_nothing_to_show_is_named(toy, tmp_path, capsys):
    assert toy("--draw") == toy("--threads", "9999") == 1
    assert "no point could be measured" in capsys.readouterr().err
    typo = Chart("toy", "Toy", [Panel("samples", "speedup", over="clmm")])
    SWEEPS["toy"] = replace(SWEEPS["toy"], outputs=[typo])
    assert (
        toy() == 0
        and "needs the times of clmm. The rows are of sequential C; clnn" in capsys.readouterr().out
    )
    with pytest.raises(ValueError, match='needs y="speedup"'):
        Panel("samples", "seconds", over="clnn")


def test_a_trial_writes_under_build(toy, tmp_path, monkeypatch):
    monkeypatch.setattr("experiments.harness.running._ROOT", tmp_path)
    assert main(["toy"]) == main(["toy", "--quick"]) == 0
    written = {path.parent.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.png")}
    assert written == {"build/figures", "build/quick"}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("krpan-9", ["krpan-layers"]),
        ("mofrad-table-1", ["mofrad"]),
        ("rao", ["rao-products", "rao-backprop", "rao-stack"]),
    ],
)
def test_a_figure_or_a_paper_names_its_experiments(capsys, name, expected):
    assert main([name, "--list"]) == 0
    assert [line for line in capsys.readouterr().out.splitlines() if line[0] != " "] == expected


def test_machines_share_a_plot_each_with_its_own_baseline(toy, tmp_path):
    toy("--machine", "Laptop")
    toy.slowness = 2
    toy("--machine", "Server")
    found = curves(tmp_path)
    assert (found["clnn, Laptop"], found["clnn, Server"]) == ([1, 2, 3], [2, 4, 6])
    assert "| 4 | 1 | 4 s | 2 s (2×) | 8 s | 2 s (4×) |" in (tmp_path / "toy.md").read_text()


def test_a_later_run_changes_no_other_runs_rows_or_speed_ups(toy, tmp_path, monkeypatch):
    def on(name):
        monkeypatch.setattr("experiments.harness.running._devices", lambda *_: [described(name)])

    on("Old")
    toy()
    (first,) = (tmp_path / "results/toy").iterdir()
    saved, toy.slowness = first.read_bytes(), 5
    on("New")
    toy()
    toy.slowness = 100
    toy("--quick")
    found = curves(tmp_path)
    assert (found["clnn, Old"], found["clnn, New"]) == ([1, 2, 3], [5, 10, 15])
    assert first.read_bytes() == saved and len(list(first.parent.iterdir())) == 3


def test_titles_follow_the_ranges_and_several_become_panels(toy, tmp_path):
    toy("--full")
    assert drawn(tmp_path).get_suptitle() == "Toy on 2 and 20 samples"
    toy("--samples", "8,10:14:4", "--layers", "1:2", "--machine", "A long name " * 30)
    assert sorted(toy.seen[2:]) == [(s, n) for s in (8, 10, 14) for n in (1, 2)]
    figure = drawn(tmp_path)
    assert figure.get_suptitle() == "Toy on 2 to 20 samples"
    assert [plot.get_title() for plot in figure.axes] == ["Layers: 1", "Layers: 2"]
    assert list(figure.axes[1].lines[0].get_ydata()) == [4, 5, 7]
    assert figure.axes[0].get_ylim() == figure.axes[1].get_ylim()
    for text in figure.texts:
        assert text.get_window_extent().width < figure.bbox.width


def test_values_that_lie_close_together_do_not_each_get_a_tick(toy, tmp_path):
    toy("--samples", "10,20,30")
    assert list(drawn(tmp_path).axes[0].get_xticks()) == [10, 20, 30]
    toy("--samples", "11")
    assert 11 not in drawn(tmp_path).axes[0].get_xticks()


def test_any_declared_axis_gets_an_option_and_a_label(tmp_path, capsys):
    seen = []

    def measure(stage, step_size, threads, rule):
        seen.append((step_size, stage.devices[0].compute_units, rule))
        yield Measurement(BASELINE, None, 1, spread([6]))
        yield Measurement(BEST, None, 1, spread([3]))
        yield Measurement("clnn", stage.devices[0], threads, spread([1]))

    grids = [{"step_size": (0.1,), "threads": (1, 10**4), "rule": ("a", "None")}]
    outputs = [Chart("own", "Own", [Panel("rule", "speedup_best")]), Table("own", "Own")]
    sweep = Sweep("own", measure, grids, grids, grids, outputs, {"rule": "The rule"})
    assert (
        run_sweeps(
            [sweep],
            [
                "--step-size",
                "1.23456789e-3",
                "--rule",
                "None",
                "--device",
                "cpu",
                "--out",
                str(tmp_path),
            ],
        )
        == 0
    )
    assert seen == [(0.00123456789, 1, "None")] * 7 and "fewer cores" in capsys.readouterr().err
    table = (tmp_path / "own.md").read_text()
    assert (
        "| Step size | Threads | The rule |" in table and "| 6 s | 3 s | 1 s (6× / 3×) |" in table
    )
    row = results.load(tmp_path, "own").iloc[0]
    assert (row.step_size, row.rule) == (0.00123456789, "None")
    for message, mistake in {
        "'batch', which is no axis": {"outputs": [Table("own", "Batches of {batch}")]},
        "x='rul'": {"outputs": [Chart("own", "Own", [Panel("rul", "seconds")])]},
        "needs a list of values": {"full": [grids[0] | {"rule": "a"}]},
    }.items():
        with pytest.raises(ValueError, match=message):
            replace(sweep, **mistake)


def test_runs_with_an_axis_that_is_gone_are_left_out(toy, tmp_path, capsys):
    toy("--layers", "1,2")
    grids = [{"samples": (8,)}]
    old = SWEEPS["toy"]
    SWEEPS["toy"] = Sweep("toy", partial(old.measure, layers=1), grids, grids, grids, old.outputs)
    assert toy() == 0 and "which had another axis" in capsys.readouterr().out
    assert (tmp_path / "toy.md").read_text().count("\n| ") == 3


def test_a_measurement_has_its_devices_time_and_its_own_clock():
    device, ticks = clnn.get_device(), itertools.count()
    a = np.ones((300, 300), np.float32)
    contenders = [
        Contender("host", lambda: a @ a, clock=lambda: next(ticks), repeats=4),
        Contender("clnn", lambda: clnn.matmul(a, a, device=device), device),
    ]
    host, ours = (found.values for found in Stage([device], quick=True).race(contenders, 0))
    assert host["seconds"] == 0.25 and "device_seconds" not in host and ours["device_seconds"] > 0


def test_answers_are_checked_on_the_first_visit_alone():
    calls = []
    contender = Contender("host", lambda epochs=50: calls.append(epochs) or np.ones(1))
    for is_revisit in (False, True):
        Stage([], quick=True, is_revisit=is_revisit).race([contender], 0, epochs=3)
    assert calls == [3, 50, 50]


def test_what_only_the_whole_work_must_compile_is_not_timed():
    compiled = set()

    def run(epochs=50):
        compiled.add(epochs)
        return np.ones(1)

    contender = Contender("clnn", run, clnn.get_device(), clock=lambda: len(compiled))
    (found,) = Stage([contender.device], quick=True).race([contender], 0, epochs=3)
    assert compiled == {3, 50} and found.values["high"] == 0


def test_drawing_and_listing_measure_nothing(toy, tmp_path, capsys):
    toy("--quick")
    (tmp_path / "toy.png").unlink()
    assert toy("--draw") == toy("--list") == 0
    assert (tmp_path / "toy.png").exists() and len(toy.seen) == 1
    assert "samples: 2, 4, 6" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nobody"], "no paper, experiment or figure is named nobody"),
        (["--rounds", "0"], "'0' is not a count"),
        (["--bits", "8"], "--bits is not a range of toy"),
        (["--samples", "0"], "'0' is not a count"),
        (["--samples", "9:3"], "empty range"),
        (["--kind", "round"], "'round' is not one of scattered"),
        (["--quick", "--out", str(ROOT / "plots")], "cannot write to the gallery"),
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
