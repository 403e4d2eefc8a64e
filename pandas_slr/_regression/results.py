"""The results of one call, and the definition of each column of `fit`.

Tables, text and plots read only these results. Every array has one entry per fit along its last
axis. Fields are on the transformed scale of the fit, and columns are in the user's units.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._caching import cached_property
from .._data.fit_index import FitIndex
from .._data.forecast_index import ForecastIndex
from .._distributions.distributions import compute_chi2_p_value, compute_t_p_value
from .._distributions.multiplicity import adjust_p_values
from .._kernels.status import NO_RESIDUAL_DF, NON_FINITE
from .._kernels.sufficient_stats import X
from .._options.option import Options
from .._reductions.moments import Moments
from .._typing import BoolArray, FloatArray, IntArray
from .covariance.base import ClusterScores
from .flags import Capability, Output
from .lines import ALL_LINES, FittedLines, StatusArray
from .ols_stats import OLSStats, SufficientStatsArray
from .random_effects import GroupSlopes, compute_mean_correlation, shrink_slopes

# Indices into an array of confidence limits.
_LOWER, _UPPER = 0, 1
SHRUNK_COLUMNS = ("shrunk_slope", "shrunk_slope_low", "shrunk_slope_high")


class SlopeInference(NamedTuple):
    """The slope's standard error, and any interval or test that replaces the t formulas."""

    se: FloatArray
    df: FloatArray
    # The lower and upper confidence limits, of shape (2, n_fits).
    limits: FloatArray | None = None
    # The test statistic and its degrees of freedom, of shape (2, n_fits).
    test: FloatArray | None = None
    # None without `cluster`. The scores also require `Output.CLUSTER_SCORES`.
    n_clusters: IntArray | None = None
    cluster_scores: ClusterScores | None = None
    # Each fit's index into `Estimator.procedures`. None means 0.
    procedure: IntArray | None = None


