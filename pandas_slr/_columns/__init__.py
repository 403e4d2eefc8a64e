"""Column selection, dtype conversion, and the scales on which variables are fitted."""
