"""augment, predict and calibrate keep the user's rows and columns."""

import numpy as np
import pandas as pd
import pytest
from support import assert_frames_close, assert_values, simulate_groups

import pandas_slr as slr

NAN = np.nan
AUGMENT_COLUMNS = "fitted resid std_resid student_resid leverage cooks_d influential"
PREDICT_COLUMNS = "fitted fitted_se conf_low conf_high pred_low pred_high extrapolated"


def test_duplicate_index_and_missing_value(five_row_frame):
    five_row_frame = five_row_frame.set_axis([9, 9, 3, 1, 1]).assign(x=[1, 2, NAN, 4, 5])
    rows = five_row_frame.slr.augment("x", "y")
    assert " ".join(rows) == f"x y {AUGMENT_COLUMNS}"
    assert_frames_close(rows[["x", "y"]], five_row_frame)
    assert_values(rows, {"fitted": [0.85, 2.05, NAN, 4.45, 5.65]})
    assert rows["influential"].dtype == bool


def test_leverage_with_weights(five_row_frame):
    rows = five_row_frame.slr.augment("x", "y", weights=np.array([1, 2, 1, 4, 1]))
    assert_values(rows, {"leverage": [0.4754, 0.4426, 0.1148, 0.6230, 0.3443]}, 0, 5e-5)


def test_excluded_rows_get_fitted_values(five_row_frame):
    extra = pd.DataFrame({"x": [6, 7], "y": [NAN, 10], "w": [1, 0]})
    rows = (
        pd.concat([five_row_frame.assign(w=1), extra]).slr.augment("x", "y", weights="w").iloc[5:]
    )
    expected = {"fitted": [7, 8.2], "resid": [NAN, 1.8], "leverage": [NAN, NAN]}
    assert_values(rows, expected | {"cooks_d": [NAN, NAN], "influential": [False, False]})


def test_leverage_one_is_influential():
    rows = pd.DataFrame({"x": [0.1] * 4 + [19], "y": [6, 5, 7, 8, 12]}).slr.augment("x", "y")
    assert_values(rows.iloc[-1], {"leverage": 1, "cooks_d": NAN, "std_resid": NAN})
    assert rows["influential"].tolist() == [False] * 4 + [True]


def test_failed_or_dropped_group_gives_nan_rows(five_row_frame):
    frame = pd.concat(
        [five_row_frame.assign(g="a"), pd.DataFrame({"x": 1, "y": [1, 2], "g": ["b", None]})]
    )
    with pytest.warns(slr.FitWarning):
        rows = frame.groupby("g").slr.augment("x", "y")
    assert_values(rows, {"fitted": [1, 2.2, 3.4, 4.6, 5.8, NAN, NAN]})


def test_added_columns_do_not_overwrite_input_columns(five_row_frame):
    frame = five_row_frame.assign(fitted=0, fitted_slr=1).rename_axis("resid")
    rows = frame.slr.augment("x", "y")
    assert list(rows.columns[4:6]) == ["fitted_slr_slr", "resid_slr"]
    assert_frames_close(rows[frame.columns], frame)
    assert five_row_frame.slr.augment("x", "y", prefix="a_").columns[2] == "a_fitted"
    assert five_row_frame.slr.predict("x", "y", frame).columns[4] == "fitted_slr_slr"


@pytest.mark.slow
def test_large_augment_matches_numpy():
    frame = simulate_groups(900_000, 5)
    rows = frame.slr.augment("x", "y", by="g")
    for _, group_rows in rows.groupby("g"):
        line = np.polynomial.Polynomial.fit(group_rows["x"], group_rows["y"], 1)
        np.testing.assert_allclose(
            group_rows["resid"], group_rows["y"] - line(group_rows["x"]), atol=1e-11
        )
        np.testing.assert_allclose(group_rows["leverage"].sum(), 2)


def test_list_at_is_broadcast_to_every_group():
    table = simulate_groups(30).slr.predict("x", "y", [5, 11], by="g")
    assert " ".join(table) == f"g x {PREDICT_COLUMNS}"
    assert table[["g", "x"]].to_numpy().tolist() == [[g, x] for g in range(3) for x in (5, 11)]
    assert isinstance(table.index, pd.RangeIndex)


def test_extrapolated_uses_each_groups_x_range():
    frame = pd.DataFrame(
        {"g": list("aaaabbb"), "x": [0.1, 0.2, 0.7, 9, 5, 6, 7], "y": [1, 3, 2, NAN, 1, 3, 2]}
    )
    table = frame.slr.predict("x", "y", [0.1, 0.7, 0.7001, 6, NAN], by="g")
    assert table["extrapolated"].astype(int).tolist() == [0, 0, 1, 1, 0, 1, 1, 1, 0, 0]


@pytest.mark.parametrize("dtype", ["float64", "Int64", "category", object])
def test_each_new_row_uses_its_own_line_and_an_unseen_group_warns_once(dtype):
    frame = simulate_groups(30)
    at = pd.DataFrame({"g": [2, 7, 0, 8], "x": 4.0, "note": list("abcd")}, index=[5, 5, 1, 0])
    at = at.astype({"g": dtype})
    with pytest.warns(slr.FitWarning, match="2 of 4") as caught:
        table = frame.slr.predict("x", "y", at, by="g")
    assert len(caught) == 1
    assert_frames_close(table[at.columns], at)
    lines = [
        np.polyfit(group_rows["x"], group_rows["y"], 1) @ [4, 1]
        for _, group_rows in frame.groupby("g")
    ]
    assert_values(table, {"fitted": [lines[2], NAN, lines[0], NAN]})


