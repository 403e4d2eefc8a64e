"""Food as a fixed share of income? Engel's 235 Belgian households, as statsmodels has them."""

from statsmodels.datasets import engel

import pandas_slr  # noqa: F401

households = engel.load_pandas().data

share = households.slr.fit("income", "foodexp", intercept=False, se="HC3").iloc[0]
print(f"Through the origin, food takes {share['slope']:.1%} of income", end=" ")
print(f"({share['slope_low']:.1%} to {share['slope_high']:.1%}).")

print("\nWith an intercept, which is above 0: poorer households spend a larger share.")
terms = households.slr.coefficients("income", "foodexp", se="HC3")
print(terms.loc[:, "term":].round(3).to_string(index=False))
