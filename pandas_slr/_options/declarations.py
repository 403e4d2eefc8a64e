"""The declarations of the options, from which signatures, docstrings and validation are generated.

An option is a class attribute of the form `name: Annotated[type, Option(...)] = default`. Each
class is a family of options, and a public function combines families by inheritance.
"""

import datetime as dt
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy

from .validation import (
    Validator,
    is_integer,
    is_number,
    make_choice_validator,
    make_fraction_validator,
    make_integer_validator,
    make_validation_error,
    make_validator,
    skip_validation,
    validate_bool,
    validate_log_base,
    validate_number,
)

if TYPE_CHECKING:
    Frame: TypeAlias = pd.DataFrame | DataFrameGroupBy[Any, Any]
    SeriesData: TypeAlias = pd.Series[Any] | SeriesGroupBy[Any, Any]
else:  # these classes are not subscriptable at run time
    Frame = pd.DataFrame | DataFrameGroupBy
    SeriesData = pd.Series | SeriesGroupBy
Variable: TypeAlias = Hashable | np.ndarray | pd.Series | pd.Index | Callable[[pd.DataFrame], Any]
Variables: TypeAlias = Variable | list[Any] | pd.DataFrame
Duration: TypeAlias = dt.timedelta | np.timedelta64

Alternative = Literal["two-sided", "less", "greater"]
Closed = Literal["right", "left", "both", "neither"]
CovarianceType = Literal["classical", "CR1", "CR2", "HAC", "HC0", "HC1", "HC2", "HC3", "AR1", "nid"]
MethodName = Literal[
    "ols", "ar1", "deming", "passing-bablok", "quantile", "sma", "theil-sen", "york"
]
SeasonName = Literal["month", "quarter", "weekday", "hour"]
TimeUnit = Literal["second", "minute", "hour", "day", "week", "month", "quarter", "year", "decade"]

# The default of x and y, since `x=None` has another meaning.
OMITTED: Any = pd.api.extensions.no_default

_X_DESCRIPTION = (
    "Predictor: a column label, an index level name, an array, a Series, or a callable as in "
    "`DataFrame.assign`. Numeric or time-like. None uses each row's position in its group. "
    "If omitted, x is the index, or the one level of a MultiIndex that is not a group key."
)
_Y_DESCRIPTION = "Response, specified like `x`."
_MULTIPLE_COLUMNS_DESCRIPTION = " A list, a DataFrame or an Index of labels selects several."
_KEYS_TYPE = "label, array-like or list"
_MAX_SEASONAL_PERIOD = 10**9
_AXES = {0: 0, "index": 0, 1: 1, "columns": 1}
_FDR_ALIASES = {"BH": "fdr", "fdr_bh": "fdr"}


class Option(NamedTuple):
    """The `Annotated` metadata of an option."""

    description: str
    validator: Validator = skip_validation
    # The type in the docstring, for an option whose annotation is `Any`.
    type_description: str | None = None


class OneOrMany(NamedTuple):
    """The `x` or `y` argument of a function that accepts several columns for it."""

    spec: Any


def _validate_season(parameter_name: str, value: Any) -> str | int:
    if is_integer(value) and 2 <= value <= _MAX_SEASONAL_PERIOD:
        return int(value)
    if isinstance(value, str) and value.lower() in get_args(SeasonName):
        return value.lower()
    names = ", ".join(map(repr, get_args(SeasonName)))
    expected = f"one of {names}, or the number of steps in a cycle, from 2 to 1e9"
    raise make_validation_error(parameter_name, value, expected)


_validate_fraction = make_fraction_validator(0.9)


def _validate_single_quantile(parameter_name: str, value: Any) -> float:
    if pd.api.types.is_list_like(value):
        expected = (
            "one number, and one call for each quantile. Only fit, coefficients, summary, predict, "
            "plot and plot_slopes accept a list"
        )
        raise make_validation_error(parameter_name, value, expected)
    return _validate_fraction(parameter_name, value)


