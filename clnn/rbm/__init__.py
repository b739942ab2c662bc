"""Restricted Boltzmann machines on the device, and their training."""
