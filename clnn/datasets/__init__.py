"""`read_dataset`: a file's cells, read through a schema, as features and a target."""
