"""Inference in deep networks whose weights are sparse."""
