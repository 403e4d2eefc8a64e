"""The rise of CO2 at Mauna Loa: Keeling and Whorf's weekly readings, as statsmodels has them."""

import pandas as pd
from statsmodels.datasets import co2

import pandas_slr  # noqa: F401

weeks = co2.load_pandas().data.rename_axis("date")

# The errors are autocorrelated, which HAC standard errors allow for.
trend = weeks.slr.fit("date", "co2", per="year", origin="1980-01-01", se="HAC").iloc[0]
print(f"{trend['slope']:.3f} ppm a year, standard error {trend['slope_se']:.3f}")
print(f"{trend['intercept']:.1f} ppm in 1980; {trend['n_dropped']} weeks have no reading")
print("Concerns:", weeks.slr.diagnose("date", "co2").loc[0, "concerns"])

print("\nThe trend is not linear, so here is a slope for each decade:")
decades = weeks.slr.fit("date", "co2", per="year", by=pd.Grouper(freq="10YS"))
print(decades[["date", "n_obs", "slope"]].round({"slope": 2}).to_string(index=False))
