"""Was the 1970 US draft lottery fair? Then a birthday would say nothing about its draft number."""

import argparse

import pandas as pd

import pandas_slr  # noqa: F401

x, y = "Day.of.Year", "Draft.Number"
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv", help=f"a CSV file with the columns {x} and {y}")
# Accept any separator, with or without a byte order mark.
draft = pd.read_csv(parser.parse_args().csv, sep=None, engine="python", encoding="utf-8-sig")
draft = draft.rename(columns=str.strip)

print(draft.slr.coefficients(x, y).loc[:, "term":].to_string(index=False))
fit = draft.slr.fit(x, y).iloc[0]
print(f"\nOver {fit['n_obs']} birthdays, the number changes by {365 * fit['slope']:.0f} in a year.")
print(f"A fair draw gives so steep a slope with probability {fit['p_value']:.2g}.")
