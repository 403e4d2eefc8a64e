"""Plot functions. Only `functions` is imported with the package; the rest require matplotlib."""
