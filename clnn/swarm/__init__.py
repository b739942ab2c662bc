"""Particle swarms: the fitness of many weight vectors, and training by them."""
