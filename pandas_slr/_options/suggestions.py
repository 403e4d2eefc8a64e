"""Names from other libraries, and their equivalents in this one.

Code in backticks is a suggestion, which the tests execute: either a complete call, or keyword
arguments for the function that was called. In it, x, y and at are the user's arguments, and "key",
"level", "year" and "w" are placeholder column labels.
"""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import TypeVar

Suggestion = TypeVar("Suggestion")


def _expand_keys(suggestions: dict[str, Suggestion]) -> dict[str, Suggestion]:
    """Split the keys of `suggestions` at spaces: {"a b": 1} gives {"a": 1, "b": 1}."""
    return {name: value for names, value in suggestions.items() for name in names.split()}


# The options equivalent to another library's keyword, most likely first.
KEYWORD_SYNONYMS: dict[str, tuple[str, ...]] = _expand_keys(
    {
        "hue group groups groupby group_by": ("by",),
        "cov_type vcov se_type errors": ("se",),
        "clusters cluster_by cluster_entity cluster_time": ("cluster",),
        "fe fixed_effects fixef absorb entity_effects time_effects other_effects": ("within",),
        "control covariates covariate covar covars adjust_for x_partial y_partial": ("controls",),
        "ci conf_level conf_int confidence alpha": ("level",),
        "interval intervals show_ci": ("band", "level"),
        "col row facet_col facet_row subplots": ("facet",),
        "w sample_weight": ("weights",),
        "fit_intercept add_constant const": ("intercept",),
        "q tau": ("quantile",),
        "steps horizon h periods n_ahead": ("ahead",),
        "newdata new_data exog": ("at",),
        "robust estimator": ("method", "se"),
        "model regressor": ("method",),
        "log loglog": ("logx", "logy"),
        "sigma sy y_err": ("yerr",),
        "sx x_err": ("xerr",),
        "ratio error_ratio variance_ratio delta lambda_": ("xerr", "yerr"),
        "maxlags nlags lag": ("lags",),
        "order_by time sort_by": ("on",),
        "seasonal seasonality seasons period seasonal_periods": ("season",),
        "difference differences differenced first_difference returns": ("diff",),
        "x_bins nbins n_bins binned x_estimator": ("bins",),
        "equation show_equation annotate r2": ("label",),
        "palette colors colour c": ("color",),
        "p_adjust correction multitest": ("adjust",),
        "mu null popmean": ("null_slope",),
        "unit units": ("per",),
    }
)

# Additional hints, for keywords whose values differ from those of the equivalent option.
KEYWORD_HINTS: dict[str, str] = _expand_keys(
    {
        "ratio error_ratio variance_ratio delta lambda_": (
            "xerr and yerr are error standard deviations. If the error variance of x is 4 "
            'times that of y, use `fit(x, y, method="deming", xerr=2, yerr=1)`.'
        ),
        "interval intervals": (
            '`plot(x, y, band="prediction")` selects the interval to draw. `predict(x, y, at)` '
            "always returns both: conf_low and conf_high for the mean, and pred_low and pred_high "
            "for a new observation."
        ),
        "time_effects": (
            'For entity and time fixed effects, use `fit(x, y, within=["key", "year"])`.'
        ),
        "alpha": "A confidence level is 1 - alpha.",
    }
)

_THEIL_SEN = '`method="theil-sen"`'
_METHOD_HINTS = {
    "lm ls linear leastsquares linregress": 'Least squares is `method="ols"`, the default.',
    "wls weighted weightedleastsquares": 'For weighted least squares, pass `weights="w"`.',
    "mannkendall mk kendall sen sens senslope sensslope theil theilslopes kendalltheil": (
        f"Use {_THEIL_SEN}, which returns Sen's slope with the Mann-Kendall test."
    ),
    "seasonalkendall seasonalmannkendall": (
        'The seasonal Kendall test is `fit(None, y, method="theil-sen", season=12)`.'
    ),
    "huber rlm robust bisquare mm lts lms ransac siegel repeatedmedian": (
        f"That estimator is not implemented. For robustness to outliers, use {_THEIL_SEN}."
    ),
    "median lad lav l1 rq quantreg": (
        'Use `method="quantile"`, which defaults to median regression (least absolute deviations).'
    ),
    "rma reducedmajoraxis standardmajoraxis standardizedmajoraxis standardisedmajoraxis gmr "
    "geometricmean": (
        'The reduced or standardised major axis is `method="sma"`. The ranged major axis is not '
        "implemented."
    ),
    "tls totalleastsquares orthogonal ma majoraxis": (
        'Orthogonal regression is `method="deming", xerr=1, yerr=1`.'
    ),
    "odr eiv errorsinvariables weighteddeming": (
        'For errors in both variables, use `method="york", xerr=1, yerr=1`, with the standard '
        "deviations of the measurement errors, as scalars or columns."
    ),
    "paba pb bablok": 'Use `method="passing-bablok"`.',
    "gls glsar ar arima cochraneorcutt praiswinsten prais": (
        'For autocorrelated errors, use `method="ar1"`. For unequal variances, pass `weights="w"`.'
    ),
    "fe fixedeffects within panel": 'For fixed effects, use `fit(x, y, within="key")`.',
    "exponential exp loglinear": "For exponential growth, pass `logy=True`.",
    "power powerlaw loglog": "For a power law, pass `logx=True, logy=True`.",
}
_SE_HINTS = {
    "robust hc white sandwich hetero heteroskedastic": 'For unequal variances, use `se="HC3"`.',
    "neweywest nw": 'For Newey-West standard errors, use `se="HAC", lags=4`, with any lags.',
    "cluster clustered": 'For clustered standard errors, use `fit(x, y, cluster="key")`.',
    "iid nonrobust ols standard unadjusted": 'Use `se="classical"`.',
}
_ADJUST_HINTS = {
    "bonferroni bonf sidak": 'Use `adjust="holm"`, which also controls the family-wise error rate.',
    "benjaminihochberg": 'Use `adjust="fdr"`.',
}
# For each option, the hints for unsupported values, keyed in lower case without separators.
VALUE_HINTS: dict[str, dict[str, str]] = {
    "method": _expand_keys(_METHOD_HINTS),
    "se": _expand_keys(_SE_HINTS),
    "adjust": _expand_keys(_ADJUST_HINTS),
}

