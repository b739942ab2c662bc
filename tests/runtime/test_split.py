"""How work is handed out, on simulated devices: no clock is read."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clnn.parallel.split import SpeedSplit


def simulate(rates, calls, units, same_cores=False, noise=0.03, ready_after=0.0, overhead=1e-4):
    """The time for all calls over that of the fastest device alone, and each device's units.

    Every piece of work costs `overhead` seconds more.
    """
    random, balance = np.random.default_rng(0), SpeedSplit(len(rates))
    clock, done = 0.0, np.zeros(len(rates), int)
    for _ in range(calls):
        left = units
        while left:
            for device in sorted(balance.awaited) if clock > ready_after else ():
                trial = max(1, max(0.02, 2 * overhead) * rates[device])
                balance.admit(device, 0.8 * trial / (trial / rates[device] + overhead))
            shares = np.array(balance.plan(left))
            assert shares.min() >= 0 and 0 < shares.sum() <= left
            seconds = (shares / rates + overhead) * (shares > 0)
            seconds *= random.lognormal(0, noise, len(rates))
            if same_cores:  # each runs at its share of the cores while others are busy
                seconds = np.minimum.outer(seconds, seconds).sum(axis=1)
            balance.record(shares.tolist(), seconds.tolist(), seconds.max())
            clock, left, done = clock + seconds.max(), left - shares.sum(), done + shares
    return clock / (calls * (units / max(rates) + overhead)), done


WORK = {"one long call": (1, 10**5), "many short calls": (500, 200)}


@pytest.mark.parametrize("work", WORK)
@pytest.mark.parametrize("slowness", [1, 3])
def test_work_follows_speed(work, slowness):
    time, done = simulate(np.array([1e4, 1e4 / slowness]), *WORK[work])
    assert time < 1.2 * slowness / (1 + slowness)
    assert done[0] / done[1] == pytest.approx(slowness, rel=0.35)


@given(
    st.floats(0, 3),
    st.booleans(),
    st.booleans(),
    st.sampled_from(list(WORK.values())),
    st.integers(1, 3),
)
def test_slow_devices_cost_less_than_a_tenth(exponent, same_cores, slow_first, work, slow):
    rates = np.array([1e4] + [1e4 / 10**exponent] * slow)
    time, _ = simulate(rates[::-1] if slow_first else rates, *work, same_cores)
    assert time < 1.1


def test_the_lead_does_not_wait_for_a_device_that_is_compiling():
    time, done = simulate(np.array([1e4, 1e4]), 1, 10**4, ready_after=np.inf)
    assert time < 1.05 and done[1] == 0


@pytest.mark.parametrize("overhead", [0.01, 0.03])
def test_a_large_cost_for_each_piece_does_not_end_the_sharing(overhead):
    time, done = simulate(np.array([1e3, 1e3]), 30, 1000, overhead=overhead)
    assert time < 0.7 and done.min() > 0.4 * done.sum()
