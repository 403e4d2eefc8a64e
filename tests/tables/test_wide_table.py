"""`fit(axis=1)`: one fit for each row, against the column labels."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import assert_frames_close, assert_values, compute_exact_fit, ignore_fit_warnings

import pandas_slr as slr
import pandas_slr.dask

YEARS = pd.Index(np.arange(2000, 2024))
MONTHS = pd.date_range("2020", periods=24, freq="MS")
COLUMN_WEIGHTS = np.linspace(1, 3, 24)


def simulate_wide(row_count=5, columns=YEARS):
    """Return noisy trends with empty cells, and an unsorted index with duplicates."""
    rng = np.random.default_rng(0)
    cells = 50 + rng.normal(size=(row_count, 24)) + np.outer(rng.random(row_count), range(24))
    cells[rng.random(cells.shape) < 0.1] = np.nan
    return pd.DataFrame(cells, -np.arange(row_count) % 3, columns)


def fit_stacked(wide, x, **options):
    """Fit the long form of `wide`, with a group for each row."""
    long = pd.DataFrame({"x": x.take(np.tile(range(24), len(wide))), "y": wide.to_numpy().ravel()})
    table = long.slr.fit("x", "y", by=np.repeat(range(len(wide)), 24), **options)
    return table.loc[:, "n_obs":].set_axis(wide.index)


@pytest.mark.parametrize(
    ("columns", "x"),
    [
        (YEARS, YEARS),
        (YEARS[::-1].astype(str), YEARS[::-1]),
        (pd.Index([" 2000", *YEARS[1:]]), YEARS),
        ((YEARS / 8).astype(str), YEARS / 8),
        (MONTHS, MONTHS),
        (MONTHS.strftime("%Y-%m"), MONTHS),
        (MONTHS.to_period("M"), MONTHS.to_period("M")),
        (pd.Index(MONTHS.date), MONTHS),
        (MONTHS - MONTHS[0], MONTHS - MONTHS[0]),
    ],
)
def test_column_labels_are_x(columns, x):
    wide = simulate_wide(columns=columns)
    table = wide.slr.fit(axis=1)
    assert_frames_close(table.loc[:, "n_obs":], fit_stacked(wide, x), check_dtype=False)
    assert wide.assign(slope=table["slope"])["slope"].tolist() == table["slope"].tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"per": "decade", "stats": "all", "level": 0.5, "adjust": "holm"},
        {"intercept": False, "origin": "2019", "null_slope": 1, "alternative": "less"},
        {"logy": True, "per": "year"},
        {"method": "theil-sen"},
        {"method": "quantile", "quantile": 0.3},
        {"method": "ar1"},
        {"se": "HAC"},
        {"season": "quarter", "se": "HC3"},
        {"weights": "1/y"},
        {"yerr": 2.0},
        {"shrink": True},
    ],
    ids=str,
)
def test_options_match_long_form(options):
    wide = simulate_wide(columns=MONTHS)
    table = wide.slr.fit(axis="columns", **options)
    assert_frames_close(table.loc[:, "n_obs":], fit_stacked(wide, MONTHS, **options), 1e-9)


def test_variables_have_one_value_per_column_or_cell():
    wide, stacked = simulate_wide(), np.tile(COLUMN_WEIGHTS, 5)
    expected = fit_stacked(wide, YEARS, weights=stacked)
    by_label = pd.Series(COLUMN_WEIGHTS, YEARS)[::-1]
    for weights in (COLUMN_WEIGHTS, list(COLUMN_WEIGHTS), by_label, wide * 0 + COLUMN_WEIGHTS):
        assert_frames_close(wide.slr.fit(axis=1, weights=weights).loc[:, "n_obs":], expected)
    for name, values in (("within", YEARS // 8), ("cluster", YEARS % 6), ("controls", YEARS % 5)):
        expected = fit_stacked(wide, YEARS, **{name: np.tile(values, 5)})
        assert_frames_close(wide.slr.fit(axis=1, **{name: values}).loc[:, "n_obs":], expected)


def test_explicit_x_replaces_labels():
    wide = simulate_wide(columns=[f"week {i}" for i in range(24)])
    slopes = fit_stacked(wide, YEARS)["slope"]
    assert_values(wide.slr.fit(None, axis=1), {"slope": slopes})
    assert_values(wide.slr.fit(range(0, 48, 2), axis=1), {"slope": slopes / 2})
    assert_values(wide.slr.fit(4 * wide, axis=1), {"slope": [0.25] * 5})
    levels = pd.MultiIndex.from_product([["sales"], YEARS], names=["variable", "year"])
    assert_values(wide.set_axis(levels, axis=1).slr.fit("year", axis=1), {"slope": slopes})


def test_mixed_dtypes_match_floats():
    wide = simulate_wide().round()
    dtypes = ["Int64", "Float32", "double[pyarrow]", "int32[pyarrow]", object, "Sparse[float]"]
    mixed = wide.astype(dict(zip(YEARS, dtypes * 4, strict=True)))
    assert_frames_close(mixed.slr.fit(axis=1), wide.slr.fit(axis=1))


def test_large_integers_keep_their_digits():
    wide = pd.DataFrame([[0, 1, 3], [5, 3, 1]]) + 2**60
    assert_values(wide.astype({1: "Int64"}).slr.fit(axis=1), {"slope": [1.5, -2]})


def test_many_rows_match_exact_fits_and_statuses(engine):
    wide = simulate_wide(300, YEARS + 10**9)
    wide.iloc[:6] = np.nan
    wide.iloc[1, 3], wide.iloc[2], wide.iloc[3], wide.iloc[4] = 1.0, 0.1, YEARS / 10, np.inf
    wide.iloc[5, :2] = 1.0, 2.0
    wide.iloc[6] += 1e12
    wide.iloc[7] += 1e6 * np.arange(24)
    with pytest.warns(slr.FitWarning, match="3 of 300 fits"):
        table = wide.slr.fit(axis=1)
    statuses = "too_few_rows too_few_rows constant_y exact_fit non_finite no_residual_df ok"
    assert " ".join(table["fit_status"].iloc[:7]) == statuses
    assert table["n_dropped"].tolist() == wide.isna().sum(axis=1).tolist()
    for position in (6, 7, 8, 299):
        row = wide.iloc[position].dropna()
        assert_values(table.iloc[position], compute_exact_fit(row.index, row), 1e-9)
    with ignore_fit_warnings():
        expected = fit_stacked(wide, wide.columns)
    assert_frames_close(table.loc[:, "n_obs":], expected, 1e-8)


@pytest.mark.parametrize("row_count", [0, 1])
def test_frame_with_at_most_one_row(row_count):
    wide = simulate_wide()
    assert_frames_close(wide[:row_count].slr.fit(axis=1), wide.slr.fit(axis=1)[:row_count])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: w.assign(name="a").slr.fit(axis=1), r"drop\(columns=\['name'\]\).slr.fit"),
        (lambda w: w.assign(total=1).slr.fit(axis=1), r"drop\(columns=\['total'\]\)"),
        (lambda w: w.add_prefix("y").slr.fit(axis=1), r"fit\(x=None, axis=1\)"),
        (lambda w: pd.concat({"a": w}, axis=1).slr.fit(axis=1), r"df\['a'\].slr.fit"),
        (lambda w: w.astype({2003: str}).slr.fit(axis=1), r"pd.to_numeric\(df\[2003\]\)"),
        (lambda w: w.slr.fit(axis=1, by=2000), "by is not supported with axis=1"),
        (lambda w: w.slr.fit(y=[2000], axis=1), r"df\[columns\]"),
        (lambda w: w.slr.fit(axis=1, diff=True), "diff=True is not supported"),
        (lambda w: w.slr.fit(axis=1, method="quantile", quantile=[0.1, 0.9]), "each quantile"),
        (lambda w: w.slr.fit(axis=1, weights=w[2000]), "each of the 24 columns"),
        (lambda w: w.slr.fit(axis=1, weights=w[:2]), "reindex_like"),
        (lambda w: w[[]].slr.fit(axis=1), "at least one column"),
        (lambda w: w.slr.fit(axis=2), "axis=2"),
        (lambda w: w[2000].slr.fit(axis=1), "got a Series"),
        (lambda w: w.groupby(level=0).slr.fit(axis=1), "got a DataFrameGroupBy"),
        (lambda w: w.slr.plot(axis=1), r"Only fit.*melt"),
        (lambda w: dd.from_pandas(w, npartitions=1).slr.fit(axis=1), "map_partitions"),
    ],
)
def test_ambiguous_or_unsupported_call_raises(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(simulate_wide())


@pytest.mark.parametrize(
    "options", [{"weights": np.arange(23) % 3}, {"logy": True}], ids=["weights", "logy"]
)
def test_long_list_of_y_matches_short_list(options):
    frame = simulate_wide(300).reset_index(drop=True).T.iloc[1:]  # not a multiple of 4 rows
    expected = frame.slr.fit(y=[0, 1, 2], **options)
    assert_frames_close(frame.slr.fit(**options).head(3), expected)


@pytest.mark.parametrize("columns", [YEARS, YEARS.astype(str), MONTHS.strftime("%Y-%m")])
def test_labels_are_the_time_axis_beside_another_x(columns):
    wide = simulate_wide(columns=columns).fillna(50)
    x = pd.Series(np.sin(np.arange(24)), columns)
    x_diff, y_diff = (np.delete(np.diff(values), [9, 10], axis=-1) for values in (x, wide))
    table = wide.drop(columns=columns[10]).slr.fit(x, axis=1, diff=True)
    assert_values(table, {"slope": np.polyfit(x_diff, y_diff.T, 1)[0]})


def test_unsorted_year_labels_are_ambiguous_beside_another_x():
    wide, x = simulate_wide(), pd.Series(np.sin(np.arange(24)), YEARS)
    shuffled = wide.sample(frac=1, axis=1, random_state=0)
    with pytest.raises(ValueError, match="Pass on='columns'"):
        shuffled.slr.fit(x, axis=1, diff=True)
    table = shuffled.slr.fit(x, axis=1, diff=True, on="columns")
    assert_frames_close(table, wide.slr.fit(x, axis=1, diff=True))


@pytest.mark.parametrize("options", [{"x": "y"}, {"x": 2001}, {"weights": "y"}, {"on": "date"}])
def test_a_label_must_name_a_level_of_the_columns(options):
    with pytest.raises(KeyError, match="must name a level of the columns"):
        simulate_wide().slr.fit(axis=1, **options)
