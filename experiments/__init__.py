"""Measurements: they run the toolkit beside its peers and write results."""
