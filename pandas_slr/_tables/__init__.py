"""The public functions that return tables."""
