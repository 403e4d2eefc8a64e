"""Residual tests, the search for omitted structure, and the recommended options."""
