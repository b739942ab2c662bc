"""PoCL's threads are pinned while all of them work, and only within the process's own cores."""

import os

import numpy as np
import pytest

import clnn
from clnn.runtime import pocl_threads


def masks():
    return [os.sched_getaffinity(thread) for thread in sorted(pocl_threads._core_of)]


def test_threads_are_apart_for_shared_work_and_free_for_one_threads():
    if clnn.get_device().family != "cpu" or len(pocl_threads._cores) < 2:
        pytest.skip("needs PoCL's threads on several cores, with the CPU's kernels")
    cores, a = os.sched_getaffinity(0), np.ones((1200, 1200), np.float32)
    clnn.matmul(a, a)
    assert masks()[: len(cores)] == [{core} for core in sorted(cores)]
    assert os.sched_getaffinity(0) == cores
    rows = a.reshape(-1, 60)
    clnn.MLPClassifier((16,), batch_size=4, max_iter=2).fit(rows, np.arange(len(rows)) % 2)
    assert all(mask == cores for mask in masks())


@pytest.mark.parametrize(
    ("started", "variable", "expected"),
    [({7, 8}, None, {7: 2, 8: 5}), ({7}, None, {}), ({7, 8, 9}, None, {}), ({7, 8}, "0", {})],
)
def test_only_a_thread_for_each_core_is_adopted(started, variable, expected, monkeypatch):
    monkeypatch.setattr(pocl_threads, "_cores", set())
    monkeypatch.setattr(pocl_threads, "_core_of", {})
    monkeypatch.delenv("POCL_AFFINITY", raising=False)
    if variable:
        monkeypatch.setenv("POCL_AFFINITY", variable)
    pocl_threads.adopt(started, 1, {5, 2})
    assert pocl_threads._core_of == expected
