"""Correlation between the slopes of groups that have clusters in common.

In each function, `groups` holds fit indices in ascending order.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..._typing import FloatArray, IntArray
from ..covariance.base import ClusterScores
from ..results import RegressionResults


def count_shared_clusters(results: RegressionResults, groups: IntArray) -> int:
    """Count the clusters that have used rows in more than one of the fits `groups` of `results`."""
    keys = _select_cluster_scores(results, groups).key
    return keys[keys.duplicated()].nunique()


def compute_slope_correlations(results: RegressionResults, groups: IntArray) -> FloatArray:
    """Return the correlation matrix of the slopes of `groups`; 0 without a common cluster.

    A slope's estimation error is a sum of independent cluster scores, so the covariance of two
    slopes is the sum of their score products over the common clusters.
    """
    from scipy import sparse  # slow to import, and only needed here

    scores = _select_cluster_scores(results, groups)
    cluster_codes, keys = pd.factorize(scores.key)
    standardized = sparse.csr_array(
        (
            scores.score / results.require_inference().se[scores.fit],
            (groups.searchsorted(scores.fit), cluster_codes),
        ),
        shape=(len(groups), len(keys)),
    )
    return (standardized @ standardized.T).toarray()


def _select_cluster_scores(results: RegressionResults, groups: IntArray) -> ClusterScores:
    scores = results.cluster_scores
    assert scores is not None, "cluster_scores requires Output.CLUSTER_SCORES"
    indices = np.flatnonzero(np.isin(scores.fit, groups))
    return ClusterScores(scores.fit[indices], scores.key.iloc[indices], scores.score[indices])
