"""The next three months of every product. The sales are simulated, and one month is missing."""

import numpy as np
import pandas as pd

import pandas_slr  # noqa: F401

rng = np.random.default_rng(0)
months = pd.date_range("2024-01-01", periods=24, freq="MS")
sales = pd.concat(
    pd.DataFrame(
        {"product": name, "month": months, "units": rng.poisson(200 + slope * np.arange(24))}
    )
    for name, slope in {"kettle": 6, "toaster": -2}.items()
).drop(index=7)

forecast = sales.slr.predict("month", "units", ahead=3, by="product")
columns = ["fitted", "pred_low", "pred_high"]
print(forecast.set_index(["product", "month"])[columns].round().to_string())
