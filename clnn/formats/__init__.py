"""Files as tables of cells and as matrices, and model files. No column's kind is decided here."""
