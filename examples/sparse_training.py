"""Train a network that is sparse from the start, and let it move its connections as it learns."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import clnn

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
settings = {"scaling": "minmax", "learning_rate_init": 0.01, "max_iter": 300, "random_state": 0}

for name, sparsity in {
    "dense": {},
    "8 fixed inputs a unit": {"connections": 8},
    "8 inputs a unit, rewired by RigL": {"connections": 8, "rewire": "rigl"},
}.items():
    model = clnn.MLPClassifier((256, 256), **settings, **sparsity).fit(X, y)
    weights = sum(layer.size for layer in model.coefs_)  # a sparse layer counts those it stores
    print(f"{name}: {weights} weights, accuracy {model.score(X_test, y_test):.1%}")