# The hints for attributes that the accessor does not have.
ATTRIBUTE_HINTS: dict[str, str] = _expand_keys(
    {
        "ols lm regress regression linregress polyfit glance trend slope slopes intercept beta "
        "r2 r_squared rsquared score pvalue p_value": (
            "`fit(x, y)` returns the slope, the intercept, r² and the p-value."
        ),
        "coef coefs params tidy confint conf_int bse": (
            "`coefficients(x, y)` returns each estimate with its standard error and interval."
        ),
        "resid residual residuals fitted fittedvalues fitted_values transform fit_predict": (
            "`augment(x, y)` adds the columns fitted and resid."
        ),
        "detrend": "`augment(x, y)` adds the column resid, which is y minus its trend.",
        "influence get_influence leverage cooks_distance outliers": (
            "`augment(x, y)` adds each row's leverage, Cook's distance and studentized residual."
        ),
        "forecast extrapolate": "`predict(x, y, ahead=3)` forecasts three steps ahead.",
        "get_prediction interpolate": "`predict(x, y, at)` evaluates the line at new values of x.",
        "inverse_predict invert shelf_life": "`calibrate(x, y, at)` finds the x for each y in at.",
        "ancova chow": (
            '`compare(x, y, by="key", equal_var=True)` tests whether the groups share a slope, and '
            "then an intercept."
        ),
        "pairwise posthoc tukey emtrends": (
            '`contrasts(x, y, by="key")` compares the slopes of each pair of groups.'
        ),
        "diagnostics check assumptions durbin_watson": "`diagnose(x, y)` checks the assumptions.",
        "describe report summarize summarise": "`summary(x, y)` returns a text summary of the fit.",
        "regplot lmplot scatter": "`plot(x, y)` draws the points and the line.",
        "residplot": "`plot_residuals(x, y)` draws the residuals.",
        "qqplot": '`plot_residuals(x, y, kind="qq")` draws the normal quantile plot.',
        "coefplot forest": '`plot_slopes(x, y, by="key")` draws each slope with its interval.',
        "moving rolling_ols rolling_beta": "`rolling(x, y, 20)` fits each window of 20 rows.",
        "mann_kendall mannkendall theil_sen theilslopes sens_slope": (
            '`fit(x, y, method="theil-sen")` returns Sen\'s slope with the Mann-Kendall test.'
        ),
    }
)


_SERIES_ARGUMENTS = {
    "(x, y, at)": "(at=at)",
    "rolling(x, y, ": "rolling(window=",
    "power(x, y, ": "power(slope=",
    "(x, y, ": "(",
    "(x, y)": "()",
}


def adapt_hint_to_series(hint: str) -> str:
    """Remove x and y from the calls in `hint`, and pass the argument after them by keyword."""
    for positional, keyword in _SERIES_ARGUMENTS.items():
        hint = hint.replace(positional, keyword)
    return hint


def find_close_matches(query: str, names: Iterable[str]) -> list[str]:
    """Return up to two of `names` that are similar to `query`, ignoring case."""
    by_lower_case = {name.lower(): name for name in names}
    matches = difflib.get_close_matches(query.lower(), by_lower_case, n=2)
    return [by_lower_case[match] for match in matches]


def format_alternatives(names: Iterable[str]) -> str:
    """Format `names` as `'a' or 'b'`."""
    return " or ".join(map(repr, names))