def _validate_quantiles(parameter_name: str, value: Any) -> float | tuple[float, ...]:
    if not pd.api.types.is_list_like(value, allow_sets=False) or isinstance(value, Mapping):
        return _validate_fraction(parameter_name, value)
    quantiles = tuple(_validate_fraction(parameter_name, item) for item in value)
    if not quantiles or len(set(quantiles)) < len(quantiles):
        raise make_validation_error(parameter_name, value, "a non-empty list without duplicates")
    return quantiles


def _allow_multiple_columns(parameter_name: str, spec: Any) -> OneOrMany:
    return OneOrMany(spec)


Data = Annotated[
    Frame,
    Option(
        "Input data, which the `.slr` accessor supplies. A Series or a SeriesGroupBy is itself the "
        "response, so the function then has no parameter `y`.",
        type_description="DataFrame, Series or GroupBy",
    ),
]
X = Annotated[Variable, Option(_X_DESCRIPTION)]
Y = Annotated[Variable, Option(_Y_DESCRIPTION)]
Xs = Annotated[
    Variables, Option(_X_DESCRIPTION + _MULTIPLE_COLUMNS_DESCRIPTION, _allow_multiple_columns)
]
Ys = Annotated[
    Variables,
    Option(
        f"{_Y_DESCRIPTION}{_MULTIPLE_COLUMNS_DESCRIPTION} If omitted, y is every numeric column "
        "that the call does not otherwise use.",
        _allow_multiple_columns,
    ),
]


# Families that some functions accept by position.


class SinglePair:
    data: Data
    x: X = OMITTED
    y: Y


class MultipleResponses:
    data: Data
    x: X = OMITTED
    y: Ys = OMITTED


class MultiplePairs:
    data: Data
    x: Xs = OMITTED
    y: Ys = OMITTED


class AtOptions:
    at: Annotated[
        Any,
        Option(
            "New values. A scalar or a list is evaluated for every group. A DataFrame or a dict "
            "of columns also holds the group keys, and each row uses the line of its own group. "
            "`plot` extends its line to them, dashed.",
            type_description="scalar, array-like, DataFrame or dict",
        ),
    ] = None


class ReplicatesOptions:
    replicates: Annotated[
        float | Variable,
        Option(
            "Number of measurements averaged in each y, or the column of `at` that holds it. "
            "``np.inf`` solves for the x at which the mean response equals y."
        ),
    ] = 1


class EffectSizeOptions:
    slope: Annotated[
        float | Sequence[float] | np.ndarray,
        Option(
            "True slope under the alternative hypothesis, or a list of slopes.",
            make_validator(
                lambda value: (
                    np.size(value) and all(map(is_number, np.ravel(np.array(value, "O"))))
                ),
                "a finite number or a list of finite numbers",
                lambda value: np.array(value, np.float64).ravel(),
            ),
        ),
    ]
    sigma: Annotated[
        float | None,
        Option(
            "True residual standard deviation. None uses each fit's estimate.",
            make_validator(
                lambda value: is_number(value) and value > 0, "a positive number", float
            ),
        ),
    ] = None


class AlphaOptions:
    alpha: Annotated[float, Option("Significance level.", make_fraction_validator(0.05))] = 0.05


class ContrastAdjustOptions:
    adjust: Annotated[
        Literal["holm", "tukey", "fdr", "BH", "fdr_bh", "none"],
        Option(
            'Multiple-testing adjustment of the p-values. The intervals are Tukey\'s with "tukey", '
            'Bonferroni\'s with "holm", and otherwise unadjusted. "BH" and "fdr_bh" are aliases '
            'of "fdr".',
            make_choice_validator(("holm", "tukey", "fdr", "none"), **_FDR_ALIASES),
        ),
    ] = "holm"


class ContrastAtOptions:
    at: Annotated[
        float | str | dt.date | np.datetime64 | Duration | pd.Period | None,
        Option(
            "Value of x at which to compare the fitted values of the groups. None compares their "
            "slopes. With `logy`, the difference is one of logarithms.",
            make_validator(pd.api.types.is_scalar, "one value of x, such as 205 or '2024-01-01'"),
        ),
    ] = None


