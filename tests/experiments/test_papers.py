"""Every experiment runs with --quick, and gives sound rows and figures."""

import re

import numpy as np
import pytest
from matplotlib.image import imread

import clnn
from experiments.__main__ import main
from experiments.baselines import products
from experiments.harness import results
from experiments.harness.charts import Chart
from experiments.harness.stage import CORES, Stage
from experiments.harness.views import BASELINE
from experiments.papers import SWEEPS, mofrad
from tests.helpers import ROOT, needs


@pytest.mark.parametrize("name", SWEEPS)
def test_quick(name, tmp_path, request):
    if name == "kharbanda-proben1":
        request.getfixturevalue("data_folder")
    if name == "mofrad-threads" and (CORES == 1 or clnn.get_device().kind != "cpu"):
        pytest.skip("it compares a CPU's threads")
    needs("float64" if name == "rao-products" else "float32")
    device, sweep = clnn.get_device(), SWEEPS[name]
    assert main([name, "--quick", "--out", str(tmp_path), "--device", str(device.index)]) == 0

    rows = results.load(tmp_path, name)
    assert set(zip(rows.device, rows.driver, strict=True)) == {
        ("host", ""),
        (device.name, device.driver),
    }
    assert rows.threads.between(1, 10**4).all() and rows.versions.str.contains("pyopencl").all()
    points = rows.groupby(sweep.axes).method.agg(set)
    assert len(points) == len(sweep.points("quick", {}))
    for methods in points:
        assert {BASELINE, "clnn"} < methods
        assert any(method.startswith(("paper", "slides")) for method in methods)
    if "seconds" in rows:
        assert ((rows.low > 0) & (rows.low <= rows.seconds) & (rows.seconds <= rows.high)).all()
        assert (rows[rows.method == "clnn"].device_seconds > 0).all()

    for output in sweep.outputs:
        if not isinstance(output, Chart):
            text = (tmp_path / f"{output.name}.md").read_text()
            assert text.count("\n| ") == 2 + len(points) and device.name in text
            assert "nan" not in text
            continue
        assert np.ptp(imread(tmp_path / f"{output.name}.png")[..., 0]) > 0.9
        figure = output.figure(rows, sweep.all_labels, sweep.axes)
        assert device.name in figure.get_supxlabel().replace("\n", " ")
        for plot in figure.axes:
            assert plot.get_xlabel() and "(" in plot.get_ylabel() and plot.lines
            assert all(np.isfinite(line.get_xydata()).all() for line in plot.lines)


def test_the_gallery_shows_all_and_redraws_from_its_results(tmp_path):
    (tmp_path / "results").symlink_to(ROOT / "plots/results")
    assert main(["--draw", "--out", str(tmp_path)]) == 0
    drawn = {path.name for path in tmp_path.iterdir() if path.is_file()}
    assert len(drawn) == sum(len(sweep.outputs) for sweep in SWEEPS.values())
    assert not any(results.load(tmp_path, name).quick.any() for name in SWEEPS)
    gallery = (ROOT / "plots/README.md").read_text()
    tables = re.findall(r"\]\(([\w-]+\.md)\)", gallery)
    with_alt_text_and_caption = re.findall(r"!\[[^\]]{30,}\]\((\S+\.png)\)\n\n\*\*", gallery)
    assert {*tables, *with_alt_text_and_caption} == drawn
    for name in drawn:
        assert (ROOT / "plots" / name).exists()
        if name.endswith(".md"):
            assert (tmp_path / name).read_text() == (ROOT / "plots" / name).read_text()


def test_a_network_in_segments_gives_every_method_the_same_answers(monkeypatch):
    """The harness compares them in each segment, though the slow ones get only some rows."""
    monkeypatch.setattr(mofrad, "_SEGMENT_WEIGHTS", 32 * 1024 * 3)
    monkeypatch.setattr(mofrad, "_SLOW_WORK", 1)
    baseline, *others = mofrad.inference(Stage([clnn.get_device()], quick=True), 1024, 8, 300)
    assert others and 2 <= baseline.values["slow_inputs"] < 300


@pytest.mark.parametrize("size", [1, 3, 4, 32, 37, 70, 263])
def test_the_blocked_product_in_c(size):
    a, b = np.random.default_rng(size).standard_normal((2, size, size))
    np.testing.assert_allclose(products.triple_loop(a, b, 2, best=True), a @ b, atol=1e-11)
