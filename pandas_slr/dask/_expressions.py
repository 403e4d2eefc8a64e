"""Dask expressions that keep per-row results aligned with their source frame.

In `frame.assign(slope=result["slope"])`, Dask pairs partition i of the frame with partition i of
the result. That is correct only if both come from the same tasks. But the optimizer rewrites each
use of a frame independently, and three rewrites break the pairing:

- Column projection can differ between the uses. That changes how many Parquet files form a
  partition, and it repeats a shuffle, which then orders the rows differently.
- Predicate pushdown computes the result from the rows before an earlier filter.
- `head`, `tail`, `loc` and `partitions` sort or shuffle the selected rows again.

`_OptimizationBarrier` prevents the first two, and `_SelectedResults` mirrors the third. Dask's
public API can do neither, nor declare that a shuffled result is co-aligned with its source. Only
this module subclasses Dask's expressions; their underscore-prefixed methods are Dask's hooks.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar

import dask.dataframe as dd
import pandas as pd
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._cumulative import CumulativeAggregations
from dask.dataframe.dask_expr._expr import (
    Assign,
    Blockwise,
    Expr,
    Fused,
    Head,
    Partitions,
    Projection,
    Tail,
    _DelayedExpr,
)
from dask.dataframe.dask_expr._merge import HashJoinP2P, Merge
from dask.dataframe.dask_expr._shuffle import BaseSetIndexSortValues
from dask.dataframe.dask_expr.io import IO, FusedIO
from dask.task_spec import List, Task, TaskRef

from ._arguments import is_temporary_label
from ._row_matching import find_candidates, match_results


def build_result_collection(
    frame: Any, compute: Callable[[Any], Any], meta: pd.DataFrame, is_elementwise: bool
) -> Any:
    """Wrap `compute(frame)` in an expression that Dask pairs with `frame` by partition."""
    barrier = _OptimizationBarrier(_project_user_columns(frame.expr))
    expr_type = _ElementwiseResults if is_elementwise else _ShuffledResults
    return new_collection(expr_type(frame.expr, barrier, compute, meta.iloc[:0]))


def _project_user_columns(frame: Any) -> Any:
    """Return the user's columns of `frame`, from before any temporary column was assigned."""
    user_labels = [label for label in frame.columns if not is_temporary_label(label)]
    while isinstance(frame, Assign | Projection) and any(map(is_temporary_label, frame.columns)):
        frame = frame.frame
    return Projection(frame, user_labels)


def _is_partitioned_by(frame: Any, expr_types: type | tuple[type, ...]) -> bool:
    """Return True if the last expression that repartitions `frame` is one of `expr_types`."""
    while isinstance(frame, Blockwise | CumulativeAggregations) and not isinstance(frame, IO):
        frame = frame.dependencies()[0]
    return isinstance(frame, expr_types)


def _replace_subexpressions(expr: Any, replacements: dict[str, Any]) -> Any:
    """Return `expr` with `replacements` (keyed by name) applied, rebuilding each node only once."""
    if expr._name not in replacements:
        operands = [
            _replace_subexpressions(operand, replacements) if isinstance(operand, Expr) else operand
            for operand in expr.operands
        ]
        is_changed = any(new is not old for new, old in zip(operands, expr.operands, strict=True))
        if isinstance(expr, Fused):  # its first operand lists the fused expressions
            operands[0] = [_replace_subexpressions(inner, replacements) for inner in expr.exprs]
            is_changed |= any(
                new is not old for new, old in zip(operands[0], expr.exprs, strict=True)
            )
        replacements[expr._name] = type(expr)(*operands) if is_changed else expr
    return replacements[expr._name]


class _OptimizationBarrier(_DelayedExpr):  # type: ignore[misc]
    """A dependent of `frame` that has no tasks, but stops the optimizer from rewriting it.

    It requests all columns, so all uses of `frame` share one read. Dask also pushes a filter down
    only if its predicate is the sole other dependent. It does not search delayed expressions for
    the predicate, so the barrier counts as an additional dependent.
    """

    _parameters: ClassVar = ["frame"]
    _meta = None

    def __str__(self) -> str:
        return f"OptimizationBarrier({self.frame})"

    @functools.cached_property
    def _name(self) -> str:
        return f"barrier-{self.deterministic_token}"

    @property
    def _projection_columns(self) -> list[Hashable]:
        return self.frame.columns

    def _layer(self) -> dict[Any, Any]:
        return {}


class _BarrierExpr(Expr):  # type: ignore[misc]
    """An expression with the rows of its `frame`, and a `barrier` on the user's columns."""

    @property
    def _projection_columns(self) -> list[Hashable]:
        return self.frame.columns

    def _divisions(self) -> Any:
        return self.frame.divisions

    def _substitute(self, old: Any, new: Any, _seen: set[str]) -> Any:
        # Dask rebuilds a node once per path to it, and these expressions multiply the paths.
        if not isinstance(old, Expr):
            return super()._substitute(old, new, _seen)
        # `_seen` is the same object throughout one substitution.
        if self._last_substitution.get("seen") is not _seen:
            self._last_substitution.update(
                seen=_seen, result=_replace_subexpressions(self, {old._name: new})
            )
        return self._last_substitution["result"]

    @functools.cached_property
    def _last_substitution(self) -> dict[str, Any]:
        return {}

    def __dask_graph__(self) -> Any:
        # Dask may call this on a third-party expression before lowering it.
        return Expr.__dask_graph__(self.lower_completely())


