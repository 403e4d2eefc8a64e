"""Numerical loops over arrays, run uncompiled on small inputs and compiled by Numba on large."""