class WindowSizeOptions:
    window: Annotated[
        int | str | Duration | pd.offsets.BaseOffset,
        Option('Window size: a number of rows, or a duration such as "90D".'),
    ]


# Keyword-only families.


class ModelOptions:
    by: Annotated[
        Any,
        Option(
            "Group keys, as accepted by `DataFrame.groupby`. Groups are sorted, and rows with a "
            "missing key form the last group. Only groups with rows appear, except that a lone "
            "`pd.Grouper(freq=...)` keeps its empty bins.",
            type_description="label, array-like, callable, Grouper or list",
        ),
    ] = None
    logx: Annotated[
        bool | float,
        Option(
            "Regress on log x: True for the natural logarithm, or a base such as 10. Values of x "
            "are still passed and returned in their original units.",
            validate_log_base,
        ),
    ] = False
    logy: Annotated[
        bool | float,
        Option(
            "Regress log y, for exponential growth or a power law: True, or a base. Predictions "
            "are in the original units of y.",
            validate_log_base,
        ),
    ] = False
    weights: Annotated[
        Variable,
        Option(
            'Inverse-variance weights, specified like `x` or as "1/x", "1/x^2", "1/y" or "1/y^2". '
            "A row with weight w has variance σ²/w, and a weight of 0 excludes the row. A rule "
            "requires positive numbers, and a column of that name takes precedence. For a new "
            "row, it is applied to the fitted y or the estimated x."
        ),
    ] = None
    intercept: Annotated[
        bool,
        Option(
            "If False, constrain the line to y = 0 at `origin`. Not supported with `logy`, "
            "`within` or `season`.",
            validate_bool,
        ),
    ] = True
    per: Annotated[
        TimeUnit | Duration | None,
        Option(
            "Time unit of the slope, for a time-like x. None is one day. `summary` and the plots "
            "instead choose a unit that matches the data. A year is 365.25 days or 12 months. "
            "With a month or longer, monthly, quarterly and yearly Periods are counted, so that "
            "all months are equally long."
        ),
    ] = None
    origin: Annotated[
        float | str | dt.date | np.datetime64 | Duration | pd.Period | None,
        Option(
            "Value of x at which the intercept is evaluated. None is 0, or 1 with `logx`, or "
            "1970-01-01 UTC for dates. A naive date is interpreted in the time zone of x."
        ),
    ] = None
    on: Annotated[
        Variable,
        Option(
            "Sort key, for computations that depend on row order. None uses a time-like x or "
            "index if there is one, and otherwise the frame's order. False always uses the "
            "frame's order."
        ),
    ] = None
    diff: Annotated[
        bool,
        Option(
            "If True, regress the first differences of y on those of x, after any log transform. "
            "Differences are computed in sort order, within each group and each level of the "
            "first key of `within`.",
            validate_bool,
        ),
    ] = False


class KnownErrorOptions(ModelOptions):
    yerr: Annotated[
        float | Variable,
        Option(
            "Known standard deviations of y: a scalar, or specified like `x`. The standard errors "
            "then come from these and not from the residuals, so two points suffice and the "
            "quantiles are normal. Not supported with `weights`, `se` or `cluster`."
        ),
    ] = None


class MethodOptions:
    method: Annotated[
        MethodName, Option("Estimator of the line.", make_choice_validator(get_args(MethodName)))
    ] = "ols"
    quantile: Annotated[
        float | None,
        Option(
            'Quantile to fit with ``method="quantile"``. None is 0.5, the median.',
            _validate_single_quantile,
        ),
    ] = None
    xerr: Annotated[
        float | Variable,
        Option(
            "Known standard deviations of x, for the errors-in-variables methods. For times, pass "
            'durations or numbers in units of `per`. "deming" takes one value per group.'
        ),
    ] = None


