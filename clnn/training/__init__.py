"""The one epoch loop of networks, swarms and Boltzmann machines, and its stopping rules."""
