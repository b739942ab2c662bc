"""Train a tabular model: choose its encoding, train its networks, and judge them."""