@dataclass(frozen=True)
class RegressionResults:
    """One fit per group, x and y. `results["slope"]` is that column of `fit`.

    A failed fit has a NaN slope, and its status gives the cause.
    """

    fit_index: FitIndex
    options: Options
    moments: Moments
    # Sums of squares about the model's center: the means, the absorbed terms, or the origin.
    centered_stats: SufficientStatsArray
    n_coefficients: IntArray | int
    status: StatusArray
    slope: FloatArray
    lines: FittedLines
    # None for estimators other than OLS.
    ols_stats: OLSStats | None = None
    # The columns that the estimator adds or overrides.
    estimator_columns: Mapping[str, FloatArray] = field(default_factory=dict)
    # None without `within` or `season`.
    n_levels: IntArray | None = None
    # None without `Output.COVARIANCE`.
    inference: SlopeInference | None = None
    # None without `Output.FORECAST_INDEX`.
    next_x: ForecastIndex | None = None

    def __getitem__(self, name: str) -> Any:
        if name not in self._columns:
            if name in self.estimator_columns:
                self._columns[name] = self.estimator_columns[name].copy()
            else:
                self._columns[name] = COLUMNS[name].compute(self)
        return self._columns[name]

    def __len__(self) -> int:
        return len(self.status)

    @cached_property
    def _columns(self) -> dict[str, Any]:
        return {}

    @property
    def ols(self) -> OLSStats:
        """The OLS statistics. Raises ValueError for another estimator."""
        if self.ols_stats is None:
            raise ValueError(
                "This result requires the least-squares sums of squares; got "
                f"method={self.options.method!r}. Use method='ols'."
            )
        return self.ols_stats

    def require_inference(self) -> SlopeInference:
        """Return `inference`, or raise RuntimeError if it was not requested."""
        if self.inference is None:
            raise RuntimeError("inference is None: include Output.COVARIANCE in outputs.")
        return self.inference

    @property
    def n_clusters(self) -> IntArray | None:
        return None if self.inference is None else self.inference.n_clusters

    @property
    def cluster_scores(self) -> ClusterScores | None:
        return None if self.inference is None else self.inference.cluster_scores

    @property
    def has_levels(self) -> bool:
        """Whether `within` or `season` adds fixed effects."""
        return self.n_levels is not None

    @property
    def is_partial(self) -> bool:
        """Whether the slope is adjusted for fixed effects or controls, and has no intercept."""
        return self.has_levels or self.options.controls is not None

    @cached_property
    def data_stats(self) -> SufficientStatsArray:
        """The row count, total weight, means, and sums of squares about the means."""
        return SufficientStatsArray._make(self.moments.stats)

    @cached_property
    def has_slope(self) -> BoolArray:
        return self.status >= NO_RESIDUAL_DF

    @cached_property
    def df(self) -> FloatArray:
        """The residual degrees of freedom; NaN where there are none or the fit failed."""
        df = self.data_stats.n - self.n_coefficients
        return np.where(self.has_slope & (df > 0), df, np.nan)

    @cached_property
    def critical_value(self) -> FloatArray:
        """The two-sided critical t value of the slope's confidence interval."""
        return self.lines.compute_critical_value(self.require_inference().df)

    @cached_property
    def rounding_tolerance(self) -> FloatArray:
        """The largest residual norm attributable to floating-point rounding."""
        return self.centered_stats.compute_rounding_tolerance(self.data_stats)

    @cached_property
    def unit(self) -> FloatArray | float:
        """The change in x to which the reported slope refers."""
        return self.fit_index.get_x_scale_attribute("unit")

    @cached_property
    def origin(self) -> tuple[FloatArray | float, FloatArray | float]:
        """The x at which the intercept is evaluated, as a double-double (high, low)."""
        get_attribute = self.fit_index.get_x_scale_attribute
        return get_attribute("origin"), get_attribute("origin_lo")

    @cached_property
    def origin_dx(self) -> FloatArray:
        """The origin relative to each line's reference point, for fits without fixed effects."""
        return self.lines.line.center_x(*self.origin)

    @cached_property
    def slope_unit_se(self) -> FloatArray:
        """The least-squares standard error of the reported slope at σ = 1."""
        return self.unit / np.sqrt(self.centered_stats.sxx)

    @cached_property
    def has_missing_key(self) -> BoolArray:
        """Whether each fit has a missing key in `by`. A GroupBy applies its `dropna` instead."""
        if self.options.by is None:
            return np.zeros(len(self), np.bool_)
        keys = self.fit_index.labels.values
        return self.fit_index.broadcast_groups(np.any([key.isna() for key in keys], axis=0))

    @cached_property
    def shrunk_slopes(self) -> FloatArray:
        """The `SHRUNK_COLUMNS`, of shape (3, n_fits)."""
        columns = shrink_slopes(self.to_group_slopes(self.has_slope), self.options.level)
        return self.fit_index.ravel_groups(columns)

    def to_group_slopes(self, mask: BoolArray) -> GroupSlopes:
        """Return the slopes and errors of the fits in `mask` whose group key is not missing."""
        inference, mask = self.require_inference(), mask & ~self.has_missing_key
        # An estimated standard error is uncertain even if its test uses normal quantiles.
        df = np.minimum(inference.df, self.df) if self.options.yerr is None else inference.df
        arrays = self["slope"], self["slope_se"], df, self.slope_unit_se, mask
        slopes = GroupSlopes(*map(self.fit_index.unravel_groups, arrays))
        if inference.cluster_scores is None:
            return slopes
        se = np.where(mask, inference.se, np.nan)
        correlation = compute_mean_correlation(inference.cluster_scores, se, self.fit_index)
        return slopes._replace(correlation=correlation)


def _compute_slope_limit(side: int, results: RegressionResults) -> FloatArray:
    limits = results.require_inference().limits
    if limits is not None:
        return limits[side] * results.unit
    margin = results.critical_value * results["slope_se"]
    return results["slope"] + margin if side == _UPPER else results["slope"] - margin


def _get_shrunk_column(index: int, results: RegressionResults) -> FloatArray:
    return results.shrunk_slopes[index]


def _compute_slope_t_value(results: RegressionResults) -> FloatArray:
    test = results.require_inference().test
    if test is not None:
        return test[0].copy()
    difference = results["slope"] - results.options.null_slope
    return _compute_t_value(
        results, difference, results["slope_se"], lambda stats: results.unit / np.sqrt(stats.sxx)
    )


def _compute_slope_p_value(results: RegressionResults) -> FloatArray:
    inference = results.require_inference()
    df = inference.df if inference.test is None else inference.test[1]
    return compute_t_p_value(results["t_value"], df, results.options.alternative)


