"""Training takes data and settings, and returns a result. One loop serves every model."""
