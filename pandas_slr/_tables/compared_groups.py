"""Selection and labelling of the groups in `compare` and `contrasts`."""

from typing import Any

import numpy as np
import pandas as pd

from .._data.fit_index import FitIndex
from .._data.model_keys import count_keys
from .._grouping.groups import Labels
from .._options.option import Options
from .._regression.comparison.mean_slope import is_comparable
from .._regression.failed_fits import describe_failed_fits, validate_season_coverage
from .._regression.flags import Output
from .._regression.results import RegressionResults
from .._typing import BoolArray, IntArray
from .._warnings import emit_warning

# Sets of `infer_dtype` results that Arrow can store in one list.
_ARROW_COMPATIBLE_TYPES = ({"string"}, {"integer", "floating"}, {"boolean"}, {"datetime64"})


def get_comparison_outputs(function_name: str, fit_index: FitIndex, options: Options) -> Output:
    """Validate `options` of `function_name`, a group comparison; return its required outputs."""
    if not fit_index.labels.keys:
        raise ValueError(
            f"{function_name}() requires groups, but by=None. Pass `by`, or call it on a GroupBy."
        )
    if count_keys(options.cluster) > 1:
        raise ValueError(
            f"{function_name}() supports one key in `cluster`, but got two. The two-way clustered "
            "variance of a slope difference can be negative and has no known degrees of freedom. "
            "Cluster by one key and pass the other as `within`, which absorbs its common shocks."
        )
    return (
        Output.COVARIANCE if options.cluster is None else Output.COVARIANCE | Output.CLUSTER_SCORES
    )


def select_comparable_fits(results: RegressionResults) -> list[IntArray]:
    """Return the indices of comparable fits in `results` for each x and y; warn once of others."""
    validate_season_coverage(results)
    has_missing_key, is_usable = results.has_missing_key, is_comparable(results)
    _warn_excluded_fits(results, has_missing_key, is_usable)
    is_kept, fit_index = is_usable & ~has_missing_key, results.fit_index
    return [
        fit_index.ravel(np.flatnonzero(is_kept[fit_index.select_offset(offset)]), offset)
        for offset in range(fit_index.fits_per_group)
    ]


def _warn_excluded_fits(
    results: RegressionResults, has_missing_key: BoolArray, is_usable: BoolArray
) -> None:
    options, reasons = results.options, []
    if failure_text := describe_failed_fits([results], ~has_missing_key):
        reasons.append(failure_text)
    if has_missing_key.any():
        reasons.append(
            "Rows with a missing key in `by` are excluded. Use groupby(..., dropna=False) to "
            "compare them as a group."
        )
    if n_without_error := int((results.has_slope & ~is_usable & ~has_missing_key).sum()):
        reason = f"{n_without_error} fits have no positive standard error and are excluded"
        if not any(options.is_set(name) for name in ("method", "se", "yerr", "cluster")):
            reason += "; equal_var=True includes them, using the pooled σ"
        reasons.append(reason + ".")
    if reasons:
        emit_warning(" ".join(reasons))


def build_group_labels(labels: Labels) -> Any:
    """Return an array with each group's key in `labels` or, for several keys, their tuple."""
    keys = labels.values
    if len(keys) == 1:
        return keys[0].array
    tuples = pd.Series(list(zip(*keys, strict=True)), dtype=object).array
    kinds = {_infer_key_dtype(key) for key in keys}
    if not len(tuples) or any(kinds <= storable for storable in _ARROW_COMPATIBLE_TYPES):
        return tuples
    return _MixedTuples(tuples, categories=pd.Index(tuples, dtype=object, tupleize_cols=False))


def _infer_key_dtype(key: "pd.Series[Any]") -> str:
    is_categorical = isinstance(key.dtype, pd.CategoricalDtype)
    return pd.api.types.infer_dtype(key.cat.categories if is_categorical else key)


class _MixedTuples(pd.Categorical):
    """Tuples of mixed types, such as (1, "a"), that Parquet stores as lists of strings."""

    @classmethod
    def _concat_same_type(cls, to_concat: Any, axis: int = 0) -> Any:
        # Part of pandas' interface for extension arrays. A Categorical's would drop the subclass.
        return cls(super()._concat_same_type(to_concat, axis))  # type: ignore[misc]

    def __arrow_array__(self, type: Any = None) -> Any:
        import pyarrow as pa  # only Arrow calls this method

        texts = [[str(value) for value in group] for group in self.categories]
        lists = pa.array(texts, type or pa.list_(pa.string()))
        return lists.take(pa.array(self.codes, mask=self.codes < 0))
