"""Frequency inference and `ahead`, compared with pandas' date offsets."""

import numpy as np
import pandas as pd
import pytest

from pandas_slr._columns.dtypes import to_column
from pandas_slr._grouping.segments import Segments
from pandas_slr._timeseries.frequency import (
    count_elapsed_periods,
    infer_frequency,
    is_evenly_spaced,
)

FREQUENCIES = [
    *["D", "3D", "W", "B", "2B", "h", "90min", "bh", "3bh", "MS", "ME", "QE", "YS"],
    *["BME", "BMS", "BQE", "SMS", "SME"],
]
OBSERVED = np.array([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 14, 15, 16, 40, 41, 42, 43])


def read_times(values):
    column = to_column("t", pd.Series(values))
    return column.values, column.time_dtype


def make_single_segment(values):
    return Segments(np.array([0, len(values)]))


def iter_time_grids():
    for freq in FREQUENCIES:
        for zone in (None, "Europe/Oslo"):
            times = pd.date_range("2024-03-06", periods=50, freq=freq).tz_localize(zone)
            yield pytest.param(times, id=f"{freq} {zone}")
    for freq in ("D", "W", "M", "Q-MAR", "Y", "h"):
        yield pytest.param(
            pd.period_range("1965-03-06", periods=50, freq=freq), id=f"Period {freq}"
        )
    yield pytest.param(pd.bdate_range("1931-01-01", periods=50, unit="s"), id="before 1970")
    yield pytest.param(pd.date_range("2024", periods=50, freq="ns"), id="nanoseconds")
    yield pytest.param(pd.timedelta_range("1h", periods=50, freq="7s"), id="durations")
    yield pytest.param(pd.Index(np.arange(-120, 130, 5).astype("i1")), id="int8")
    yield pytest.param(pd.Index(2**62 + np.arange(50)), id="wide integers")
    yield pytest.param(pd.Index(np.arange(50) * 0.1), id="floats")


@pytest.mark.parametrize("grid", list(iter_time_grids()))
def test_steps_follow_the_calendar(grid):
    values, time_dtype = read_times(grid[OBSERVED])
    assert (
        count_elapsed_periods(values, make_single_segment(OBSERVED), time_dtype).tolist()
        == np.diff(OBSERVED, prepend=0).tolist()
    )
    frequency = infer_frequency(values, make_single_segment(OBSERVED), time_dtype)
    assert frequency.to_position(np.zeros(50, int), *read_times(grid)) == pytest.approx(
        np.arange(50)
    )
    assert frequency.last == pytest.approx([43])
    frame = pd.DataFrame({"t": grid[OBSERVED], "y": np.sin(OBSERVED)}).sample(
        frac=1, random_state=0
    )
    ahead = frame.slr.predict("t", "y", ahead=6)["t"]
    pd.testing.assert_series_equal(ahead, pd.Series(grid[44:], name="t"), check_dtype=False)


def test_calendar_is_inferred_per_segment():
    ranges = [pd.date_range("2023-11-02", periods=50, freq=freq) for freq in FREQUENCIES]
    series = [
        ranges[0][:0],
        ranges[0][:1],
        ranges[0][[3, 3]],
        *(times[OBSERVED] for times in ranges),
    ]
    values, time_dtype = read_times(series[0].append(series[1:]))
    segments = Segments(np.cumsum([0, *map(len, series)]))
    expected = [0, 0, 1, *np.tile(np.diff(OBSERVED, prepend=0), len(ranges))]
    assert count_elapsed_periods(values, segments, time_dtype).tolist() == expected
    frequency = infer_frequency(values, segments, time_dtype)
    assert frequency.last == pytest.approx([np.nan] * 3 + [43] * len(ranges), nan_ok=True)
    frame = pd.concat(
        pd.DataFrame({"g": i, "t": times[OBSERVED], "y": np.sin(OBSERVED)})
        for i, times in enumerate(ranges)
    )
    ahead = frame.slr.predict("t", "y", ahead=6, by="g")["t"]
    assert ahead.tolist() == [time for times in ranges for time in times[44:]]


def test_positions_between_steps_and_in_another_unit():
    values, time_dtype = read_times(pd.bdate_range("2024-01-01", periods=10, unit="s"))
    frequency = infer_frequency(values, make_single_segment(values), time_dtype)
    new = pd.DatetimeIndex(["2024-01-11 12:00", "2024-01-13", "2023-12-29", None]).as_unit("ns")
    result = frequency.to_position(np.zeros(4, int), *read_times(new))
    assert result == pytest.approx([8.5, 9 + 1 / 3, -1, np.nan], nan_ok=True)


