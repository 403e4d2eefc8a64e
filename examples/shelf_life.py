"""When each batch's potency can no longer be shown to be 90%. The readings are simulated."""

import numpy as np
import pandas as pd

import pandas_slr  # noqa: F401

rng = np.random.default_rng(0)
readings = pd.DataFrame({"batch": np.repeat(list("ABC"), 7), "month": [0, 3, 6, 9, 12, 18, 24] * 3})
readings["potency"] = 100 - 0.35 * readings["month"] + rng.normal(0, 0.4, len(readings))

# The lower limit of a 90% interval is a one-sided 95% limit.
crossings = readings.slr.calibrate("month", "potency", 90, np.inf, by="batch", level=0.9)
print(crossings[["batch", "x_estimate", "x_low"]].round(1).to_string(index=False))
print(f"Shelf life: {np.floor(crossings['x_low'].min()):.0f} months")
