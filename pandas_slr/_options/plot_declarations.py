"""The declarations of the plot options. See `declarations.py` for the format."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, get_args

from .declarations import (
    AheadOptions,
    AtOptions,
    CenterOptions,
    ClosedOptions,
    ControlOptions,
    IntervalOptions,
    KnownErrorOptions,
    LineOptions,
    NullOptions,
    Option,
    SeasonOptions,
    Variable,
    WindowOptions,
)
from .validation import (
    is_integer,
    make_choice_validator,
    make_integer_validator,
    make_validator,
    validate_bool,
    validate_number,
)

Band = Literal["confidence", "prediction", "both"]
ResidualPlotKind = Literal["fitted", "x", "qq", "scale", "leverage", "order", "hist"]
RollingStatistic = Literal["slope", "intercept", "r"]
Statistic = Literal[RollingStatistic, "shrunk_slope"]

_MAX_DIGITS = 17  # enough to identify any float64


class StyleOptions:
    ax: Annotated[
        Any,
        Option(
            "Axes to draw on, or one Axes per panel. None creates a figure. An existing time axis "
            "keeps its units. A categorical x axis, as in a bar plot, takes only positions as x, "
            "such as ``x=None``.",
            type_description="matplotlib.axes.Axes or array of Axes",
        ),
    ] = None
    figsize: Annotated[
        tuple[float, float] | None, Option("Width and height of a new figure, in inches.")
    ] = None
    title: Annotated[str | None, Option("Title, displayed verbatim.")] = None
    caption: Annotated[
        bool,
        Option(
            "Whether to add the note that names the intervals, the estimator and its errors.",
            validate_bool,
        ),
    ] = True
    color: Annotated[
        Any,
        Option(
            "A single color, or a list or dict with one color per group. With a single color, "
            "up to 4 groups differ in dashes and markers; more share one style and have no legend.",
            type_description="color, list or dict",
        ),
    ] = None
    line_kws: Annotated[
        Mapping[str, Any] | None, Option("Keyword arguments of `Axes.plot`, for the lines.")
    ] = None


class ScatterOptions(StyleOptions):
    scatter_kws: Annotated[
        Mapping[str, Any] | None, Option("Keyword arguments of `Axes.scatter`, for the points.")
    ] = None


class AxisOptions:
    xlabel: Annotated[str | None, Option("Label of the x axis, displayed verbatim.")] = None
    ylabel: Annotated[str | None, Option("Label of the y axis, displayed verbatim.")] = None


class FacetOptions(AxisOptions):
    facet: Annotated[
        Any,
        Option(
            "True draws one panel per group. A key, or a pair of keys for rows and columns, "
            "defines the panels, and `by` then defines the colors within each panel.",
            type_description="bool, label or list",
        ),
    ] = False
    sharex: Annotated[
        bool | None,
        Option(
            "Whether the panels share the x axis. None shares it among panels with the same x.",
            validate_bool,
        ),
    ] = None
    sharey: Annotated[
        bool | None,
        Option(
            "Whether the panels share the y axis. None is True, unless `plot` draws one panel "
            "per response.",
            validate_bool,
        ),
    ] = None


class PointLabelOptions(ScatterOptions):
    point_labels: Annotated[
        Variable,
        Option(
            "Labels of the points, specified like `x`. In a small data set all points are "
            "labeled, and otherwise only the most extreme. The limit is 25 points, or 12 in a "
            "facet; beyond it, 6 are labeled."
        ),
    ] = None


class FittedLineOptions:
    band: Annotated[
        Band | None,
        Option(
            "Interval to draw around the line. None draws no band. A prediction band follows "
            "weights that are monotonic in x, and is otherwise drawn for the median weight.",
            make_choice_validator((*get_args(Band), None)),
        ),
    ] = "confidence"
    label: Annotated[
        bool | Sequence[str],
        Option(
            'Whether to annotate the equation and r², or a list of "equation" and columns of '
            "`fit`. A trend over time is stated from a round date within the data, unless "
            "`origin` is given."
        ),
    ] = True
    digits: Annotated[
        int | None,
        Option(
            "Number of significant digits in `label`. None uses 2 to 4, or more where the "
            "equation needs them to reproduce the line.",
            make_validator(
                lambda value: is_integer(value) and 1 <= value <= _MAX_DIGITS,
                f"an integer from 1 to {_MAX_DIGITS}",
                int,
            ),
        ),
    ] = None
    points: Annotated[
        bool, Option("Whether to draw the points. False draws only lines and bands.", validate_bool)
    ] = True
    residuals: Annotated[
        bool,
        Option("Whether to draw a vertical segment from each point to its line.", validate_bool),
    ] = False
    bins: Annotated[
        int | None,
        Option(
            "Number of equal-count bins of x. Draws the mean of y and its confidence interval in "
            "each bin instead of the points. The line is still fitted to all rows.",
            make_integer_validator(2),
        ),
    ] = None


class PlotOptions(
    IntervalOptions, AheadOptions, FacetOptions, PointLabelOptions, AtOptions, FittedLineOptions
):
    null_slope: Annotated[
        float | None,
        Option(
            "Slope of a reference line. 1 draws the identity line. Another slope passes through "
            "the origin, or through the centroid in a log-log or added-variable plot.",
            validate_number,
        ),
    ] = None


class PlotResidualsOptions(LineOptions, FacetOptions, PointLabelOptions):
    kind: Annotated[
        ResidualPlotKind,
        Option("Type of residual plot.", make_choice_validator(get_args(ResidualPlotKind))),
    ] = "fitted"


class PlotDiagnosticsOptions(
    KnownErrorOptions, SeasonOptions, ControlOptions, PointLabelOptions
): ...


class RankingOptions:
    stat: Annotated[
        Statistic,
        Option(
            'Column of `fit` to draw, with its interval. "r" puts several x on a common scale, '
            'and "shrunk_slope" is that of ``fit(shrink=True)``.',
            make_choice_validator(get_args(Statistic)),
        ),
    ] = "slope"
    top: Annotated[
        int | None,
        Option(
            "Number of fits to draw, selected by largest absolute `stat`. Slopes on several x "
            "have different units, so they are selected by absolute r. None draws all.",
            make_integer_validator(1),
        ),
    ] = None
    sort: Annotated[
        bool | None,
        Option(
            "True sorts by `stat` and False by key. None sorts by `stat`, unless the key is "
            "time-like, an ordered categorical or the quantile.",
            validate_bool,
        ),
    ] = None


class PlotSlopesOptions(
    IntervalOptions, NullOptions, ScatterOptions, AxisOptions, RankingOptions
): ...


class PlotRollingOptions(WindowOptions, ClosedOptions, CenterOptions, FacetOptions, StyleOptions):
    stat: Annotated[
        RollingStatistic,
        Option("Column of `rolling` to draw.", make_choice_validator(get_args(RollingStatistic))),
    ] = "slope"
    band: Annotated[
        Literal["confidence"] | None,
        Option(
            "Interval to draw around `stat`. None draws no band.",
            make_choice_validator(("confidence", None)),
        ),
    ] = "confidence"