class _AlignedResults(_BarrierExpr, CumulativeAggregations):  # type: ignore[misc]
    """Per-row results before lowering.

    Like a cumulative sum, they have the rows of `frame` but depend on other partitions. That is the
    only such expression type that Dask treats as co-aligned with its source.
    """

    _parameters: ClassVar = ["frame", "barrier", "compute", "meta"]
    # Dask has shortcuts for the head or tail of these, which may return rows of any partition.
    _HEAD_TAIL_SHORTCUTS: ClassVar[tuple[type, ...]] = (BaseSetIndexSortValues, Merge)

    @functools.cached_property
    def _meta(self) -> pd.DataFrame:
        return self.operand("meta")

    def _simplify_up(self, parent: Any, dependents: Any) -> Any:
        if isinstance(parent, Partitions):
            return _push_down_selection(parent, self)
        if isinstance(parent, Head | Tail) and _is_partitioned_by(
            self.frame, self._HEAD_TAIL_SHORTCUTS
        ):
            return _push_down_selection(parent, self)
        return None


class _ShuffledResults(_AlignedResults):
    """Results whose computation may shuffle rows between partitions."""

    def lower_once(self, lowered: dict[str, Any]) -> Any:
        if self._name not in lowered:
            # Halfway through its lowering, set_index reports a wrong number of partitions.
            frame = self.frame
            while (lowered_frame := frame.lower_once(lowered))._name != frame._name:
                frame = lowered_frame
            results = self.operand("compute")(new_collection(frame))
            lowered[self._name] = _LoweredResults(frame, self.barrier, results.expr)
        return lowered[self._name]


class _ElementwiseResults(_AlignedResults):
    """Results that lower to blockwise expressions, which Dask can fuse with the read."""

    # The shortcut for a merge is taken after lowering, and so includes the results.
    _HEAD_TAIL_SHORTCUTS = (BaseSetIndexSortValues,)

    def _lower(self) -> Any:
        results = self.operand("compute")(new_collection(self.frame))
        # A barrier would prevent fusion. But Dask does not combine two filters if the second
        # depends on a reduction, so a dummy reduction keeps filtered-out rows from `compute`.
        any_reduction = dd.from_pandas(pd.Series([0]), npartitions=1).sum()
        return results.map_partitions(
            _return_partition, any_reduction, meta=self._meta, enforce_metadata=False
        ).expr


def _return_partition(partition: pd.DataFrame, unused: Any) -> pd.DataFrame:
    return partition


class _LoweredResults(_BarrierExpr):
    """The lowered results, with the divisions of `frame`."""

    _parameters: ClassVar = ["frame", "barrier", "results"]

    @property
    def _meta(self) -> pd.DataFrame:
        return self.results._meta

    def _simplify_up(self, parent: Any, dependents: Any) -> Any:
        # Lowering turns head, tail and loc into a partition selection.
        return _push_down_selection(parent, self) if isinstance(parent, Partitions) else None

    def _layer(self) -> dict[Any, Any]:
        return {(self._name, i): (self.results._name, i) for i in range(self.npartitions)}


def _push_down_selection(selector: Any, results: Any) -> Any:
    """Rewrite `selector(results)` so that it selects from the source frame instead."""
    source = results.barrier.frame
    selection = selector.substitute_parameters({"frame": source})
    partitions = list(selector.partitions) if isinstance(selector, Partitions) else None
    if _is_partitioned_by(source, HashJoinP2P) and selection.npartitions == 1:
        partitions = None  # for one output partition, this merge returns the rows of all
    is_tail = isinstance(selector, Tail)
    return _SelectedResults(
        selection, _OptimizationBarrier(selection), source, results, partitions, is_tail
    )


class _SelectedResults(_BarrierExpr):
    """The results for `frame`, a selection of the rows of `source` in any order.

    The optimizer rewrites `frame` as it rewrites the same selection of the user's frame, so the two
    are aligned. Each row is then looked up by value in `source`: in its original partition if
    `partitions` is not None, and otherwise in all partitions.
    """

    _parameters: ClassVar = ["frame", "barrier", "source", "results", "partitions", "is_tail"]

    @property
    def _meta(self) -> pd.DataFrame:
        return self.results._meta

    def rewrite(self, kind: str, rewritten: Any) -> Any:
        # Tuning fuses small files into one partition. But `partitions` indexes the files, so those
        # of `source` must not be fused.
        if kind == "tune" and self.partitions and _is_partitioned_by(self.source, IO):
            selection = _OptimizationBarrier(self.frame).rewrite(kind, rewritten)
            return self.substitute_parameters({"frame": selection.frame, "barrier": selection})
        return super().rewrite(kind, rewritten)

    def _layer(self) -> dict[Any, Any]:
        tasks = []
        for i, partitions in enumerate(self._list_source_partitions()):
            selection = TaskRef((self.frame._name, i))
            searches = []
            for j in partitions:
                rows, results = TaskRef((self.source._name, j)), TaskRef((self.results._name, j))
                key = (f"search-{self._name}", i, j)
                searches.append(Task(key, find_candidates, selection, rows, results))
            candidates = List(*(search.ref() for search in searches))
            match = Task((self._name, i), match_results, selection, candidates, self.is_tail)
            tasks += [*searches, match]
        return {task.key: task for task in tasks}

    def _list_source_partitions(self) -> list[Sequence[int]]:
        """List, for each partition of `frame`, the partitions of `source` that hold its rows."""
        if self.partitions is None:
            return [range(self.source.npartitions)]
        if self.npartitions == len(self.partitions):
            return [[partition] for partition in self.partitions]
        reader = next(expr for expr in self.frame.walk() if isinstance(expr, FusedIO))
        files = iter(self.partitions)
        return [[next(files) for _ in bucket] for bucket in reader._fusion_buckets]
