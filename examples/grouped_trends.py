"""Whose investment grew fastest from 1935 to 1954? Grunfeld's 11 firms, as statsmodels has them."""

from statsmodels.datasets import grunfeld

import pandas_slr  # noqa: F401

firms = grunfeld.load_pandas().data

growth = (
    firms.groupby("firm")
    .slr.fit("year", "invest", logy=True, method="ar1", adjust="fdr")
    .sort_values("slope", ascending=False)
    .loc[:, ["firm", "growth", "doubling", "p_adjusted"]]
)
print(growth.round(3).to_string(index=False), end="\n\n")

comparison = firms.slr.compare("year", "invest", by="firm", logy=True).iloc[0]
print(f"Among {comparison['n_groups']} firms, equal growth has p = {comparison['p_value']:.2g}")
pairs = firms.slr.contrasts("year", "invest", "tukey", by="firm", logy=True)
print(
    pairs.nsmallest(3, "p_value")[["group_1", "group_2", "slope_diff", "p_value"]].to_string(
        index=False
    )
)
