"""Flags for what a call requests and for what its model provides."""

from enum import Flag, auto


class Output(Flag):
    """Optional outputs of a fit. Each costs time, and on Dask possibly a pass or a shuffle."""

    NONE = 0
    COVARIANCE = auto()
    LIKELIHOOD = auto()
    X_RANGE = auto()
    FORECAST_INDEX = auto()
    # With COVARIANCE: the per-cluster scores, from which the covariance of two slopes follows.
    CLUSTER_SCORES = auto()


class Capability(Flag):
    """Properties of an estimator or a model, which determine the available columns."""

    NONE = 0
    # Declared by an estimator.
    TEST = auto()  # a hypothesis test of the slope
    T_DISTRIBUTION = auto()  # whose statistic follows Student's t
    OLS = auto()
    CORRELATION = auto()
    SIGMA = auto()
    # Declared by an estimator, or for OLS derived from the options.
    ADJUSTED_DF = auto()  # the test's degrees of freedom differ from the residuals'
    KNOWN_VARIANCE = auto()
    # Derived from the options and the dtype of x.
    ESTIMATED_VARIANCE = auto()
    CORRELATION_INTERVAL = auto()
    INTERCEPT = auto()
    INTERCEPT_TEST = auto()
    FIXED_EFFECTS = auto()
    SEASONS = auto()
    CLUSTERS = auto()
    GROWTH = auto()
    ADJUSTED_P_VALUES = auto()
    SHRINKAGE = auto()
    TIME_X = auto()
