"""The error for a keyword that a public function does not accept, and the reason for it.

Code in backticks is a suggestion, which the tests execute; see `suggestions.py`.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from .suggestions import (
    KEYWORD_HINTS,
    KEYWORD_SYNONYMS,
    adapt_hint_to_series,
    find_close_matches,
    format_alternatives,
)

_ESTIMATOR_OPTIONS = ("method", "quantile", "xerr")
_COVARIANCE_OPTIONS = ("se", "lags", "cluster")
_HYPOTHESIS_OPTIONS = ("null_slope", "alternative")
_WINDOW_FUNCTIONS = ("rolling", "expanding", "plot_rolling")
_RESIDUAL_PLOTS = ("plot_residuals", "plot_diagnostics")


class UnsupportedOptionMessage(NamedTuple):
    """The reason why each of `functions` does not accept the statistical `options`."""

    functions: tuple[str, ...]
    options: tuple[str, ...]
    text: str


UNSUPPORTED_OPTION_MESSAGES = [
    UnsupportedOptionMessage(
        ("anova",),
        _ESTIMATOR_OPTIONS,
        "Only least squares partitions the total sum of squares into regression and residual "
        'terms. Use `fit(x, y, method="theil-sen")` to test the slope of another estimator.',
    ),
    UnsupportedOptionMessage(
        ("anova",),
        ("yerr",),
        "The F test requires an estimated residual variance, but yerr specifies a known one. "
        "Use `fit(x, y, yerr=1)`, which tests the slope and reports the residual χ².",
    ),
    UnsupportedOptionMessage(
        ("anova",),
        _COVARIANCE_OPTIONS,
        "A ratio of mean squares follows F only if the errors are independent and homoskedastic. "
        'Use `fit(x, y, se="HC3")` to test the slope with a robust standard error.',
    ),
    UnsupportedOptionMessage(
        ("anova",),
        _HYPOTHESIS_OPTIONS,
        "The F test is a two-sided test of a zero slope. "
        'Use `fit(x, y, null_slope=1, alternative="greater")` for other hypotheses.',
    ),
    UnsupportedOptionMessage(
        ("anova", "coefficients", "summary"),
        ("adjust",),
        "It reports each fit separately, whereas an adjustment applies to a family with one test "
        'per fit. Use `fit(x, y, by="key", adjust="holm")` to adjust the slope p-values.',
    ),
    UnsupportedOptionMessage(
        ("compare",),
        ("adjust",),
        "It is a single joint test of all groups, which requires no adjustment. "
        'Use `contrasts(x, y, by="key", adjust="holm")` for adjusted pairwise tests.',
    ),
    UnsupportedOptionMessage(
        ("diagnose",),
        ("adjust",),
        "The concerns column is already adjusted for the number of tests per fit. To reduce false "
        "positives over many fits, lower the significance level: `diagnose(x, y, alpha=0.01)`.",
    ),
    UnsupportedOptionMessage(
        ("anova",),
        ("level",),
        "It reports no intervals, and p-values do not depend on a confidence level. "
        'Use `fit(x, y, by="key", level=0.9)` for the confidence interval of each slope.',
    ),
    UnsupportedOptionMessage(
        ("compare", "contrasts"),
        ("null_slope",),
        "Its null hypothesis is that the group slopes are equal, at any value. "
        'Use `fit(x, y, by="key", null_slope=1)` to test each slope against a value.',
    ),
    UnsupportedOptionMessage(
        ("compare",),
        ("alternative",),
        "A joint test of equal slopes has no one-sided alternative.",
    ),
    UnsupportedOptionMessage(
        ("contrasts",),
        ("alternative",),
        "The sign of each difference depends on the order of the group labels, so no one-sided "
        "alternative applies to all pairs. For one pair and a prespecified direction, halve the "
        "p-value if slope_diff has the hypothesized sign.",
    ),
    UnsupportedOptionMessage(
        ("diagnose",),
        ("level",),
        "It reports no intervals. Set the significance level with `diagnose(x, y, alpha=0.01)`.",
    ),
    UnsupportedOptionMessage(
        ("diagnose", *_RESIDUAL_PLOTS),
        _HYPOTHESIS_OPTIONS,
        "The residuals do not depend on a hypothesis about the slope.",
    ),
    UnsupportedOptionMessage(
        _RESIDUAL_PLOTS,
        _COVARIANCE_OPTIONS,
        "The covariance type affects neither the fitted line nor its residuals.",
    ),
    UnsupportedOptionMessage(
        _RESIDUAL_PLOTS,
        ("level", "adjust"),
        "It plots residuals, and displays no confidence interval or p-value of the line.",
    ),
    UnsupportedOptionMessage(
        ("plot_diagnostics",),
        _ESTIMATOR_OPTIONS,
        "Leverage and standardized residuals are defined only for least squares. "
        'Use `plot_residuals(x, y, method="theil-sen")` for the residuals of another estimator.',
    ),
    UnsupportedOptionMessage(
        ("power",),
        _ESTIMATOR_OPTIONS,
        "The noncentral t distribution gives exact power only for least squares. The power of "
        "another estimator depends on the error distribution, and requires a simulation.",
    ),
    UnsupportedOptionMessage(
        ("power",),
        _COVARIANCE_OPTIONS,
        "Power is computed for independent, homoskedastic errors. The power of a robust test "
        "depends on the full error covariance, which sigma does not specify, and requires a "
        "simulation.",
    ),
    UnsupportedOptionMessage(
        ("power",),
        ("level", "adjust"),
        "Power is computed for a single test. Set its significance level with "
        "`power(x, y, 1, alpha=0.01)`. For multiple tests, divide alpha by their number.",
    ),
    UnsupportedOptionMessage(
        ("predict", "calibrate"),
        (*_HYPOTHESIS_OPTIONS, "adjust"),
        "It returns estimates and intervals, and performs no hypothesis test.",
    ),
    UnsupportedOptionMessage(
        ("calibrate",),
        _ESTIMATOR_OPTIONS,
        "Fieller's limits require a least-squares line, an x without measurement error, and a new "
        "observation that is independent of the fitted data.",
    ),
    UnsupportedOptionMessage(
        ("calibrate",),
        ("season",),
        "A seasonal model can predict the same y at several x, so it is not invertible. "
        "Use `calibrate(x, y, at)` to invert the trend alone.",
    ),
    UnsupportedOptionMessage(
        _WINDOW_FUNCTIONS,
        _ESTIMATOR_OPTIONS,
        "Windows are fitted by merging least-squares sufficient statistics; another estimator "
        "would require a full refit per window. For disjoint intervals, label them in a column "
        'and use `fit(x, y, by="key", method="theil-sen")`.',
    ),
    UnsupportedOptionMessage(
        _WINDOW_FUNCTIONS,
        _COVARIANCE_OPTIONS,
        "Robust standard errors require many rows or clusters, and per-row residuals, which "
        "windows do not store. For disjoint intervals, label them in a column and use "
        '`fit(x, y, by="key", se="HC3")`.',
    ),
    UnsupportedOptionMessage(
        _WINDOW_FUNCTIONS,
        ("within", "season"),
        "The fixed-effect levels would vary between windows, and each would consume one of a "
        "window's few degrees of freedom. For disjoint intervals, label them in a column and use "
        '`fit(x, y, by="key", within="level")`.',
    ),
    UnsupportedOptionMessage(
        ("predict", "calibrate"),
        ("controls",),
        "The controls are absorbed from x and y, and their coefficients are not stored. Use "
        '`augment(x, y, controls="w")` for the fitted values of the input rows.',
    ),
    UnsupportedOptionMessage(
        _WINDOW_FUNCTIONS,
        ("controls",),
        "Windows merge the sufficient statistics of one x and one y; controls would require a full "
        "refit per window. For disjoint intervals, label them in a column and use "
        '`fit(x, y, by="key", controls="w")`.',
    ),
    UnsupportedOptionMessage(
        _WINDOW_FUNCTIONS,
        ("adjust",),
        "Adjacent windows overlap, so their tests are not separate hypotheses, and an adjustment "
        "would make a window's result depend on later rows.",
    ),
    UnsupportedOptionMessage(
        ("plot", "plot_slopes", "plot_rolling"),
        ("alternative",),
        "The plotted intervals are always two-sided. With `level=0.9`, each limit is a one-sided "
        "95% bound.",
    ),
    UnsupportedOptionMessage(
        ("plot", "plot_slopes"),
        ("adjust",),
        "A p-value adjustment does not change the plotted intervals. For five simultaneous 95% "
        "Bonferroni intervals, pass `level=1 - 0.05 / 5`.",
    ),
    UnsupportedOptionMessage(
        ("compare", "contrasts", "anova", "coefficients", "summary", "diagnose", "power"),
        ("shrink",),
        "Its results refer to each group's unpooled slope, and a shrunk slope has no test. "
        'Use `fit(x, y, by="key", shrink=True)` for the shrunk slopes.',
    ),
    UnsupportedOptionMessage(
        ("predict", "calibrate", "plot", *_RESIDUAL_PLOTS),
        ("shrink",),
        "It requires whole lines, but the random-effects model estimates only slopes. "
        'Use `fit(x, y, by="key", shrink=True)` for the shrunk slopes.',
    ),
    UnsupportedOptionMessage(
        _WINDOW_FUNCTIONS,
        ("shrink",),
        "Shrinkage pools independent groups, but adjacent windows overlap.",
    ),
    UnsupportedOptionMessage(
        ("plot_slopes",),
        ("shrink",),
        'Pass stat="shrunk_slope" to plot the shrunk slopes.',
    ),
]


def get_unsupported_message(function_name: str, option_name: str) -> str | None:
    """Return the message on why `function_name` rejects `option_name`, or None if there is none."""
    for message in UNSUPPORTED_OPTION_MESSAGES:
        if function_name in message.functions and option_name in message.options:
            return message.text
    return None


def make_unknown_keyword_error(
    function_name: str,
    keyword: str,
    options_by_function: Mapping[str, Collection[str]],
    is_series: bool,
) -> TypeError:
    """Return the TypeError for a `keyword` that `function_name` does not accept."""
    accepted_options = options_by_function[function_name]
    synonyms = KEYWORD_SYNONYMS.get(keyword, ())
    sentences = [f"{function_name}() does not accept the keyword {keyword!r}."]
    if keyword == "y":
        sentences.append("The Series is y. To select among several columns, use a DataFrame.")
    elif keyword == "axis":
        sentences.append("Only fit() reads a wide table. Reshape it with melt, and pass by.")
    elif accepted_synonyms := [name for name in synonyms if name in accepted_options]:
        sentences += [
            f"Did you mean {format_alternatives(accepted_synonyms)}?",
            KEYWORD_HINTS.get(keyword, ""),
        ]
    elif functions := _format_supporting_functions(keyword, options_by_function):
        reason = get_unsupported_message(function_name, keyword)
        sentences += [reason or "", f"It is supported by: {functions}."]
    elif synonyms:
        sentences += [
            f"The equivalent option is {format_alternatives(synonyms)}, supported by:",
            f"{_format_supporting_functions(synonyms[0], options_by_function)}.",
            get_unsupported_message(function_name, synonyms[0]) or KEYWORD_HINTS.get(keyword, ""),
        ]
    elif close_matches := find_close_matches(keyword, accepted_options):
        sentences.append(f"Did you mean {format_alternatives(close_matches)}?")
    else:
        names = [name for name in accepted_options if name != "data"]
        names = [name for name in names if name != "y" or not is_series]
        sentences.append(f"Valid options are {', '.join(names)}.")
    message = " ".join(filter(None, sentences))
    return TypeError(adapt_hint_to_series(message) if is_series else message)


def _format_supporting_functions(
    option_name: str, options_by_function: Mapping[str, Collection[str]]
) -> str:
    """List the functions that accept `option_name`: `fit`, the other tables, then the plots."""
    names = [name for name, options in options_by_function.items() if option_name in options]
    return ", ".join(sorted(names, key=lambda name: (name != "fit", name.startswith("plot"))))
