"""Correct digits of the slope and its standard error, compared with statsmodels and SciPy.

Usage: python benchmarks/statistical/accuracy.py [NIST_CSV_DIRECTORY]"""

import sys
import warnings
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.stats import linregress

import pandas_slr  # noqa: F401

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support import compute_exact_fit


def iter_cases(nist_directory):
    """Yield (name, x, y, has_intercept) for each test case."""
    for name in ("norris", "noint1", "noint2") if nist_directory else ():
        data = pd.read_csv(Path(nist_directory, f"nist_{name}.csv"))
        yield f"NIST {name.title()}", data["x"].to_numpy(), data["y"].to_numpy(), name == "norris"
    rng, step = np.random.default_rng(0), np.arange(100)
    x, noise = rng.uniform(0, 10, 100), rng.normal(size=100)
    yield "plain", x, 3 + 2 * x + noise, True
    yield "x offset by 1e9", x + 1e9, 3 + 2 * x + noise, True
    yield "y offset by 1e9", x, 1e9 + 2 * x + noise, True
    yield "nanosecond times, 1 µs apart", 17 * 10**17 + 1_000 * step, 0.1 * step + noise, True
    yield "float32 years", np.float32(2000 + x), np.float32(2 * x + noise), True
    yield "noise of 1e-6", x, 3 + 2 * x + 1e-6 * noise, True
    yield "noise of 1e-9", x, 3 + 2 * x + 1e-9 * noise, True


def count_correct_digits(estimate, exact):
    error = abs(Fraction(float(estimate)) / Fraction(exact) - 1) if np.isfinite(estimate) else 1
    return int(np.clip(-np.log10(float(error) or 1e-99), 0, 15))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| data | pandas_slr | statsmodels | SciPy |\n|---|--:|--:|--:|")
    for name, x, y, intercept in iter_cases(sys.argv[1] if sys.argv[1:] else None):
        row = pd.DataFrame({"x": x, "y": y}).slr.fit("x", "y", intercept=intercept).iloc[0]
        model = sm.OLS(y, sm.add_constant(x, has_constant="add") if intercept else x).fit()
        estimates = [(row["slope"], row["slope_se"]), (model.params[-1], model.bse[-1])]
        estimates += [linregress(x, y)[::4]] if intercept else []
        exact = compute_exact_fit(x, y, intercept=intercept)
        cells = [
            f"{count_correct_digits(b, exact['slope'])}, "
            f"{count_correct_digits(se, exact['slope_se'])}"
            for b, se in estimates
        ]
        print("|", " | ".join([name, *cells, *["no such model"] * (not intercept)]), "|")
