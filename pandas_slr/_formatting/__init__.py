"""Text formatting of numbers, equations and the output of `summary`."""
