"""Ensembles of small networks that take a table as it is."""
