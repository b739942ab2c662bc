"""Every script in examples/ runs without outside data, and prints what it promises."""

import re

import pytest

from experiments.harness import results
from tests.helpers import ROOT, python

PRINTS = {
    "messy_table": r"'order_id': 'ignored'.*new orders: 0\.[6-9].*on time: (8[5-9]|9[0-4])%",
    "text": r"(9\d|100)%.*\['sailing' 'cooking'\]",
    "sparse_training": r"RigL: 6656 weights, accuracy 9[5-9]",
    "serving": r"ONNX Runtime: \['class_1'\].*difference: (\de-(0[6-9]|[1-9]\d)|0e\+00)",
    "swarm_objective": r"own cost: [0-3] missed",
    "own_code": r"true curve: 0\.[01]\d.*2000 errors.*histogram.*Launches",
    "graph_loops": r"A @ x: \de-0[4-9].*path is [5-7]\d\d.*from SciPy: \de-0[4-9]",
    "device_chain": r"matmul.*difference from SciPy: (\de-0[4-9]|0e\+00)",
}


def test_none_is_left_out():
    assert {path.stem for path in ROOT.glob("examples/*.py")} == {*PRINTS, "new_variant"}


@pytest.mark.parametrize("name", PRINTS)
def test_example(name, tmp_path):
    child = python(ROOT / f"examples/{name}.py", cwd=tmp_path, CLNN_DATA="")
    assert re.search(PRINTS[name], child.stdout, re.DOTALL), child.stdout + child.stderr


def test_the_new_variant_agrees_with_c_and_is_drawn(tmp_path):
    options = "--quick", "--particles", "3,5", "--batch", "2,7", "--out", tmp_path
    child = python("-m", "examples.new_variant", *options)
    assert child.returncode == 0, child.stderr
    rows = results.load(tmp_path, "batched").query("method == 'batched'")
    assert set(zip(rows.particles, rows.batch, strict=True)) == {(3, 2), (3, 7), (5, 2), (5, 7)}
    assert (rows.device_seconds > 0).all() and (tmp_path / "batched.png").exists()
