"""The time axis: row order, calendars, frequency inference and seasons."""
