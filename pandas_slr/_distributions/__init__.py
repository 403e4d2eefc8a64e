"""Vectorized distribution functions and multiple-testing adjustments."""
