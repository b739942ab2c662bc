"""All that lies between a user's data and a network: checks, encoders, scaling and targets."""
