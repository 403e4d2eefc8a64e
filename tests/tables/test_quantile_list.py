"""A list of quantiles gives the results of one call for each quantile."""

import numpy as np
import pandas as pd
import pytest
from support import assert_frames_close, assert_values, read_shared_csv, simulate_groups

import pandas_slr as slr

QUANTILES = [0.75, 0.25, 0.5]


@pytest.fixture
def frame():
    frame = simulate_groups(150).assign(t=lambda f: f.groupby("g").cumcount() * (f["g"] + 1))
    frame["y"] += 5
    return frame.assign(z=frame["y"].mask(frame.index % 11 == 0) ** 2)


def assert_matches_single_calls(function, *args, **options):
    table = function(*args, method="quantile", quantile=QUANTILES, **options)
    for quantile in QUANTILES:
        expected = function(*args, method="quantile", quantile=quantile, **options)
        actual = table[table["quantile"] == quantile].drop(columns="quantile")
        assert_frames_close(actual.reset_index(drop=True), expected.reset_index(drop=True))
    return table


def test_engel_slopes_match_quantreg():
    engel = read_shared_csv("engel")
    table = engel.slr.fit("income", "foodexp", method="quantile", quantile=[0.1, 0.5, 0.9])
    assert list(table.columns[:3]) == ["predictor", "response", "quantile"]
    assert_values(table, {"slope": [0.401765759303481, 0.56018055120942, 0.686299480371905]})


@pytest.mark.parametrize("function_name", ["fit", "coefficients"])
@pytest.mark.parametrize("options", [{}, {"by": "g", "weights": "w", "logy": True}])
def test_summary_tables_match_single_calls(frame, function_name, options):
    function = getattr(frame.slr, function_name)
    table = assert_matches_single_calls(function, ["x", "t"], ["y", "z"], **options)
    rows_per_fit = 1 if function_name == "fit" else 2
    assert list(table["quantile"][::rows_per_fit][:6]) == QUANTILES * 2


def test_matrix_of_responses_matches_single_calls():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 40)))
    assert_matches_single_calls(wide.slr.fit, 0, list(range(1, 40)), stats=["slope", "n_obs"])


@pytest.mark.parametrize(
    "new_data", [{"at": [1, 500]}, {"ahead": 2}, {"at": {"g": [2, 0, 2], "t": [1, 2, 3]}}]
)
def test_predictions_match_single_calls(frame, new_data):
    table = assert_matches_single_calls(frame.slr.predict, "t", "y", by="g", **new_data)
    assert list(table.columns[:4]) == ["g", "t", "quantile", "fitted"]


def test_predict_repeats_index_and_keeps_unseen_group(frame):
    at = pd.DataFrame({"g": [9, 1], "x": 1.0}, index=["a", "b"])
    with pytest.warns(slr.FitWarning, match="1 of 2 rows"):
        table = frame.slr.predict("x", "y", at, by="g", method="quantile", quantile=QUANTILES)
    assert list(table.index) == list("aaabbb")
    assert list(table["fitted"].isna()) == [True] * 3 + [False] * 3


def test_status_depends_on_quantile(frame):
    options = {"by": "g", "method": "quantile", "quantile": [0.5, 0.99]}
    with pytest.warns(slr.FitWarning, match="3 of 6 fits"):
        assert list(frame.slr.fit("x", "y", **options)["fit_status"]) == ["ok", "undefined_se"] * 3
    with pytest.warns(slr.FitWarning):
        assert "500 rows" in " ".join(frame.slr.summary("x", "y", **options).split())


def test_summary_has_one_row_per_quantile(frame):
    options = {"by": "g", "method": "quantile", "quantile": QUANTILES}
    lines = frame.slr.summary("x", ["y", "z"], **options).splitlines()
    for fit in frame.slr.fit("x", ["y", "z"], **options).itertuples():
        (line,) = [line for line in lines if f"{fit.g}, {fit.response}, {fit.quantile} q" in line]
        assert float(line.split("quantile")[1].split()[1]) == pytest.approx(fit.slope, rel=1e-3)


@pytest.mark.parametrize("quantile", [[0.5], (0.5,), np.array([0.5]), pd.Series([0.5], [3])])
def test_any_list_like_adds_quantile_column(frame, quantile):
    table = frame.slr.fit("x", "y", method="quantile", quantile=quantile)
    assert list(table["quantile"]) == [0.5]


@pytest.mark.parametrize("quantile", [[], [0.5, 0.5], [0.5, 1], [[0.5]], [None], {0.5}, {0.5: 1}])
def test_invalid_list_raises(frame, quantile):
    with pytest.raises(ValueError, match=r"quantile=.* is not valid"):
        frame.slr.fit("x", "y", method="quantile", quantile=quantile)


@pytest.mark.parametrize("name", ["augment", "compare", "contrasts", "diagnose", "plot_residuals"])
def test_other_functions_reject_list(frame, name):
    with pytest.raises(ValueError, match="one call for each quantile"):
        getattr(frame.slr, name)("x", "y", by="g", method="quantile", quantile=QUANTILES)


@pytest.mark.slow
def test_dask_matches_pandas(frame):
    dd = pytest.importorskip("dask.dataframe")
    pytest.importorskip("pandas_slr.dask")
    lazy, options = dd.from_pandas(frame, 3), {"by": "g", "method": "quantile"}
    options["quantile"] = QUANTILES
    for call in (
        lambda data: data.slr.fit(["x", "t"], ["y", "z"], **options),
        lambda data: data.slr.coefficients("x", "y", **options),
        lambda data: data.slr.predict("t", "y", ahead=2, **options),
        lambda data: data.slr.predict("x", "y", [1, 2], **options),
        lambda data: data.slr.predict("x", "y", data, **options),
    ):
        assert_frames_close(call(lazy).compute(), call(frame))
    with pytest.raises(ValueError, match="one quantile per call"):
        lazy.slr.predict(None, "y", lazy, **options)
