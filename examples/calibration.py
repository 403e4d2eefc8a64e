"""Inverse prediction from a weighted standard curve, on simulated heteroskedastic data."""

import numpy as np
import pandas as pd

import pandas_slr  # noqa: F401

rng = np.random.default_rng(0)
amount = np.repeat([5, 20, 100, 500, 2_000], 4)
standards = pd.DataFrame({"amount": amount, "area": 10 + 1.5 * amount * rng.normal(1, 0.05, 20)})
unknowns = pd.DataFrame({"sample": ["A", "B"], "area": [40.0, 1_500.0], "injections": [1, 3]})

print("Unweighted, the concerns are:", standards.slr.diagnose("amount", "area").loc[0, "concerns"])
print(standards.slr.calibrate("amount", "area", unknowns).round(1).to_string(index=False))

weighted = standards.slr.calibrate("amount", "area", unknowns, "injections", weights="1/x^2")
print("\nWeighted, the low amount has a smaller variance and so a narrower interval:")
print(weighted.round(1).to_string(index=False))
