"""The interface of an estimator: its input, its result and its declaration."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from ..._grouping.segments import Segments
from ..._jit.dispatcher import to_read_only
from ..._options.option import Options
from ..._typing import FloatArray, IntArray
from ..flags import Capability
from ..forecast import AR1ForecastState
from ..ols_stats import SufficientStatsArray


class EstimatorInput(NamedTuple):
    """The non-missing rows of a batch of groups, on the fitting scale.

    Every group has an OLS slope. A group has one line, or with `within` or `season` one per level.

    Attributes
    ----------
    x, y, weights, xerr, yerr : float64 arrays of shape (n_rows,)
        `x_offset` and `y_offset` have been subtracted without rounding error.
    groups, lines : Segments
        The rows of each group and of each line. If the estimator has `requires_time_order`, rows
        are in time order, so only the sizes of `lines` apply.
    compute_covariance : bool
        If False, the result's inference fields may be omitted.
    total_row_count : int
        Rows in the whole call; the basis of a kernel's `estimated_cost`.
    ols : SufficientStatsArray of shape (n_groups,)
    x_offset, y_offset, origin : float64 arrays of shape (n_groups,)
    unit : float
        The change in x to which the reported slope refers.
    line_codes : int64 array of shape (n_rows,), optional
        With `within` or `season`: each row's line, numbered across all groups.
    cycles : int64 array of shape (n_rows,), optional
        With `season`: each row's cycle, such as the year, from 0 in each group.
    elapsed_periods : float64 array of shape (n_rows,), optional
        With `requires_time_order`: periods since the previous row; 0 in a group's first row.
    """

    x: FloatArray
    y: FloatArray
    weights: FloatArray | None
    xerr: FloatArray | None
    yerr: FloatArray | None
    groups: Segments
    lines: Segments
    options: Options
    compute_covariance: bool
    total_row_count: int
    ols: SufficientStatsArray
    x_offset: FloatArray
    y_offset: FloatArray
    origin: FloatArray
    unit: float
    line_codes: IntArray | None = None
    cycles: IntArray | None = None
    elapsed_periods: FloatArray | None = None

    @property
    def n(self) -> FloatArray:
        """The row count of each group, as float64."""
        return self.groups.sizes.astype(np.float64)

    @property
    def group_lines(self) -> Segments:
        """The lines of each group."""
        return Segments(to_read_only(self.lines.offsets.searchsorted(self.groups.offsets)))

    @property
    def periods(self) -> FloatArray:
        """`elapsed_periods`. Raises RuntimeError if the estimator did not request them."""
        if self.elapsed_periods is None:
            raise RuntimeError("elapsed_periods is None: declare requires_time_order=True.")
        return self.elapsed_periods

    def compute_ols_deviations(self) -> tuple[FloatArray, FloatArray]:
        """Return each row's x minus the group mean, and its OLS residual."""
        ols, groups = self.ols, self.groups
        dx = self.x - groups.repeat(ols.x)
        return dx, self.y - groups.repeat(ols.y) - groups.repeat(ols.slope) * dx

    def compute_scale_factors(self) -> tuple[FloatArray, FloatArray]:
        """Return divisors of x and y that bring each group's sums of squares near 1.

        A scaled slope can be squared without overflow. The divisors are powers of two, so scaling
        is exact. A constant y has the divisor 1.
        """
        x_norm = np.sqrt(self.ols.sxx)
        y_norm = np.hypot(self.ols.slope * x_norm, np.sqrt(self.ols.sse))
        return np.ldexp(1.0, np.frexp(x_norm)[1]), np.ldexp(1.0, np.frexp(y_norm)[1])


class EstimatorResult(NamedTuple):
    """An estimator's result for a batch. `slope` is NaN where it is undefined.

    (x, y) is a point on the line. `x`, `y`, `fitted_se`, `center_offset` and `band_*` have shape
    (n_lines,). `slope_limits`, `intercept_limits` and `test` (statistic, degrees of freedom) have
    shape (2, n_groups), and the other arrays (n_groups,). `LineCovariance` and `SlopeInference`
    define the inference fields.
    """

    x: FloatArray
    y: FloatArray
    slope: FloatArray
    slope_se: FloatArray | None = None
    fitted_se: FloatArray | None = None
    df: FloatArray | None = None
    center_offset: FloatArray | None = None
    sigma: FloatArray | None = None
    slope_limits: FloatArray | None = None
    intercept_limits: FloatArray | None = None
    test: FloatArray | None = None
    # Used for the confidence band and the intercept, if they differ from `slope_se` and `df`.
    band_slope_se: FloatArray | None = None
    band_df: FloatArray | None = None
    # The degrees of freedom of `sigma`, if they differ from `df`.
    sigma_df: FloatArray | None = None
    forecast: AR1ForecastState | None = None
    # Each group's index into `Estimator.procedures`. None means 0.
    procedure: IntArray | None = None
    # `Estimator.extra_columns`, and any standard columns of `fit` that the estimator overrides.
    columns: Mapping[str, FloatArray] = {}


def _get_default_min_rows(options: Options, n_coefficients: Any) -> Any:
    return n_coefficients + 1


class Estimator(NamedTuple):
    """The declaration of one value of `method`: its fit function, options and columns."""

    name: str
    # Display names of the line, and of the inference procedures from which each fit uses one.
    title: str
    procedures: tuple[str, ...]
    fit: Callable[[EstimatorInput], EstimatorResult] | None
    # Options beyond those common to all estimators.
    supported_options: tuple[str, ...] = ()
    required_options: tuple[str, ...] = ()
    capabilities: Capability = Capability.TEST | Capability.T_DISTRIBUTION
    extra_columns: tuple[str, ...] = ()
    requires_time_order: bool = False
    # Whether `xerr` and `yerr` must be constant within each group.
    requires_constant_errors: bool = False
    # Assumption violations reported by `diagnose` that do not invalidate the fit.
    robust_to: tuple[str, ...] = ()
    # Selects the wording of `summary`. A symmetric line is invariant to swapping x and y.
    kind: Literal["general", "quantile", "median of pairs", "symmetric"] = "general"
    # Maps (options, n_coefficients) to the minimum row count for standard errors.
    get_min_rows: Callable[[Options, Any], Any] = _get_default_min_rows
    # Whether the slope is undefined at zero correlation, which alone determines its sign.
    requires_correlation: bool = False
    # Whether the errors are modelled as AR(1), with the autocorrelation in the column `rho`.
    has_ar1_errors: bool = False
    # The declaration that replaces this one for each supported value of `se`.
    se_variants: Mapping[str, Estimator] = {}

    @property
    def time_order_option(self) -> str:
        """The option to which error messages attribute `requires_time_order`."""
        return f"method={self.name!r}" if self.has_ar1_errors else "se='AR1'"

    def with_se_variant(self, se: str, **overrides: Any) -> Estimator:
        """Return a copy that supports `se`, for which `overrides` replace its fields."""
        variants = {**self.se_variants, se: self._replace(**overrides)}
        return self._replace(se_variants=variants)


OLS = Estimator(
    "ols",
    "least squares",
    (),
    None,
    supported_options=(
        "intercept",
        "weights",
        "yerr",
        "within",
        "season",
        "controls",
        "se",
        "lags",
        "cluster",
        "equal_var",
    ),
    capabilities=Capability.TEST
    | Capability.T_DISTRIBUTION
    | Capability.OLS
    | Capability.CORRELATION
    | Capability.SIGMA,
)
