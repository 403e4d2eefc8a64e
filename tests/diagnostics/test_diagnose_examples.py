"""`diagnose` and `summary` on real and simulated examples."""

import ast
import re

import numpy as np
import pandas as pd
import pytest
from support import (
    WINE,
    ignore_fit_warnings,
    read_shared_csv,
    simulate_groups,
)

import pandas_slr as slr


def get_concerns_and_advice(x, y, **options):
    return (
        pd.DataFrame({"x": x, "y": y})
        .slr.diagnose("x", "y", **options)
        .loc[0, ["concerns", "advice"]]
        .tolist()
    )


@pytest.mark.slow
def test_negligible_violations_are_not_flagged_in_a_million_rows():
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(0, 10, 10**6).round(2), rng.standard_t(30, 10**6)
    assert get_concerns_and_advice(
        x, x + 0.003 * x * x + (noise + 0.02 * np.roll(noise, 1)) * (1 + 0.005 * x)
    ) == ["", ""]
    assert get_concerns_and_advice(x, x + noise * (1 + 0.1 * x)) == [
        "unequal_variance",
        'try se="HC3"',
    ]


def test_autocorrelation_is_flagged_unless_rows_are_sorted_by_y():
    rng = np.random.default_rng(0)
    concerns, advice = get_concerns_and_advice(np.arange(1900, 2000), rng.normal(size=100).cumsum())
    assert "autocorrelation" in concerns
    assert 'method="ar1"' in advice
    assert (
        "autocorrelation"
        not in get_concerns_and_advice(rng.normal(size=100), np.sort(rng.normal(size=100)))[0]
    )


def test_diagnose_flags_lake_huron_and_anscombes_quartet():
    assert (
        "autocorrelation"
        in read_shared_csv("lake_huron").slr.diagnose("year", "level").loc[0, "concerns"]
    )
    concerns = (
        read_shared_csv("anscombe").slr.diagnose("x", "y", by="dataset")["concerns"].str.split(",")
    )
    assert concerns[0] == [""]
    assert ["curvature" in concerns[1], "outlier" in concerns[2], concerns[3]] == [
        True,
        True,
        ["influential"],
    ]


def test_summary_interprets_the_slope():
    text = slr.datasets.wine().slr.summary(*WINE)
    assert repr(text) == text
    normalized = " ".join(text.split())
    for part in (
        "260.6 - 22.97·Wine.Consumption",
        "3.557",
        "-30.47 to -15.46",
        "5.9e-06",
        "n = 19",
        "r² = 0.710",
        "classical",
    ):
        assert part in normalized
    assert "For each 1 more in Wine.Consumption, Heart.Disease.Deaths falls by 22.97" in normalized


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"logy": True},
        {"logx": 2, "logy": 10},
        {"within": "k", "cluster": "k"},
        {"method": "passing-bablok"},
        {"yerr": 1},
        {"intercept": False},
    ],
)
@pytest.mark.parametrize("n_groups", [0, 3, 100])
def test_summary_stays_within_80_columns(options, n_groups):
    frame = simulate_groups(1_000, n_groups or 1).abs().assign(k=np.arange(1_000) % 3)
    x, frame["g"] = "a very long name " * 6, "the group called " * 5 + frame["g"].astype(str)
    with ignore_fit_warnings():
        lines = (
            frame.rename(columns={"x": x})
            .slr.summary(x, "y", by="g" if n_groups else None, **options)
            .splitlines()
        )
    assert max(map(len, lines)) <= 80
    assert len(lines) < 40
    assert ("..." in lines) == (n_groups == 100)


def test_recommended_options_are_compatible_with_the_call():
    frame = simulate_groups(80, 1).assign(
        t=pd.date_range("2020", periods=80), y=1.1 ** np.arange(80)
    )
    for options in ({}, {"weights": "w"}, {"weights": "1/y"}, {"intercept": False}, {"logy": True}):
        advice = frame.slr.diagnose("t", "y", **options).loc[0, "advice"]
        assert advice or options == {"logy": True}
        for name, value in re.findall(r'(\w+)=(True|"[^"]+")', advice):
            assert (
                frame.slr.fit("t", "y", **options, **{name: ast.literal_eval(value)})["slope"]
                .notna()
                .all()
            )


def test_summary_reports_understated_yerr():
    assert "scatter more than their stated errors" in simulate_groups(40).slr.summary(
        "x", "y", yerr=0.01
    )
