"""The scores that the device works out, against scikit-learn's of the restored model."""

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, r2_score

import clnn
from clnn.training.monitor import FitMonitor
from clnn.training.scores import Score
from tests.helpers import blobs

X, Y = blobs(330)
WEIGHTS = 0.5 + np.arange(330) % 4
TARGETS = {
    "classes": Y,
    "two classes": Y > 0,
    "labels": X[:, :3] > 0,
    "values": X[:, :2] * [1, 30] + 5,
    "a constant": np.c_[X[:, 0], np.ones(330)],
}


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_best_score_is_that_of_the_restored_model(device, name, is_weighted):
    y, weights = TARGETS[name], WEIGHTS[200:] if is_weighted else None
    kind, metric = (
        (clnn.MLPRegressor, r2_score)
        if y.dtype.kind == "f"
        else (clnn.MLPClassifier, accuracy_score)
    )
    model = kind(
        hidden_layer_sizes=9,
        early_stopping=True,
        max_iter=12,
        learning_rate_init=0.03,
        random_state=0,
        device=device,
    )
    model.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:], sample_weight_val=weights)
    expected = metric(y[200:], model.predict(X[200:]), sample_weight=weights)
    best = np.argmin(model.validation_loss_curve_)
    assert model.validation_scores_[best] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", ["classes", "two classes", "labels"])
def test_a_tabular_model_is_scored_on_the_device_as_on_the_host(device, name, monkeypatch):
    def fitted():
        model = clnn.TabularClassifier(n_estimators=2, hidden_layer_sizes=(8,), max_iter=9)
        return model.set_params(random_state=0, device=device).fit(X, TARGETS[name], WEIGHTS)

    logged, record = [], FitMonitor.record
    monkeypatch.setattr(
        FitMonitor, "record", lambda own, at, log: (logged.append((own, log)), record(own, at, log))
    )

    def curves():
        del logged[:]
        fitted()
        return sorted(
            value for _, log in logged for value in log.values["validation_score"] if value
        )

    on_device = curves()
    monkeypatch.setattr("clnn.training.tabular.targets.Score", lambda function, _: Score(function))
    assert len(on_device) == 18
    np.testing.assert_allclose(on_device, curves(), 1e-5)
