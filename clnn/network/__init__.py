"""Neural networks as lists of layers: their description, backprop and prediction."""
