"""Train on a table with text, dates, gaps and an identifier, without preparing any of them."""

import numpy as np
import pandas as pd

import clnn

random, rows = np.random.default_rng(0), 2000
orders = pd.DataFrame(
    {
        "order_id": np.arange(rows),
        "placed": pd.date_range("2024-01-01", periods=rows, freq="5h").strftime("%Y-%m-%d %H:%M"),
        "carrier": random.choice(["post", "courier", "freight", None], rows),
        "weight": np.where(random.random(rows) < 0.1, np.nan, random.lognormal(1, 1, rows)),
    }
)
is_weekend = pd.to_datetime(orders["placed"]).dt.day_of_week >= 5
days = 2 + 2 * is_weekend + 4 * (orders["carrier"] == "freight") + random.exponential(1, rows)
known, new = slice(0, 1500), slice(1500, None)

model = clnn.TabularRegressor(random_state=0).fit(orders[known], days[known])
print("Columns:", model.column_kinds_)
print(f"R² on new orders: {model.score(orders[new], days[new]):.2f}")

# A promise to the customer needs a time that most orders keep, and not the mean.
promise = clnn.TabularRegressor(random_state=0, loss="quantile", quantile=0.9)
promise.fit(orders[known], days[known])
print(f"Orders on time: {np.mean(days[new] <= promise.predict(orders[new])):.0%}")

order = {"order_id": 9999, "placed": "2025-03-08 10:00", "carrier": "drone", "weight": None}
print(f"An order with an unseen carrier: {model.predict(order)[0]:.1f} days")