def _compute_intercept_se(results: RegressionResults) -> FloatArray:
    if not results.options.intercept:
        return np.full(len(results), np.nan)
    return results.lines.covariance.compute_fitted_se(ALL_LINES, results.origin_dx)


def _compute_intercept_limit(side: int, results: RegressionResults) -> FloatArray:
    lines = results.lines
    if lines.covariance.intercept_limits is not None:
        return lines.covariance.intercept_limits[side].copy()
    critical_value = lines.compute_fitted_critical_value(ALL_LINES, results.origin_dx)
    margin = critical_value * results["intercept_se"]
    return results["intercept"] + margin if side == _UPPER else results["intercept"] - margin


def _compute_intercept_t_value(results: RegressionResults) -> FloatArray:
    def compute_unit_se(stats: SufficientStatsArray) -> FloatArray:
        dx = stats.center_x(*results.origin)
        return np.sqrt(1 / stats.weight + dx / stats.sxx * dx)

    return _compute_t_value(results, results["intercept"], results["intercept_se"], compute_unit_se)


def _compute_intercept_p_value(results: RegressionResults) -> FloatArray:
    df = results.lines.covariance.compute_fitted_df(ALL_LINES, results.origin_dx)
    return compute_t_p_value(results["intercept_t_value"], df)


def _compute_t_value(
    results: RegressionResults,
    difference: FloatArray,
    se: FloatArray,
    compute_unit_se: Callable[[SufficientStatsArray], FloatArray],
) -> FloatArray:
    """Return `difference / se`. Where `se` is 0, that is NaN if `difference` is rounding error.

    `compute_unit_se` returns the standard error at σ = 1, which scales the rounding tolerance.
    """
    t_value = difference / se
    if not se.all():
        tolerance = results.rounding_tolerance * compute_unit_se(results.centered_stats)
        t_value[(se == 0) & (np.abs(difference) <= tolerance)] = np.nan
    return t_value


def _compute_log_growth_rate(slope_column: str, results: RegressionResults) -> FloatArray:
    """Convert `slope_column` from base `logy` to the natural logarithm."""
    return results[slope_column] * math.log(results.options.logy)


def _compute_growth(slope_column: str, results: RegressionResults) -> FloatArray:
    return np.expm1(_compute_log_growth_rate(slope_column, results))


def _compute_doubling_limit(side: int, results: RegressionResults) -> FloatArray:
    """Return the `side` limit of the doubling time; infinite if the rate's interval contains 0."""
    rate_low = _compute_log_growth_rate("slope_low", results)
    rate_high = _compute_log_growth_rate("slope_high", results)
    contains_zero, is_increasing = (rate_low <= 0) & (rate_high >= 0), results.slope >= 0
    if side == _UPPER:
        return np.where(contains_zero & is_increasing, np.inf, math.log(2) / rate_low)
    return np.where(contains_zero & ~is_increasing, -np.inf, math.log(2) / rate_high)


def _compute_correlation_limit(side: int, results: RegressionResults) -> FloatArray:
    """Return the limit `side` (`_LOWER` or `_UPPER`) of Fisher's interval of r in `results`.

    artanh(r) has variance 1 / (df - 1): 1 / (n - 3) for a simple line, and one row fewer for each
    further coefficient that is partialled out.
    """
    margin = results.lines.compute_critical_value(np.full(1, np.inf)) / np.sqrt(results.df - 1)
    return np.tanh(np.arctanh(results["r"]) + (margin if side == _UPPER else -margin))


def _compute_chi_squared_p_value(results: RegressionResults) -> FloatArray:
    p_value = compute_chi2_p_value(results["chi_squared"], results.df)
    return np.where(results.df > 0, p_value, np.nan)


def _compute_log_likelihood(results: RegressionResults) -> FloatArray:
    n, log_weights = results.df + results.n_coefficients, results.moments.log_weights
    mean_log_weight = 0.0 if log_weights is None else log_weights[X]
    return n / 2 * (mean_log_weight - np.log(results.ols.stats.sse / n) - np.log(2 * np.pi) - 1)


