"""Run seven common calls and print their results. `bench_startup.py` times this script.

python benchmarks/speed/startup_workload.py IMPLEMENTATION ROWS
"""

import argparse

import numpy as np
import pandas as pd

N_GROUPS, WINDOW = 100, 50


def run_candidate(frame):
    import pandas_slr  # noqa: F401

    frame.slr.summary("x", "y")
    return [
        frame.slr.fit("x", "y", by="g")["slope"].mean(),
        frame.slr.fit("x", "y", se="HC3")["slope_se"].item(),
        frame.slr.augment("x", "y")["cooks_d"].max(),
        frame.slr.rolling("x", "y", WINDOW)["slope_se"].iloc[-1],
        frame.slr.fit("x", "y", by="g", method="theil-sen")["slope"].mean(),
        frame.slr.fit("x", "y", method="quantile")["slope"].item(),
    ]


def fill_cache(frame):
    from pandas_slr._jit.dispatcher import use_engine

    with use_engine("compiled"):
        return run_candidate(frame)


def run_baseline(frame):
    import statsmodels.api as sm
    from scipy.stats import linregress, theilslopes

    y, design, groups = frame["y"], sm.add_constant(frame["x"]), frame.groupby("g")[["x", "y"]]
    model = sm.OLS(y, design).fit()
    str(model.summary())
    # pandas' windows compute the standard errors much faster than statsmodels' RollingOLS.
    windows = frame["x"].rolling(WINDOW)
    variance = windows.var()
    slope = windows.cov(y) / variance
    slope_se = np.sqrt((y.rolling(WINDOW).var() / variance - slope**2) / (WINDOW - 2))
    return [
        groups.apply(lambda rows: linregress(rows["x"], rows["y"]).slope).mean(),
        sm.OLS(y, design).fit(cov_type="HC3").bse["x"],
        model.get_influence().cooks_distance[0].max(),
        slope_se.iloc[-1],
        groups.apply(lambda rows: theilslopes(rows["y"], rows["x"]).slope).mean(),
        sm.QuantReg(y, design).fit(0.5).params["x"],
    ]


if __name__ == "__main__":
    workloads = {"candidate": run_candidate, "fill_cache": fill_cache, "baseline": run_baseline}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("implementation", choices=workloads)
    parser.add_argument("rows", type=int)
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    g, x = rng.integers(0, N_GROUPS, args.rows), rng.normal(50, 10, args.rows)
    frame = pd.DataFrame({"g": g, "x": x, "y": 3 + 2 * x + rng.normal(0, 20, args.rows)})
    print(*workloads[args.implementation](frame))
