"""One module per device operation: validate, pick a variant, launch."""
