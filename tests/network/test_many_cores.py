"""Plans for many cores: that they share a step evenly, and give what one thread gives."""

from dataclasses import replace

import numpy as np
import pytest

import clnn
from clnn.runtime.device import with_family
from clnn.runtime.phases import can_wait
from experiments import cores
from tests.helpers import blobs, flat
from tests.network.test_backprop import CASES, check_training


def with_cores(count):
    return replace(with_family(clnn.get_device(), "cpu"), compute_units=count)


@pytest.mark.parametrize("width", [8, 16])
@pytest.mark.parametrize("count", cores.CORES)
@pytest.mark.parametrize("step", cores.STEPS[1:], ids=str)
def test_no_thread_has_much_more_than_its_share(step, count, width):
    found = cores.counts(cores.chip(count, width), *step)
    assert found.threads == count and found.imbalance < (2 if step[1] == 128 else 1.1)


@pytest.mark.parametrize("count", [5, 64])
@pytest.mark.parametrize("name", ["relu", "tanh"])
def test_fine_cuts_against_the_reference(count, name):
    check_training(with_cores(count), "gemm", CASES[name], (410, 530, 150, 3), 230, 130)


def test_a_cohort_with_threads_to_spare_learns_the_same():
    if not can_wait(with_cores(2)):
        pytest.skip("needs threads that can wait for each other")
    X, y = blobs(900, 40)
    grids, weights = [], []
    for count in (1, 8):
        options = {
            "max_iter": 6,
            "dropout": 0.1,
            "early_stopping": True,
            "validation_fraction": 0.4,
        }
        models = [
            clnn.MLPClassifier((130, 70), random_state=n, device=with_cores(count), **options)
            for n in (0, 1)
        ]
        models[1].set_params(max_iter=2)
        with clnn.profile() as profile:
            weights.append(list(map(flat, clnn.fit_many(models, X, y))))
        grids.append({launch.grid for launch in profile.launches if launch.kernel == "run"})
    assert grids == [{1}, {4, 8}]
    np.testing.assert_array_equal(*weights)
