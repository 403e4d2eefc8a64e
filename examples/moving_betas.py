"""Rolling betas for a panel. The returns are simulated, and one stock's beta doubles half-way."""

import numpy as np
import pandas as pd

import pandas_slr  # noqa: F401

rng = np.random.default_rng(0)
days = pd.bdate_range("2021-01-01", "2024-12-31", name="date")
market = rng.normal(0, 0.01, len(days))
true_betas = {"steady": 1.0, "defensive": 0.4, "changing": np.where(days.year < 2023, 0.8, 1.6)}
wide = pd.DataFrame(
    {name: beta * market + rng.normal(0, 0.005, len(days)) for name, beta in true_betas.items()},
    index=days,
).assign(market=market)

print("Each stock's beta over all days:")
print(
    wide.slr.fit("market", wide.columns[:-1], se="HC3")[["response", "slope", "slope_se"]].round(2)
)

print("\nA row for each day and stock, and a window of 180 days:")
panel = wide.reset_index().melt(["date", "market"], var_name="stock", value_name="return")
panel["beta"] = panel.slr.rolling("market", "return", "180D", on="date", by="stock")["slope"]
print(panel.groupby([panel["date"].dt.year, "stock"])["beta"].last().unstack().round(2))

print("\nA column for each stock, and a window of 120 rows:")
betas = wide.slr.rolling("market", list(true_betas), 120).pivot(columns="response")["slope"]
print(betas.resample("YE").last().round(2))
