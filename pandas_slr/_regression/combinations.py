"""Validation of option combinations, with the reason for each conflict."""

from __future__ import annotations

from itertools import chain

from .._data.model_keys import count_fixed_effects
from .._options.option import Options
from .._options.suggestions import format_alternatives
from .covariance import COVARIANCE_ESTIMATORS
from .estimators import ESTIMATORS
from .estimators.base import Estimator
from .flags import Capability

_TEST_OPTIONS = ("null_slope", "alternative", "adjust")
_NO_TEST_REASON = (
    "the published method defines confidence intervals but no test. Check whether the slope's "
    "interval contains the null value"
)
_COVARIANCE_REASON = (
    "it selects a least-squares covariance estimator, and this method defines its own standard "
    "errors"
)
# The reason why an estimator does not support each option.
_UNSUPPORTED_REASONS = {
    "intercept": "this estimator cannot be constrained to a fixed point",
    "weights": "this estimator has no standard weighted form, or derives weights from its model",
    "yerr": "this estimator does not accept a known error variance",
    "xerr": "this estimator does not model known measurement error in x",
    "within": "demeaning does not remove fixed effects for this estimator. For one line per "
    "level, pass the key as by=",
    "controls": "only least squares gives the adjusted slope from the residuals on the controls",
    "season": "demeaning does not remove seasonal effects for this estimator",
    "lags": _COVARIANCE_REASON,
    "cluster": _COVARIANCE_REASON,
    "equal_var": "pooling the variance requires least-squares residual sums of squares",
    "quantile": "this estimator is not a quantile regression",
    **dict.fromkeys(_TEST_OPTIONS, _NO_TEST_REASON),
}
_CONFLICTS = (
    ("weights", "yerr", "yerr determines the weights. Pass only one of them."),
    (
        "cluster",
        "yerr",
        "yerr specifies a known variance. To estimate the variance, pass weights of 1 / yerr**2.",
    ),
    ("intercept", "logy", "log y is undefined at y = 0. Omit intercept."),
    ("intercept", "within", "within fits one intercept per level. Omit intercept."),
    ("intercept", "season", "season fits one intercept per season. Omit intercept."),
    ("equal_var", "se", "a pooled variance implies se='classical'. Omit one of them."),
    ("equal_var", "cluster", "a pooled variance assumes independent rows. Omit equal_var."),
    ("equal_var", "yerr", "yerr specifies a known variance for each row. Omit equal_var."),
    (
        "diff",
        "season",
        "season requires x to be time, and diff requires x to be another series. For monthly fixed "
        "effects in the differences, pass a month column as the second key of within.",
    ),
)
_DISPLAY_NAMES = {
    "intercept": "intercept=False",
    "equal_var": "equal_var=True",
    "diff": "diff=True",
}


def get_supported_options(estimator: Estimator) -> tuple[str, ...]:
    """Return the estimator-specific options that `estimator` supports."""
    test_options = _TEST_OPTIONS if Capability.TEST in estimator.capabilities else ()
    se_option = ("se",) if estimator.se_variants else ()
    return (*estimator.supported_options, *estimator.required_options, *se_option, *test_options)


ESTIMATOR_SPECIFIC_OPTIONS = tuple(
    dict.fromkeys(chain.from_iterable(map(get_supported_options, ESTIMATORS.values())))
)
_OLS_SE_VALUES = list(dict.fromkeys(se for se, _ in COVARIANCE_ESTIMATORS))
_CONSTRAINED_OPTIONS = frozenset({*ESTIMATOR_SPECIFIC_OPTIONS, "logy", "diff"})


def select_estimator(options: Options) -> Estimator:
    """Return the declaration for `method` and `se`, after validating the combination of options."""
    estimator, se = ESTIMATORS[options.method], options.se
    supported = list(estimator.se_variants) if estimator.fit else _OLS_SE_VALUES
    if se is not None and se not in supported:
        methods = [name for name, other in ESTIMATORS.items() if se in other.se_variants]
        methods = ["ols", *methods] if se in _OLS_SE_VALUES else methods
        alternatives = f", or use {format_alternatives(supported)}" if supported else ""
        raise ValueError(
            f"se={se!r} is not supported with method={estimator.name!r}; it requires "
            f"method={format_alternatives(methods)}. To keep method={estimator.name!r}, omit "
            f"se{alternatives}."
        )
    if se is not None:
        estimator = estimator.se_variants.get(se, estimator)
    _validate_option_combination(estimator, options)
    return estimator


def _validate_option_combination(estimator: Estimator, options: Options) -> None:
    """Raise ValueError for options that conflict with `estimator` or with each other."""
    active = set(filter(options.is_set, _CONSTRAINED_OPTIONS.intersection(vars(options))))
    if active or estimator.required_options:
        active -= _get_inactive_options(options)
        _validate_estimator_options(estimator, options, active)
        _validate_option_pairs(options, active)


def _get_inactive_options(options: Options) -> set[str]:
    """Return the options that only restate a default, or that differencing consumes."""
    names = set()
    if options.se == "classical" and options.equal_var:
        names.add("se")
    if options.diff:
        names.add("logy")  # a difference of log y can be 0
        if count_fixed_effects(options.replace(season=None)) == 0:
            names.add("within")
    return names


def _validate_estimator_options(estimator: Estimator, options: Options, active: set[str]) -> None:
    method = f"method={estimator.name!r}"
    supported = get_supported_options(ESTIMATORS[options.method])
    for name in ESTIMATOR_SPECIFIC_OPTIONS:
        if name in active and name not in supported:
            alternatives = format_alternatives(
                other.name for other in ESTIMATORS.values() if name in get_supported_options(other)
            )
            reason = _UNSUPPORTED_REASONS.get(name, "this estimator does not use it")
            raise ValueError(
                f"{_DISPLAY_NAMES.get(name, name)} is not supported with {method}: {reason}. "
                f"It requires method={alternatives}."
            )
    if estimator.requires_time_order and options.within is not None:
        raise ValueError(
            f"{estimator.time_order_option} models one series per group, but within defines "
            "several. For one line per series, pass that key as by=."
        )
    if not active.issuperset(estimator.required_options):
        message = f"{method} requires {' and '.join(estimator.required_options)}"
        if "yerr" in estimator.required_options:
            message += ": the standard deviations of the measurement errors"
        missing = " and ".join(
            f"`{name}`" for name in estimator.required_options if name not in active
        )
        raise ValueError(f"{message}. Pass {missing}, or use method='ols'.")
    if estimator.fit and (count := count_fixed_effects(options)) > 1:
        raise ValueError(
            f"{method} supports at most one set of fixed effects; got {count} from within and "
            f"season={options.season!r}. Move one key to by=, or use method='ols'."
        )


def _validate_option_pairs(options: Options, active: set[str]) -> None:
    for first, second, reason in _CONFLICTS:
        if first in active and second in active:
            raise ValueError(
                f"{_DISPLAY_NAMES.get(first, first)} is not supported with {second}: {reason}"
            )
    if count_fixed_effects(options) > 2:
        raise ValueError(
            f"At most two sets of fixed effects are supported, but season={options.season!r} with "
            "two keys in within makes three. If one key is time, it already absorbs the seasons: "
            "omit season."
        )
    if options.diff and options.cluster is not None and options.within is None:
        raise ValueError(
            "diff=True with cluster requires within, the key that identifies each series. cluster "
            "affects only standard errors, so differences would cross from one unit to the next. "
            "Pass the same key as within=."
        )
