"""The training loops and their stopping rules."""
