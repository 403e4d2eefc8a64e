"""The estimators, one for each value of the `method` option."""

from .ar1 import AR1
from .base import OLS, Estimator
from .deming import DEMING
from .passing_bablok import PASSING_BABLOK
from .quantile import QUANTILE
from .sma import SMA
from .theil_sen import THEIL_SEN
from .york import YORK

ESTIMATORS: dict[str, Estimator] = {
    estimator.name: estimator
    for estimator in (OLS, AR1, DEMING, PASSING_BABLOK, QUANTILE, SMA, THEIL_SEN, YORK)
}
