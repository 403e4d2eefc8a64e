"""Detect curvature that the slope's p-value misses. The data is simulated."""

import numpy as np
import pandas as pd

import pandas_slr  # noqa: F401

x = np.arange(1, 101) / 10
parabola = pd.DataFrame({"x": x, "y": (x - 5) ** 2 + np.random.default_rng(0).normal(0, 5, 100)})

print(
    f"The slope's p-value, {parabola.slr.fit('x', 'y').loc[0, 'p_value']:.2f}, shows no relation."
)
checks = parabola.slr.diagnose(["x", lambda df: ((df["x"] - 5) ** 2).rename("(x - 5)²")], "y")
print(checks[["predictor", "curvature_p", "concerns"]].to_string(index=False))
