"""Conversion of x to axis units, and the ticks of date, duration and logarithmic axes."""

from __future__ import annotations

from typing import Any

import matplotlib as mpl
import matplotlib.dates as mdates
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.category import StrCategoryLocator
from matplotlib.transforms import Bbox

from .._columns.column import NANOSECONDS
from .._columns.scale import Scale
from .._columns.times import DAY, convert_months_to_seconds, to_times
from .._formatting.text import format_power_of_ten, format_time_units, format_value
from .._options.option import Options
from .._typing import FloatArray

# The range of `datetime`, and therefore of matplotlib's dates, in days since 1970.
_MIN_DAY, _MAX_DAY = -719_162, 2_932_896
_DIGIT_WIDTH = 0.64  # relative to the font size, in DejaVu Sans


class XAxis:
    """Converter of x from the fit's scale to the units of a new or an existing axis."""

    def __init__(self, scale: Scale, name: Any, x: FloatArray, options: Options) -> None:
        """Infer the axis units from `options.ax`, and validate the values `x` against them."""
        first = np.ravel(np.asarray(options.ax, dtype=object))[:1]
        axes = [ax for ax in first if isinstance(ax, Axes)]
        self._shared: list[Any] = [
            other for ax in axes for other in ax.get_shared_x_axes().get_siblings(ax)
        ]
        self._scale, self.name = scale, str(name)
        self._is_integer = scale.time_dtype is None and bool((x[:1_000] % 1 == 0).all())
        # pandas plots a regular time series against period ordinals or timedelta integers.
        formatter = axes[0].xaxis.get_major_formatter() if axes else None
        kind = type(formatter).__name__
        self._is_pandas_series = bool(scale.time_dtype) and kind.startswith("TimeSeries_")
        self._period_knots: tuple[FloatArray, FloatArray] | None = None
        if scale.time_dtype and scale.time_dtype.is_duration:
            if self._is_pandas_series:
                unit = getattr(formatter, "unit", scale.time_dtype.unit)
                self._seconds_in_unit = NANOSECONDS[unit] / 1e9
            else:
                # Keep the duration unit of the first plot on this axis.
                previous_scales = (ax.slr_scale for ax in self._shared if hasattr(ax, "slr_scale"))
                self._duration_scale = next(previous_scales, scale)
                self._seconds_in_unit = (
                    self._duration_scale.seconds_per_unit * self._duration_scale.unit
                )
                self.name += f" ({format_time_units(self._duration_scale)})"
        elif scale.time_dtype and len(x):
            self.validate_date_range(x)
            self._period_knots = self._compute_period_knots(x) if self._is_pandas_series else None
        if len(x) and any(ax.has_data() for ax in self._shared):
            self._validate_categorical_axis(axes[0], x, is_row_position=options.x is None)

    def to_axis_units(self, x: FloatArray) -> FloatArray:
        """Convert `x` from the fit's scale to axis coordinates."""
        scale = self._scale
        if scale.time_dtype is None:
            return scale.inverse_transform(x)
        if scale.time_dtype.is_duration:
            return x * (scale.seconds_per_unit / self._seconds_in_unit)
        if self._period_knots:
            return np.interp(x, *self._period_knots)
        return self._to_days(x) + mdates.date2num(np.datetime64("1970-01-01"))

    def configure(self, ax: Axes, is_small: bool) -> None:
        """Set the scale, locator and formatter of the x axis; use fewer ticks if `is_small`."""
        time_dtype = self._scale.time_dtype
        if self._scale.log_base:
            set_log_scale(ax.xaxis)
        elif self._is_pandas_series:
            # pandas fixes the limits at its data range. Other limits were set by the user.
            data_limits = [other.dataLim for other in self._shared if other.has_data()]
            if data_limits and np.array_equal(ax.get_xlim(), Bbox.union(data_limits).intervalx):
                ax.set_autoscalex_on(True)
        elif time_dtype and time_dtype.is_duration:
            ax.slr_scale = self._duration_scale  # type: ignore[attr-defined]
        elif time_dtype:
            has_default_formatter = ax.xaxis.isDefault_majfmt
            if not ax.xaxis.have_units():  # keep pandas' converter, which also parses strings
                ax.xaxis_date(time_dtype.tz)
            if has_default_formatter:
                locator = mdates.AutoDateLocator(time_dtype.tz, 2, 5 if is_small else 9)
                ax.xaxis.set_major_locator(locator)
                ax.xaxis.set_major_formatter(mdates.ConciseDateFormatter(locator, time_dtype.tz))
        elif type(number_locator := ax.xaxis.get_major_locator()) is ticker.AutoLocator:
            number_locator.set_params(nbins=4 if is_small else "auto", integer=self._is_integer)

    def set_value_ticks(self, ax: Axes, values: FloatArray, is_boolean: bool) -> None:
        """Set the x ticks of `ax` to `values`, labeled "False" and "True" if `is_boolean`."""
        scale = self._scale
        if is_boolean:
            labels = ["False", "True"]
        elif scale.time_dtype and not scale.time_dtype.is_duration:
            labels = [
                format_value(time)
                for time in scale.to_output_array(scale.inverse_transform(values))
            ]
        else:
            labels = [ticker.Formatter.fix_minus(f"{x:.12g}") for x in self.to_axis_units(values)]
        ax.set_xticks(self.to_axis_units(values), labels)
        ax.set_xmargin(0.3)

    def _validate_categorical_axis(self, ax: Axes, x: FloatArray, is_row_position: bool) -> None:
        """Raise if `ax` has categories at consecutive integers and `x` is not those positions."""
        locator = ax.xaxis.get_major_locator()
        has_string_units = isinstance(locator, StrCategoryLocator)
        left, right = sorted(ax.get_xlim())
        # pandas' bars and string indexes start at 0, and box plots at 1.
        has_fixed_ticks = (
            isinstance(locator, ticker.FixedLocator) and -0.1 * right - 1 <= left <= 0.5
        )
        if not (has_string_units or has_fixed_ticks):
            return
        ticks = list(ax.get_xticks())
        labels = ax.xaxis.get_major_formatter().format_ticks(ticks)
        tick_values = {
            tick: _parse_tick_label(text)
            for tick, text in zip(ticks, labels, strict=True)
            if text != ""
        }
        relabeled = [value for tick, value in tick_values.items() if value != tick]
        if self._scale.time_dtype:
            is_valid = not (relabeled or has_string_units)
        elif relabeled:
            values = self.to_axis_units(x)
            is_in_range = min(left, *ticks) <= values.min() and values.max() <= max(right, *ticks)
            # Doses 0.5, 1 and 2 are within the range of positions 0, 1 and 2, but are the labels.
            is_labels = (
                np.isin(values, list(tick_values.values())).all()
                and np.isin(values, relabeled).any()
            )
            is_valid = is_in_range and (is_row_position or not is_labels)
        else:
            is_valid = True
        if not is_valid:
            raise ValueError(
                f"`ax` has a categorical x axis, as in a bar plot or a plot of strings, so the "
                f"values of {self.name!r} do not match its positions. Pass x=None to fit against "
                "row positions, draw the first plot against numbers or datetimes, or omit `ax`."
            )

    def _to_days(self, x: FloatArray) -> FloatArray:
        scale = self._scale
        return (
            convert_months_to_seconds(x) / DAY
            if scale.counts_months
            else x * (scale.seconds_per_unit / DAY)
        )

    def validate_date_range(self, x: FloatArray) -> None:
        """Raise if `x` plus the axis margins exceeds matplotlib's dates, as 9999-12-31 does."""
        if not (self._scale.time_dtype and not self._scale.time_dtype.is_duration and x.size):
            return
        first, last = self._to_days(np.array([x.min(), x.max()]))
        margin = 0.3 * (last - first) + 1
        if last + margin > _MAX_DAY or first - margin < _MIN_DAY:
            day = np.datetime64(int(max(first, last, key=abs)), "D")
            raise ValueError(
                f"x={self.name!r} contains the date {format_value(day)}, which is too close to "
                "matplotlib's limits of years 1 and 9999. Replace sentinel dates with NaT."
            )

    def _compute_period_knots(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return interpolation knots that map `x` to the period ordinals of a pandas axis."""
        pandas_axes = next(ax for ax in self._shared if ax.has_data() and ax.xaxis.have_units())
        values = np.unique(x)
        times = to_times(self._scale.output_time_dtype, self._scale.inverse_transform(values))
        times = times.tz_localize(None)  # pandas assigns periods by local time
        if pandas_axes.xaxis.freq == "B" and (is_weekday := times.day_of_week < 5).any():
            values, times = values[is_weekday], times[is_weekday]  # weekends have no ordinal
        ordinals, starts = np.unique(pandas_axes.convert_xunits(times), return_index=True)
        values, padding = values[starts], np.array([-1e6, 1e6])
        step = np.ptp(values) / np.ptp(ordinals) if len(ordinals) > 1 else np.ptp(x) + 1
        outer_values, outer_ordinals = values[[0, -1]] + step * padding, ordinals[[0, -1]] + padding
        return np.insert(outer_values, 1, values), np.insert(outer_ordinals, 1, ordinals)


def _parse_tick_label(label: object) -> float:
    """Return the numeric value of a tick `label`, or NaN if it is not a number."""
    try:
        return float(str(label).replace("−", "-"))
    except ValueError:
        return np.nan


def limit_x_tick_count(ax: Axes) -> None:
    """Reduce the number of automatic x ticks of `ax` if their labels would overlap.

    matplotlib's `AutoLocator` assumes that a label is at most 3 times as wide as its font size.
    """
    locator = ax.xaxis.get_major_locator()
    if not isinstance(locator, ticker.AutoLocator) or len(ticks := list(locator())) < 2:
        return
    char_count = max(map(len, ax.xaxis.get_major_formatter().format_ticks(ticks)))
    font_size = float(ax.xaxis.get_major_ticks(1)[0].label1.get_fontsize())
    label_pixels = (_DIGIT_WIDTH * char_count + 0.4) * font_size * ax.figure.dpi / 72
    max_intervals = ax.bbox.width / label_pixels
    if np.ptp(ax.get_xlim()) / abs(ticks[1] - ticks[0]) > max_intervals:
        locator.set_params(nbins=max(int(max_intervals), 1))


def set_log_scale(axis: Axis) -> None:
    """Set a log scale with round decimal ticks on `axis`, if it is linear."""
    if axis.get_scale() == "linear":
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
        axis.set_major_locator(_LogLocator())
        axis.set_major_formatter(_LogFormatter())
        axis.set_minor_locator(ticker.NullLocator())  # minor ticks double the rendering time


class _LogFormatter(ticker.Formatter):
    """Tick formatter: decimal notation for limits within (1e-4, 1e6), otherwise scientific."""

    def __call__(self, x: float, pos: Any = None) -> str:
        low, high = sorted(self.axis.get_view_interval())  # type: ignore[union-attr]
        if low > 1e-4 and high < 1e6:
            return f"{x:.7g}"
        if not mpl.rcParams["axes.unicode_minus"]:  # the font may have no superscript minus
            return f"{x:.3g}"
        mantissa, exponent = f"{x:.6e}".split("e")
        return f"{float(mantissa):g}×".removeprefix("1×") + format_power_of_ten(int(exponent))


class _LogLocator(ticker.LogLocator):
    """Tick locator: powers of ten, with intermediate ticks if the axis spans few decades."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        decades = abs(np.log10(vmax / vmin)) if min(vmin, vmax) > 0 else np.inf
        if decades > 2.6:
            return super().tick_values(vmin, vmax)
        locator = (
            ticker.LogLocator(subs=(1, 2, 5), numticks=9)
            if decades > 0.9
            else ticker.MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=3)
        )
        ticks = np.asarray(locator.tick_values(vmin, vmax))
        return ticks[ticks > 0]
