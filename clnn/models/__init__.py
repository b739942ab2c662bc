"""The estimators: parameters and predictions."""
