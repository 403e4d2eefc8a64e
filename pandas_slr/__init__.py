"""Simple linear regression as a pandas accessor.

Importing the package adds `.slr` to every DataFrame and Series, and to their GroupBys.
"""

from typing import TYPE_CHECKING

from . import datasets
from ._accessor import register_accessor as _register_accessor
from ._options.signature import PUBLIC_FUNCTIONS as _PUBLIC_FUNCTIONS
from ._warnings import FitWarning

if TYPE_CHECKING:
    # Editors and type checkers read the full signatures from a generated stub.
    from ._signatures import (
        anova,
        augment,
        calibrate,
        coefficients,
        compare,
        contrasts,
        diagnose,
        expanding,
        fit,
        plot,
        plot_diagnostics,
        plot_residuals,
        plot_rolling,
        plot_slopes,
        power,
        predict,
        rolling,
        summary,
    )
else:
    from ._plotting.functions import (
        plot,
        plot_diagnostics,
        plot_residuals,
        plot_rolling,
        plot_slopes,
    )
    from ._tables.anova import anova
    from ._tables.augment import augment
    from ._tables.calibrate import calibrate
    from ._tables.coefficients import coefficients
    from ._tables.compare import compare
    from ._tables.contrasts import contrasts
    from ._tables.diagnose import diagnose
    from ._tables.expanding import expanding
    from ._tables.fit import fit
    from ._tables.power import power
    from ._tables.predict import predict
    from ._tables.rolling import rolling
    from ._tables.summary import summary

__version__ = "0.4.0"

__all__ = [
    "FitWarning",
    "anova",
    "augment",
    "calibrate",
    "coefficients",
    "compare",
    "contrasts",
    "datasets",
    "diagnose",
    "expanding",
    "fit",
    "plot",
    "plot_diagnostics",
    "plot_residuals",
    "plot_rolling",
    "plot_slopes",
    "power",
    "predict",
    "rolling",
    "summary",
]

_register_accessor(*(globals()[name] for name in _PUBLIC_FUNCTIONS))
