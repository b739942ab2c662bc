"""The search, on made-up work and a made-up clock."""

import numpy as np
import pytest

from clnn.errors import DeviceError
from clnn.runtime.knobs import KNOBS, knob
from clnn.tuning.search import Search
from clnn.tuning.trials import TRIALS
from tests.helpers import described

NAME, OTHER = "cpu.slab_bytes", "cpu.team_rows"


def search(seconds, noise=0.01, budget=1e6, seed=0, tuning=(), answers=None, names=(NAME,)):
    """`seconds` is each value's time; the default's is 1."""
    now, random = [0.0], np.random.default_rng(seed)

    def trial(device):
        def call():
            value = knob(device, NAME)
            now[0] += seconds.get(value, 1.0) * random.lognormal(0, noise)
            if (answer := (answers or {}).get(value, 1.0)) is None:
                raise DeviceError("it did not build")
            return np.array([answer])

        return call

    trials = dict.fromkeys((*names, "gpu.group_size"), (trial,))
    found = Search(described(kind="cpu", tuning=tuning), trials, budget, lambda: now[0])
    return list(found.run()), found.device.tuning, now[0]


def test_the_fastest_wins():
    (finding,), tuning, _ = search({1024: 0.9, 2048: 0.7, 8192: 0.8})
    assert tuning == ((NAME, 2048),) and finding.speed_up == pytest.approx(1 / 0.7, rel=0.02)


@pytest.mark.parametrize("answer", [1.01, np.nan, None])
def test_a_wrong_or_failing_candidate_loses_however_fast(answer):
    (finding,), tuning, _ = search({1024: 0.1, 2048: 0.8}, answers={1024: answer})
    assert tuning == ((NAME, 2048),) and finding.refused == [1024]


def test_noise_is_rarely_taken_for_a_gain():
    assert sum(bool(search({}, noise=0.2, seed=seed)[1]) for seed in range(100)) <= 5
    assert not search({1024: 0.985}, noise=0.001)[1]


def test_the_budget_holds_and_an_earlier_tuning_stays_until_it_is_tried():
    earlier = ((NAME, 8192),)
    findings, tuning, seconds = search({}, budget=8, tuning=earlier, names=(NAME, OTHER))
    assert seconds < 8 + 2.1 and tuning == earlier and not any(f.complete for f in findings)
    assert search({}, tuning=earlier)[1] == ()


def test_every_knob_has_work():
    assert TRIALS.keys() == KNOBS.keys()
