"""The data of one call: its variables, groups, order, windows and new rows."""
