"""The validated options of one call."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._typing import FloatArray
from . import declarations, plot_declarations


class Options(
    declarations.AugmentOptions,
    declarations.WideFitOptions,
    declarations.CompareOptions,
    declarations.AheadOptions,
    declarations.AlphaOptions,
    declarations.AtOptions,
    declarations.EffectSizeOptions,
    declarations.ReplicatesOptions,
    plot_declarations.PlotResidualsOptions,
    plot_declarations.FittedLineOptions,
    plot_declarations.RankingOptions,
):
    """The validated options of one call, as typed attributes.

    Passed values are instance attributes, and defaults are inherited from the declarations. Shared
    code can therefore read any option that has a default, whichever function was called.
    """

    # Arguments whose validated form differs from the declared type.
    x: Any
    y: Any
    window: Any
    quantile: float | tuple[float, ...] | None  # type: ignore[assignment]
    slope: FloatArray
    # The `adjust` and `at` arguments of `contrasts`.
    adjust_contrasts: str
    contrast_x: Any

    def __init__(self, values: Mapping[str, Any], **overrides: Any) -> None:
        self.__dict__.update(values, **overrides)

    def is_set(self, name: str) -> bool:
        """Return whether option `name` has a value other than its default."""
        return getattr(self, name) is not getattr(Options, name)

    def replace(self, **changes: Any) -> Options:
        """Return a copy with `changes` applied."""
        return Options(self.__dict__, **changes)
