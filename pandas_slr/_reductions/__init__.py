"""Reductions that run kernels over the rows of a `ModelData`, in threads."""