class MultipleQuantiles:
    """Replaces `MethodOptions.quantile` in the functions that accept a list."""

    quantile: Annotated[
        float | Sequence[float] | np.ndarray | None,
        Option(
            'Quantile to fit with ``method="quantile"``. None is 0.5, the median. A list gives one '
            "fit for each, and adds the column `quantile` to a table.",
            _validate_quantiles,
        ),
    ] = None


class WithinOptions:
    within: Annotated[
        Any,
        Option(
            "Fixed effects: one key, or a list of two such as firm and year. Fits a common slope, "
            "with an intercept for each level of each key.",
            type_description=_KEYS_TYPE,
        ),
    ] = None


class SeasonOptions(WithinOptions):
    season: Annotated[
        SeasonName | int | None,
        Option(
            "Seasonal fixed effects: a calendar season of a time-like x, or the number of steps "
            "in a cycle, such as 12. Each season has its own intercept.",
            _validate_season,
        ),
    ] = None


class ControlOptions:
    controls: Annotated[
        Variables,
        Option(
            "Covariates to adjust for: one variable or a list of up to 50, each numeric or "
            "time-like and specified like `x`. Only the slope of x is reported. `diff` applies to "
            "them, and `logx` does not. For a categorical covariate, use `within`.",
            _allow_multiple_columns,
        ),
    ] = None


class CovarianceOptions:
    se: Annotated[
        CovarianceType | None,
        Option(
            'Type of the standard errors. For least squares, None is "classical", or "CR2" with '
            '`cluster`. For another `method`, "classical" ("nid" for "quantile") selects its '
            'published interval, and "AR1" lets "theil-sen" allow for autocorrelation.',
            make_choice_validator(get_args(CovarianceType)),
        ),
    ] = None
    lags: Annotated[
        int | None,
        Option(
            'With ``se="HAC"``, use the Newey-West estimator with this maximum lag.',
            make_integer_validator(0),
        ),
    ] = None


class ClusterOptions(CovarianceOptions):
    cluster: Annotated[
        Any,
        Option(
            "Cluster key, or a list of two. Standard errors are robust to arbitrary correlation "
            "within a cluster.",
            type_description=_KEYS_TYPE,
        ),
    ] = None


class LevelOptions:
    level: Annotated[
        float, Option("Confidence level of all intervals.", make_fraction_validator(0.95))
    ] = 0.95


class NullOptions:
    null_slope: Annotated[
        float,
        Option(
            "Slope under the null hypothesis. `plot_slopes` and `plot_rolling` mark it.",
            validate_number,
        ),
    ] = 0.0


class AlternativeOptions:
    alternative: Annotated[
        Alternative,
        Option(
            "Alternative hypothesis of the slope test. Intervals are always two-sided.",
            make_choice_validator(get_args(Alternative)),
        ),
    ] = "two-sided"


class StatsOptions:
    stats: Annotated[
        Literal["all"] | Sequence[str] | None,
        Option(
            'Columns of `fit` to return, or "all". Only the requested columns are computed. They '
            "are returned in the order given. `augment` puts them on each row of their group. "
            "Windows can also give `fitted` and `resid`."
        ),
    ] = None


class AdjustOptions:
    adjust: Annotated[
        Literal["fdr", "BH", "fdr_bh", "holm"] | None,
        Option(
            "Multiple-testing adjustment over all p-values in the table. Adds the column "
            '`p_adjusted`. "BH" and "fdr_bh" are aliases of "fdr".',
            make_choice_validator(("fdr", "holm"), **_FDR_ALIASES),
        ),
    ] = None


class ShrinkOptions:
    shrink: Annotated[
        bool,
        Option(
            "If True, add `shrunk_slope` and its interval: each group's empirical Bayes slope, "
            "which is closer to the mean of all groups the less precise it is. Use it to rank "
            "groups. Requires at least 4 groups with a slope.",
            validate_bool,
        ),
    ] = False