@pytest.mark.parametrize("freq", ["D", "6D", "3D"])
def test_even_days_without_weekend_rows_are_not_business_days(freq):
    start = {"D": "2024-01-02", "6D": "2024-01-04", "3D": "2024-01-02"}[freq]
    times = pd.date_range(start, periods=6, freq=freq)
    frame = pd.DataFrame({"t": times[:4], "y": [1, 3, 2, 5]})
    assert frame.slr.predict("t", "y", ahead=2)["t"].tolist() == times[4:].tolist()


def test_rounded_decimal_years_do_not_drift():
    months = np.r_[0:30, 630:660]
    years = np.round(1950 + months / 12, 3)
    assert count_elapsed_periods(years, make_single_segment(years), None)[30] == pytest.approx(
        601, abs=1
    )
    frame = pd.DataFrame({"t": years, "y": np.sin(months)})
    ahead = frame.slr.predict("t", "y", ahead=2)["t"]
    assert ahead.tolist() == pytest.approx([2005, 2005 + 1 / 12], abs=1e-3)


def test_empty_segments_have_no_frequency():
    for values, time_dtype in (read_times(np.empty(0)), read_times(pd.DatetimeIndex([]))):
        assert np.isnan(infer_frequency(values, Segments(np.array([0, 0])), time_dtype).last).all()
        assert len(count_elapsed_periods(values, Segments(np.array([0, 0])), time_dtype)) == 0
    assert is_evenly_spaced(np.empty(0), Segments(np.array([0, 0]))).tolist() == [False]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.arange(8), True),
        (np.arange(7), False),
        (np.r_[0:8, 30:34], True),
        (np.r_[0:5, 4:9], True),  # one duplicate
        (np.repeat(np.arange(9), 2), False),
        (np.sort(np.r_[0:70:7, 15]), True),  # one extra row
        (np.array([10, 20, 31, 40, 50, 60, 71, 80]), True),
        (np.array([10, 20, 33, 40, 50, 63, 70, 80]), False),
        (np.cumsum([0, 1, 2, 1, 3, 2, 1, 4, 2]), False),  # under half are one step
        (np.arange(12) ** 2, False),
    ],
)
def test_even_spacing_is_independent_of_dtype_and_of_other_segments(values, expected):
    for dtype in (int, float):
        assert is_evenly_spaced(values.astype(dtype), make_single_segment(values)).tolist() == [
            expected
        ]
    segments = Segments.from_sizes(np.array([9, 0, len(values), 2]))
    result = is_evenly_spaced(np.r_[0:9, values, 0, 1], segments)
    assert result.tolist() == [True, False, expected, False]


@pytest.mark.parametrize(
    ("doses", "expected"),
    [
        ([1, 2, 4, 8, 16, 32], [64, 128]),
        ([1, 1, 2, 2, 8, 8, 16], [32, 64]),
        ([0.001, 0.01, 0.1, 1], [10, 100]),
        ([4, 6, 9], [13.5, 20.25]),
        (np.float32([0.1, 0.3, 0.9, 2.7]), [8.1, 24.3]),
        ([1, 2, 3, 4], [5, 6]),
        ([2001, 2002, 2004, 2005], [2006, 2007]),
        ([100_001, 100_002, 100_004, 100_005], [100_006, 100_007]),
        ([10, 10, 20], [30, 40]),
    ],
)
def test_ahead_with_logx_continues_a_geometric_series(doses, expected):
    frame = pd.DataFrame({"dose": doses, "y": np.sin(np.arange(len(doses)))})
    result = frame.slr.predict("dose", "y", ahead=2, logx=True)["dose"]
    assert result.tolist() == pytest.approx(expected)


def test_forecast_row_limit_counts_within_levels():
    frame = pd.DataFrame({"k": np.arange(60_000) // 3, "x": np.arange(60_000) % 3, "y": 1.0})
    with pytest.raises(ValueError, match="120,000,000 rows; the limit"):
        frame.slr.predict("x", "y", ahead=6000, within="k")


@pytest.mark.parametrize(
    "freq", ["B", "bh", pd.offsets.CustomBusinessDay(holidays=["2024-01-09"])], ids=str
)
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_an_index_keeps_its_business_frequency(five_row_frame, freq, zone):
    times = pd.date_range("2024-01-01 09:00", periods=12, freq=freq, tz=zone, name="t")
    assert five_row_frame.set_index(times[:5]).slr.predict("t", "y", ahead=7)["t"].tolist() == list(
        times[5:]
    )


def test_balanced_panel_repeats_the_result_of_its_first_series():
    values, time_dtype = read_times(np.tile(pd.bdate_range("2024", periods=50)[OBSERVED], 3))
    segments = Segments(np.arange(4) * len(OBSERVED))
    assert (
        count_elapsed_periods(values, segments, time_dtype).tolist()
        == np.diff(OBSERVED, prepend=0).tolist() * 3
    )
    assert infer_frequency(values, segments, time_dtype).last.tolist() == [43] * 3
    assert is_evenly_spaced(np.tile(OBSERVED, 3), segments).tolist() == [True] * 3