def _compute_information_criterion(results: RegressionResults, penalty: Any) -> FloatArray:
    """Return -2 log L plus `penalty` for each parameter, σ included."""
    return penalty * (results.n_coefficients + 1) - 2 * results["log_lik"]


def _compute_sst(results: RegressionResults) -> FloatArray:
    sst = results.centered_stats.sst
    # Keep SST = SSR + SSE exact where an SSE within the rounding tolerance was set to 0.
    if results.ols_stats:
        sst = np.where(results.has_slope, results.ols_stats.stats.sst, sst)
    return _mask_undefined(results, sst)


def _compute_sxx(results: RegressionResults) -> FloatArray:
    stats = results.centered_stats if results.is_partial else results.data_stats
    return _mask_undefined(results, stats.sxx / results.unit / results.unit)


def _compute_x_mean(results: RegressionResults) -> FloatArray:
    x_mean = -results.data_stats.center_x(*results.origin) / results.unit
    return _mask_undefined(results, x_mean + 0.0)  # adding 0.0 normalizes -0.0


def _compute_y_mean(results: RegressionResults) -> FloatArray:
    return _mask_undefined(results, results.data_stats.y + results.data_stats.y_lo)


def _mask_undefined(results: RegressionResults, values: FloatArray) -> FloatArray:
    """Set `values` to NaN for fits with fewer than `min_periods` rows or with non-finite data."""
    has_enough_rows = results.data_stats.n >= max(results.options.min_periods or 0, 1)
    return np.where((results.status > NON_FINITE) & has_enough_rows, values, np.nan)


def _get_x_codes(results: RegressionResults) -> IntArray:
    """Return the x index of each fit in `results`, which the table decodes to a unit or origin."""
    return results.fit_index.get_x(np.arange(len(results)))


class FitColumn(NamedTuple):
    """A column of `fit`, available if the model has the capability that it `requires`."""

    compute: Callable[[RegressionResults], Any]
    requires: Capability | None = None
    outputs: Output = Output.NONE
    # Whether the default table has the column, or the capability on which that depends.
    default: bool | Capability = False


_COVARIANCE, _LIKELIHOOD = Output.COVARIANCE, Output.LIKELIHOOD
_DefaultColumn = partial(FitColumn, default=True)

