"""The status `undefined_se`: a slope without a standard error or a test."""

import numpy as np
import pandas as pd
import pytest
from support import assert_frames_close, ignore_fit_warnings

import pandas_slr as slr

INFERENCE_COLUMNS = ["slope_se", "slope_low", "slope_high", "t_value", "p_value"]
KEYS = ["unit", "year"]


def make_treated_panel(n_treated=1):
    """Return 21 units over 15 years. `x` is 1 for treated units; `post` from their 8th year."""
    rng = np.random.default_rng(0)
    unit, year = np.divmod(np.arange(21 * 15), 15)
    y = rng.normal(size=21)[unit] + rng.normal(size=len(unit))
    frame = pd.DataFrame({"unit": unit, "year": year, "x": (unit < n_treated) * 1.0, "y": y})
    return frame.assign(post=frame["x"] * (year > 6), w=rng.uniform(0.5, 2, len(unit)))


def assert_undefined_se(frame, x, match, **options):
    with pytest.warns(slr.FitWarning, match=f"1 undefined_se.*{match}") as record:
        table = frame.slr.fit(x, "y", **options)
    assert len(record) == 1
    assert table["fit_status"].tolist() == ["undefined_se"]
    assert table["slope"].notna().all()
    assert table.filter(INFERENCE_COLUMNS).isna().all(axis=None)


CLUSTER_CASES = [
    ("x", {"cluster": "unit"}),
    ("x", {"cluster": "unit", "se": "CR1", "weights": "w"}),
    ("x", {"cluster": "unit", "intercept": False}),
    ("x", {"cluster": "unit", "within": "year"}),
    ("x", {"cluster": KEYS}),
    ("post", {"cluster": "unit", "within": "unit"}),
    ("post", {"cluster": "unit", "within": KEYS, "weights": "w"}),
    ("post", {"cluster": "unit", "within": KEYS, "se": "CR1"}),
    ("post", {"cluster": KEYS, "within": "year"}),
    ("post", {"cluster": KEYS[::-1], "within": KEYS}),
]


@pytest.mark.slow
@pytest.mark.parametrize(("x", "options"), CLUSTER_CASES)
def test_one_treated_cluster_is_undefined_and_two_are_not(x, options):
    assert_undefined_se(make_treated_panel(), x, "cluster", **options)
    assert make_treated_panel(2).slr.fit(x, "y", **options)["fit_status"].item() == "ok"


def is_slope_identified(frame, within):
    dummies = [pd.get_dummies(frame[key]).to_numpy(float) for key in within]
    design = np.column_stack([np.ones(len(frame)), *dummies])
    rank = np.linalg.matrix_rank
    return len(frame) > 0 and rank(np.column_stack([design, frame["x"]])) > rank(design)


@pytest.mark.slow
@pytest.mark.parametrize("within", [[], ["year"], ["unit"], KEYS])
@pytest.mark.parametrize("cluster", [["unit"], ["region"], KEYS])
def test_status_matches_the_rank_without_each_cluster(within, cluster):
    rng = np.random.default_rng(1)
    group, unit, year = np.indices((25, 6, 4)).reshape(3, -1)
    frame = pd.DataFrame({"g": group, "unit": unit, "year": year, "region": (unit + year) % 5})
    frame["x"] = 1e3 + (rng.random(len(frame)) < 0.1) * rng.normal(size=len(frame))
    frame = frame.assign(y=rng.normal(size=len(frame)), w=rng.lognormal(size=len(frame)))
    frame = frame.sample(frac=0.8, random_state=0)
    with ignore_fit_warnings():
        table = frame.slr.fit("x", "y", by="g", within=within or None, cluster=cluster, weights="w")
    statuses = table.set_index("g")["fit_status"]
    assert {"ok", "undefined_se"} <= set(statuses)
    for group, rows in frame.assign(x=frame["x"] - 1e3).groupby("g"):
        if statuses[group] in ("ok", "undefined_se"):
            subsets = (rows[rows[key] != value] for key in cluster for value in rows[key].unique())
            is_defined = all(is_slope_identified(subset, within) for subset in subsets)
            assert (statuses[group] == "ok") == is_defined


@pytest.mark.parametrize("options", [{}, {"within": "year"}, {"within": KEYS}])
def test_a_dominant_treated_cluster_is_undefined(options):
    frame = make_treated_panel()
    frame["w"] *= np.where(frame["unit"] == 0, 1e6, 1)
    assert_undefined_se(frame, "post", "cluster", cluster="unit", weights="w", **options)


@pytest.mark.parametrize("se", ["HC2", "HC3"])
@pytest.mark.parametrize("within", [None, "unit", KEYS])
def test_a_dummy_for_one_row_is_undefined_with_hc2_and_hc3(se, within):
    frame = make_treated_panel().assign(x=lambda f: (f.index == 20) * 1.0)
    assert_undefined_se(frame, "x", "leverage 1", se=se, within=within)
    assert frame.slr.fit("x", "y", se="HC1", within=within)["fit_status"].item() == "ok"


@pytest.mark.parametrize(
    ("x", "options"),
    [
        ([1, 2, 3, 4], {"method": "ar1"}),
        ([1, 2, 3, 4], {"method": "quantile"}),
        ([1, 1, 1, 4], {"method": "deming", "xerr": 1.0, "yerr": 1.0}),
    ],
)
def test_an_estimator_with_too_few_rows_is_undefined(x, options):
    assert_undefined_se(pd.DataFrame({"x": x, "y": [2, 1, 4, 7]}), "x", "too few rows", **options)


def test_status_does_not_depend_on_stats():
    assert_undefined_se(
        make_treated_panel(), "x", "", cluster="unit", stats=["slope", "fit_status"]
    )
    with pytest.warns(slr.FitWarning, match="undefined_se"):
        rows = make_treated_panel().slr.augment("x", "y", cluster="unit", stats=["fit_status"])
    assert (rows["fit_status"] == "undefined_se").all()


def test_summary_and_diagnose_report_the_status_and_still_check_residuals():
    frame = make_treated_panel()
    with pytest.warns(slr.FitWarning, match="undefined_se"):
        text = " ".join(frame.slr.summary("x", "y", cluster="unit").split())
    assert "undefined_se" in text
    assert "one cluster" in text
    assert "no concern" not in text
    with pytest.warns(slr.FitWarning, match="undefined_se"):
        row = frame.slr.diagnose("x", "y", cluster="unit").iloc[0]
    assert row["fit_status"] == "undefined_se"
    assert row["jarque_bera_p"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(("x", "options"), [CLUSTER_CASES[i] for i in (0, 3, 4, 6)])
def test_dask_gives_the_same_status_and_warning(x, options):
    dd = pytest.importorskip("dask.dataframe")
    import pandas_slr.dask  # noqa: F401

    frame = pd.concat([make_treated_panel(n).assign(g=n) for n in (1, 3)], ignore_index=True)
    lazy = dd.from_pandas(frame, npartitions=3).slr.fit(x, "y", by="g", **options)
    with pytest.warns(slr.FitWarning, match="1 of 2 fits"):
        table = lazy.compute(scheduler="sync")
    assert table["fit_status"].tolist() == ["undefined_se", "ok"]
    with ignore_fit_warnings():
        assert_frames_close(table, frame.slr.fit(x, "y", by="g", **options), check_dtype=False)
