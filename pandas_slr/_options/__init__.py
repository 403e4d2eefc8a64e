"""The options of the public functions, each declared once with its type, default and validator."""
