import json
from dataclasses import replace

import pytest

import clnn
from clnn.cli import main
from clnn.runtime import tuning_file
from clnn.runtime.device import with_family
from clnn.runtime.knobs import KNOBS
from clnn.tuning import search, trials
from tests.gpu import workload
from tests.helpers import assert_close


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("CLNN_CACHE", str(tmp_path))
    return tuning_file.path_for(clnn.get_device())


def test_a_winner_is_stored_used_and_forgotten(path, monkeypatch, capsys):
    name = f"{clnn.get_device().family}.launch_flops"
    monkeypatch.setattr(trials, "TRIALS", {name: trials.TRIALS[name][:1]})
    monkeypatch.setattr(search.Search, "_compare", lambda *_: (1.5, 0.1))
    assert main(["tune", "--json"]) == 0
    out, err = capsys.readouterr()
    (finding,) = json.loads(out)["findings"]
    assert (
        finding["value"] == KNOBS[name].candidates[0] and not finding["refused"] and "/180 s" in err
    )
    assert clnn.get_device().tuning == ((name, finding["value"]),) and path.exists()
    assert tuning_file.stored(replace(clnn.get_device(), driver="Another 2.0")) == ()
    assert main(["tune", "--reset"]) == 0
    assert clnn.get_device().tuning == () and not path.exists()


@pytest.mark.parametrize(
    "text",
    [
        "",
        '{"version": 1, "knobs": {"cpu.team_',
        "[]",
        '{"version": 2, "knobs": {}}',
        '{"version": 1, "knobs": {"cpu.team_rows": 0}}',
        '{"version": 1, "knobs": {"cpu.product_tile": ["6; INJECTED", 2]}}',
        "[" * 50000,
    ],
    ids=range(7),
)
def test_a_damaged_file_is_ignored_with_a_warning(path, text):
    path.parent.mkdir()
    path.write_text(text)
    tuning_file.forget()
    with pytest.warns(UserWarning, match=f"{path.name} is damaged, and is ignored"):
        assert clnn.get_device().tuning == ()
    assert clnn.matmul([[2.0]], [[3.0]]) == 6


# The work whose kernels a knob changes. The others change only how they are launched.
BUILT_IN = {
    "cpu.product_tile": "products",
    "cpu.fitness_tile": "fitness",
    "cpu.layer_vectors": "networks",
    "gpu.product_tile": "products",
    "gpu.network_tile": "fitness",
    "gpu.group_size": "sparse",
}


def products(device):
    a, b = workload.matrix(300, 37, 1).toarray(), workload.matrix(37, 261, 1).toarray()
    yield clnn.matmul(a, b, device=replace(device, compute_units=2))


def fitness(device):
    X, positions = workload.matrix(150, 9, 1).toarray(), workload.matrix(2, 1431, 1).toarray() - 0.5
    yield clnn.SwarmFitness((9, 130, 1), X, X[:, 0], device=replace(device, compute_units=2))(
        positions
    )


@pytest.mark.parametrize(
    ("name", "value"), [(name, v) for name in BUILT_IN for v in KNOBS[name].candidates], ids=str
)
def test_every_candidate_that_is_compiled_in_is_right_on_awkward_shapes(name, value):
    default = clnn.get_device()
    tuned = replace(with_family(default, name[:3]), tuning=((name, value),))
    work = (workload.WORK | {"products": products, "fitness": fitness})[BUILT_IN[name]]
    for result, expected in zip(work(tuned), work(default), strict=True):
        assert_close(result, expected, "float32", 50)