# In table order. Each `r` is the RegressionResults.
COLUMNS: Mapping[str, FitColumn] = {
    "n_obs": _DefaultColumn(lambda r: r.data_stats.n.astype(np.int64)),
    "slope": _DefaultColumn(lambda r: r.slope * r.unit),
    "intercept": _DefaultColumn(lambda r: r.lines.line.evaluate(r.origin_dx), Capability.INTERCEPT),
    "slope_se": _DefaultColumn(lambda r: r.require_inference().se * r.unit, None, _COVARIANCE),
    "intercept_se": _DefaultColumn(_compute_intercept_se, Capability.INTERCEPT, _COVARIANCE),
    "slope_low": _DefaultColumn(partial(_compute_slope_limit, _LOWER), None, _COVARIANCE),
    "slope_high": _DefaultColumn(partial(_compute_slope_limit, _UPPER), None, _COVARIANCE),
    "t_value": _DefaultColumn(_compute_slope_t_value, Capability.TEST, _COVARIANCE),
    "p_value": _DefaultColumn(_compute_slope_p_value, Capability.TEST, _COVARIANCE),
    "r_squared": _DefaultColumn(
        lambda r: r["ssr"] / (r["ssr"] + r.ols.stats.sse), Capability.CORRELATION
    ),
    "sigma": _DefaultColumn(lambda r: np.sqrt(r.ols.mse), Capability.SIGMA),
    "n_dropped": _DefaultColumn(lambda r: r.moments.row_counts - r["n_obs"]),
    # Indices into STATUSES. undefined_se is known only from the covariance.
    "fit_status": _DefaultColumn(lambda r: r.status, None, _COVARIANCE),
    # Added to the default table by an option.
    "x_unit": _DefaultColumn(_get_x_codes, Capability.TIME_X),
    "x_origin": _DefaultColumn(_get_x_codes, Capability.TIME_X),
    "growth": _DefaultColumn(partial(_compute_growth, "slope"), Capability.GROWTH),
    "growth_low": _DefaultColumn(
        partial(_compute_growth, "slope_low"), Capability.GROWTH, _COVARIANCE
    ),
    "growth_high": _DefaultColumn(
        partial(_compute_growth, "slope_high"), Capability.GROWTH, _COVARIANCE
    ),
    "doubling": _DefaultColumn(
        lambda r: math.log(2) / _compute_log_growth_rate("slope", r), Capability.GROWTH
    ),
    "n_levels": _DefaultColumn(lambda r: np.array(r.n_levels), Capability.FIXED_EFFECTS),
    "n_clusters": _DefaultColumn(
        lambda r: np.array(r.n_clusters), Capability.CLUSTERS, _COVARIANCE
    ),
    "df_test": FitColumn(
        lambda r: r.require_inference().df.copy(),
        Capability.T_DISTRIBUTION,
        _COVARIANCE,
        default=Capability.ADJUSTED_DF,
    ),
    "chi_squared": _DefaultColumn(lambda r: r.ols.stats.sse.copy(), Capability.KNOWN_VARIANCE),
    "chi_squared_p": _DefaultColumn(_compute_chi_squared_p_value, Capability.KNOWN_VARIANCE),
    "p_adjusted": _DefaultColumn(
        lambda r: adjust_p_values(r["p_value"], r.options.adjust or "none"),
        Capability.ADJUSTED_P_VALUES,
        _COVARIANCE,
    ),
    **{
        name: _DefaultColumn(
            partial(_get_shrunk_column, index),
            Capability.SHRINKAGE,
            _COVARIANCE | Output.CLUSTER_SCORES,
        )
        for index, name in enumerate(SHRUNK_COLUMNS)
    },
    # Only on request.
    "doubling_low": FitColumn(
        partial(_compute_doubling_limit, _LOWER), Capability.GROWTH, _COVARIANCE
    ),
    "doubling_high": FitColumn(
        partial(_compute_doubling_limit, _UPPER), Capability.GROWTH, _COVARIANCE
    ),
    "intercept_low": FitColumn(
        partial(_compute_intercept_limit, _LOWER), Capability.INTERCEPT, _COVARIANCE
    ),
    "intercept_high": FitColumn(
        partial(_compute_intercept_limit, _UPPER), Capability.INTERCEPT, _COVARIANCE
    ),
    "intercept_t_value": FitColumn(
        _compute_intercept_t_value, Capability.INTERCEPT_TEST, _COVARIANCE
    ),
    "intercept_p_value": FitColumn(
        _compute_intercept_p_value, Capability.INTERCEPT_TEST, _COVARIANCE
    ),
    "r": FitColumn(lambda r: np.copysign(np.sqrt(r["r_squared"]), r.slope), Capability.CORRELATION),
    "r_low": FitColumn(
        partial(_compute_correlation_limit, _LOWER), Capability.CORRELATION_INTERVAL
    ),
    "r_high": FitColumn(
        partial(_compute_correlation_limit, _UPPER), Capability.CORRELATION_INTERVAL
    ),
    "adj_r_squared": FitColumn(lambda r: r["r_squared"] - r.ols.mse / r["sst"], Capability.OLS),
    "f_value": FitColumn(lambda r: r["ssr"] / r.ols.mse, Capability.ESTIMATED_VARIANCE),
    "df_resid": FitColumn(lambda r: np.maximum(r["n_obs"] - r.n_coefficients, 0)),
    "sse": FitColumn(lambda r: r.ols.stats.sse.copy(), Capability.OLS),
    "ssr": FitColumn(lambda r: r.ols.stats.ssr, Capability.OLS),
    "sst": FitColumn(_compute_sst),
    "x_mean": FitColumn(_compute_x_mean),
    "y_mean": FitColumn(_compute_y_mean),
    "sxx": FitColumn(_compute_sxx),
    "log_lik": FitColumn(_compute_log_likelihood, Capability.ESTIMATED_VARIANCE, _LIKELIHOOD),
    "aic": FitColumn(
        lambda r: _compute_information_criterion(r, 2), Capability.ESTIMATED_VARIANCE, _LIKELIHOOD
    ),
    "bic": FitColumn(
        lambda r: _compute_information_criterion(r, np.log(r.data_stats.n)),
        Capability.ESTIMATED_VARIANCE,
        _LIKELIHOOD,
    ),
}
