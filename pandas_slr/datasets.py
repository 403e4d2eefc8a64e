"""Sample data."""

from importlib import resources

import pandas as pd


def wine() -> pd.DataFrame:
    """Load the wine consumption and heart-disease deaths of 19 countries.

    `Wine.Consumption` is litres of wine per person a year, and `Heart.Disease.Deaths` is deaths
    per 100,000 people. From David Moore, *The Active Practice of Statistics*.

    Examples
    --------
    >>> slr.datasets.wine().shape
    (19, 3)
    """
    with resources.files("pandas_slr").joinpath("wine.csv").open("rb") as file:
        return pd.read_csv(file)
