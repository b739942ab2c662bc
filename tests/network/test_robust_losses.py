"""The absolute error, Huber's loss and the quantile loss in every variant."""

from dataclasses import replace

import numpy as np
import pytest

from clnn.network.description import kernel_spec
from tests.network.cases import network_of
from tests.network.test_backprop import VARIANTS, check_finite_differences, check_training
from tests.reference.mlp import Case

CASES = {
    "absolute_error": Case("float64", "tanh", "identity", "absolute_error"),
    "huber": Case("float64", "tanh", "identity", "huber", parameter=0.4),
    "quantile": Case("float64", "tanh", "logistic", "quantile", parameter=0.8),
}


@pytest.mark.parametrize("name", CASES)
def test_gradient_by_finite_differences(device, name):
    check_finite_differences(device, "gemm", CASES[name])


@pytest.mark.parametrize(("variant", "batch"), [*((v, 24) for v in VARIANTS), ("auto", 3)])
@pytest.mark.parametrize("name", CASES)
def test_training(device, name, variant, batch):
    check_training(device, variant, replace(CASES[name], solver="sgd"), (5, 19, 3), 61, batch)


def test_another_quantile_needs_no_other_kernels():
    networks = [
        network_of(replace(CASES["quantile"], parameter=p), (2, 1)) for p in np.r_[0.1, 0.9]
    ]
    assert networks[0] != networks[1] and kernel_spec(networks[0]) == kernel_spec(networks[1])
