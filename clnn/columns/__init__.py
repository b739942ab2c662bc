"""What a table's columns hold, learned once and saved with the model, and the encoders on top."""
