"""Kernel dispatch, compile policy, the Numba backend and threading."""