class PrefixOptions:
    prefix: Annotated[
        str,
        Option(
            "Prefix for the names of the added columns.",
            make_validator(lambda value: isinstance(value, str), "a string, such as 'fit_'"),
        ),
    ] = ""


class AheadOptions:
    ahead: Annotated[
        int | None,
        Option(
            "Number of steps to forecast after each group's last x. An alternative to `at`.",
            make_integer_validator(1),
        ),
    ] = None


class LineOptions(KnownErrorOptions, MethodOptions, SeasonOptions, ControlOptions):
    """The options that determine the fitted line."""


class IntervalOptions(LineOptions, ClusterOptions, LevelOptions):
    """The options that determine the fitted line and its intervals."""


class CoefficientOptions(IntervalOptions, NullOptions, AlternativeOptions): ...


class FitOptions(CoefficientOptions, AdjustOptions, ShrinkOptions, StatsOptions): ...


class WideFitOptions(FitOptions):
    axis: Annotated[
        Literal[0, 1, "index", "columns"],
        Option(
            "With 1, fit each row of a wide table: y is its cells, and x the column labels, which "
            "are numbers, times, or text that is all numbers or all ISO dates. The result has the "
            "frame's index. `x`, `weights` and the other variables take one value for each column, "
            "or a DataFrame with one for each cell. Not supported with `y`, `by` or Dask.",
            make_validator(
                lambda value: (is_integer(value) or isinstance(value, str)) and value in _AXES,
                "0 or 'index' to fit columns, or 1 or 'columns' to fit each row",
                _AXES.get,
            ),
        ),
    ] = 0


class PredictOptions(
    AheadOptions,
    KnownErrorOptions,
    MethodOptions,
    SeasonOptions,
    ClusterOptions,
    LevelOptions,
    PrefixOptions,
): ...


class AnovaOptions(ModelOptions, SeasonOptions, ControlOptions): ...


class CalibrateOptions(
    KnownErrorOptions, WithinOptions, ClusterOptions, LevelOptions, PrefixOptions
): ...


class PowerOptions(
    KnownErrorOptions, SeasonOptions, ControlOptions, NullOptions, AlternativeOptions
): ...


class DiagnoseOptions(LineOptions, ClusterOptions, AlphaOptions): ...


class CompareOptions(IntervalOptions):
    equal_var: Annotated[
        bool,
        Option(
            "If True, pool the residual variance over the groups, as a single linear model does. "
            "Not supported with `se`, `cluster` or `yerr`.",
            validate_bool,
        ),
    ] = False


class ContrastOptions(ContrastAtOptions, CompareOptions): ...


class MinPeriodsOptions:
    min_periods: Annotated[
        int | None,
        Option(
            "Minimum number of valid rows in a window. As in pandas, None is the window size for "
            "an integer window, and 1 otherwise.",
            make_integer_validator(0),
        ),
    ] = None


class WindowOptions(KnownErrorOptions, LevelOptions, NullOptions, MinPeriodsOptions): ...


class ClosedOptions:
    closed: Annotated[
        Closed | None,
        Option(
            'Endpoints that a window includes. None is "right". With "left", a row is not in its '
            "own window, so `fitted` is a forecast of it.",
            make_choice_validator(get_args(Closed)),
        ),
    ] = None


class CenterOptions:
    center: Annotated[bool, Option("If True, center each window on its row.", validate_bool)] = (
        False
    )


class ExpandingOptions(WindowOptions, ClosedOptions, AlternativeOptions, StatsOptions): ...


class RollingOptions(ExpandingOptions, CenterOptions): ...


class AugmentOptions(FitOptions, PrefixOptions, MinPeriodsOptions, ClosedOptions, CenterOptions):
    window: Annotated[
        int | str | Duration | pd.offsets.BaseOffset | Sequence[Any] | None,
        Option(
            "Take each row's line from its window, as in `rolling`: a number of rows, a duration "
            'such as "90D", "expanding", or a list of these. None fits all rows of the group.'
        ),
    ] = None