def test_missing_key_matches_missing_group(five_row_frame):
    frame = pd.concat([five_row_frame.assign(g=None), five_row_frame.assign(g="a", y=1.0)])
    at = pd.DataFrame({"g": [NAN, "a"], "x": 3})
    assert_values(frame.slr.predict("x", "y", at, by="g"), {"fitted": [3.4, 1]})


def test_at_must_hold_x_and_the_keys():
    with pytest.raises(KeyError, match="group key 'g'"):
        simulate_groups(30).slr.predict("x", "y", pd.DataFrame({"x": [1]}), by="g")
    with pytest.raises(KeyError, match="Did you mean 'X'"):
        simulate_groups(30).slr.predict("x", "y", pd.DataFrame({"X": [1]}))


def test_callables_apply_to_the_new_rows(five_row_frame):
    table = five_row_frame.slr.predict(
        lambda f: np.log(f["x"]), "y", pd.DataFrame({"x": [2.5]}), weights=lambda f: 1 / f["x"]
    )
    logged = five_row_frame.assign(u=np.log(five_row_frame["x"]), w=1 / five_row_frame["x"])
    at = pd.DataFrame({"u": [np.log(2.5)], "w": 0.4})
    assert_values(table, logged.slr.predict("u", "y", at, weights="w")[PREDICT_COLUMNS.split()])


def test_a_weighted_prediction_interval_needs_the_new_weights():
    with pytest.warns(slr.FitWarning, match="`at` does not contain"):
        row = simulate_groups(30).slr.predict("x", "y", 3, weights="w").iloc[0]
    assert row[["pred_low", "pred_high"]].isna().all()
    assert row[["fitted", "conf_low"]].notna().all()


def test_replicates_narrow_a_calibration(five_row_frame):
    se = np.sqrt(6.8 / 3) / 1.2 * np.sqrt(1 / 4 + 1 / 5 + 9 / 10)
    table = five_row_frame.slr.calibrate("x", "y", [7.0], 4)
    assert " ".join(table) == "y x_estimate x_se x_low x_high extrapolated"
    assert_values(table, {"x_estimate": 6, "x_se": se, "extrapolated": True})


def test_a_flat_line_cannot_be_inverted(five_row_frame):
    assert_values(
        five_row_frame.assign(y=2).slr.calibrate("x", "y", 3), {"x_estimate": NAN, "x_se": NAN}
    )


@pytest.mark.parametrize("at", [[2.0, 4.0], pd.DataFrame({"x": [2.0, 4.0]})])
@pytest.mark.parametrize("derive", [lambda f: 1 / f["x"], lambda f: lambda g: g.x / g.x.sum()])
def test_derived_weights_are_not_mistaken_for_the_column_of_their_name(five_row_frame, at, derive):
    with pytest.warns(slr.FitWarning, match="`at` does not contain"):
        assert (
            five_row_frame.slr.predict("x", "y", at, weights=derive(five_row_frame))["pred_low"]
            .isna()
            .all()
        )


@pytest.mark.parametrize(
    "arguments",
    [
        lambda f: {"x": np.log(f["x"])},
        lambda f: {"x": f["w"].to_numpy()},
        lambda f: {"x": lambda rows: rows["x"] - rows["x"].mean()},
        lambda f: {"x": "x", "by": f["x"] > 5},
    ],
)
def test_variable_unavailable_in_new_data_raises(arguments):
    frame = simulate_groups(30)
    with pytest.raises(ValueError, match="derived from the fitted rows"):
        frame.slr.predict(y="y", at=frame.iloc[:3], **arguments(frame))


def test_training_frame_is_always_valid_as_at():
    frame = simulate_groups(30)
    model = {"x": np.log(frame["x"]), "y": "y", "by": frame["x"] > 5, "weights": 1 / frame["w"]}
    table = frame.slr.predict(at=frame, **model)
    assert_values(table, frame.slr.augment(**model)[["fitted"]])
    assert table["pred_low"].notna().all()


def test_named_series_is_resolved_by_name():
    frame = simulate_groups(30)
    at = frame.iloc[:3].assign(double=2 * frame["x"])
    expected = frame.slr.predict("x", "y", at, by="g", weights="w")
    for x in (frame["x"], (2 * frame["x"]).rename("double")):
        assert_frames_close(
            frame.slr.predict(x, "y", at, by=frame["g"], weights=frame["w"]), expected
        )


@pytest.mark.parametrize("level", [0, "g"])
def test_a_key_from_the_index_may_be_a_column_of_at(level):
    frame, at = simulate_groups(30), pd.DataFrame({"g": [2, 0, 1], "x": 3})
    table = frame.set_index("g").groupby(level=level).slr.predict("x", "y", at)
    assert_frames_close(table, frame.slr.predict("x", "y", at, by="g"))
