"""A table with every kind of column, each of which has a share in the target."""

import numpy as np
import pandas as pd

QUICK = {"n_estimators": 2, "hidden_layer_sizes": (16,), "max_iter": 4, "random_state": 0}


def shop(rows=600, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "order_id": random.permutation(rows) + 1000,
            "note": [f"note {seed} {n}" for n in range(rows)],
            "price": random.lognormal(3, 1, rows).round(2),
            "age": pd.array(random.integers(18, 80, rows), "Int64"),
            "town": random.choice(["Oslo", "São Paulo", "Lyon", None], rows),
            "size": pd.Categorical(random.choice([1, 2, 3], rows)),
            "zip": random.choice(["00501", "10001", "02134"], rows),
            "member": pd.array(random.random(rows) < 0.5, "boolean"),
            "day": pd.Timestamp("2022-01-01")
            + pd.to_timedelta(random.integers(700, size=rows), "D"),
            "wait": pd.to_timedelta(random.integers(9, size=rows), "h"),
            "shop": "ours",
        }
    )
    for name in ("age", "member", "day"):
        X.loc[random.random(rows) < 0.15, name] = None
    parts = [
        X["price"] > 20,
        X["age"].isna(),
        X["town"].isna(),
        X["size"] == 2,
        X["zip"] == "00501",
        X["member"].fillna(False),
        X["day"].dt.day_of_week == 2,
    ]
    return X, pd.Series(sum(part.to_numpy(float) for part in parts), name="spend")


def messages(rows):
    """Complaints have one of a few words among many that tell nothing."""
    random = np.random.default_rng(0)
    y, filler = random.random(rows) < 0.4, [f"wört{n}" for n in range(300)]
    telling = np.where(y, random.choice(["refund", "Broken", "сломан"], rows), "thanks")
    texts = [f"{' '.join(random.choice(filler, random.integers(3, 9)))}, {w}!" for w in telling]
    return pd.DataFrame({"message": texts, "x": random.normal(size=rows)}), y
