"""Growth and doubling time by country. The yearly output is simulated, with a unit root."""

import numpy as np
import pandas as pd

import pandas_slr  # noqa: F401

rng = np.random.default_rng(0)
years = pd.period_range("1980", "2024", freq="Y")
output = pd.concat(
    pd.DataFrame({"country": country, "year": years}).assign(
        gdp=100
        * (1 + rate) ** np.arange(len(years))
        * np.exp(rng.normal(0, 0.02, len(years)).cumsum())
    )
    for country, rate in {"A": 0.02, "B": 0.07, "C": -0.01}.items()
)

print(
    output.groupby("country")
    .slr.fit("year", "gdp", logy=True, per="year", method="ar1")
    .sort_values("growth", ascending=False)
    .loc[:, ["country", "growth", "growth_low", "growth_high", "doubling"]]
    .round(3)
    .to_string(index=False)
)
