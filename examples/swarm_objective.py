"""Train by particle swarm on a cost that has no gradient: what the wrong answers cost."""

import numpy as np
from sklearn.datasets import load_breast_cancer

import clnn

X, y = load_breast_cancer(return_X_y=True)  # 0 is malignant, and 1 is benign


def cost(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """A missed tumour costs 20 false alarms. `outputs` is (particles, samples, 1)."""
    says_benign = outputs[..., 0] > 0.5
    missed, false_alarms = says_benign & (targets == 0), ~says_benign & (targets == 1)
    return (20 * missed + false_alarms).mean(axis=1)


for name, objective in {"error rate": "error_rate", "own cost": cost}.items():
    model = clnn.MLPClassifier(
        4,
        solver="pso",
        objective=objective,
        scaling="standard",
        n_iter_no_change=30,
        random_state=0,
    )
    answers = model.fit(X, y).predict(X)
    missed, false_alarms = np.sum(answers > y), np.sum(answers < y)
    print(f"Trained on the {name}: {missed} missed, {false_alarms} false alarms")
