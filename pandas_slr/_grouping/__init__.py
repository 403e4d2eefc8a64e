"""Group keys: factorization, GroupBy objects, time bins and sorting by group."""
