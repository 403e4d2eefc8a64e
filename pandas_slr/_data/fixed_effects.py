"""Absorb the group means, one fixed effect, or two additive fixed effects.

Given the second key's effects g, the first key's are the level means of the data minus g.
Substituting them into the normal equations gives (W₂ − Nᵀ W₁⁻¹ N) g = r, where N holds the weight
of each pair of levels, W₁ and W₂ the weight of each level, and r the second key's sums of the data
demeaned by the first key. Conjugate gradients solve it in passes over the rows, without storing N.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._caching import cached_property
from .._grouping.cells import KeyLevels
from .._grouping.totals import sum_by_code
from .._jit.dispatcher import to_read_only
from .._jit.parallel import CHUNK_SIZE, split_chunks, split_range, thread_map
from .._kernels import fixed_effects as kernels
from .._kernels.fixed_effects import N_TOTALS, SQUARES, SUMS
from .._kernels.rows import Rows
from .._typing import BoolArray, FloatArray, IntArray

MAX_ITERATIONS = 10_000
# Relative to the norm of the data demeaned by the first key.
_CONVERGENCE_TOLERANCE = 1e-14
# A sum of squares below this fraction of the sums that it was subtracted from is recomputed.
CANCELLATION_LIMIT = 1e-6
# If demeaning keeps this fraction of the squares, the means are accurate without a second pass.
_MIN_CENTERED_FRACTION = 0.01
# Sums restart after this many rows, or 64 for each level, which bounds their rounding error.
_BLOCK_SIZE = 32_768
# A factorization costs about as much as this many iterations, so it is tried only after them.
_ITERATIONS_BEFORE_FACTORIZATION = 30
# Limits on the entries that a factorization may compute or store, for each row of the data.
_MAX_PRODUCTS_PER_ROW, _MAX_BAND_ENTRIES_PER_ROW = 100, 16


class Factor(NamedTuple):
    """One key of a design. Its last level is a sentinel, so that the kernels have no branch."""

    key: KeyLevels
    codes: IntArray  # (n_rows,): the sentinel for unused rows
    # (n_rows,): the sentinel only for rows whose effects are not identified.
    identified_codes: IntArray
    weight: FloatArray  # of each level
    # Connected component of each level. Effects are identified only within a component.
    component: IntArray

    @property
    def is_observed(self) -> BoolArray:
        """Whether each level has a used row."""
        return np.append(self.weight[:-1] > 0, False)


@dataclass(frozen=True)
class FixedEffectDesign:
    """The dummies of one or two keys, whose levels are nested in `n_groups` groups.

    `first` is the key with more levels. With one key, `second` is the same object.
    """

    first: Factor
    second: Factor
    weights: FloatArray | None
    n_groups: int

    @property
    def is_two_way(self) -> bool:
        return self.first is not self.second

    def get_factor(self, key: KeyLevels) -> Factor:
        return self.first if key is self.first.key else self.second

    def sum_by_group(self, factor: Factor, level_values: FloatArray | BoolArray) -> FloatArray:
        return sum_by_code(factor.key.group, level_values[:-1], self.n_groups)

    def count_levels(self) -> IntArray:
        """Count each group's observed levels of `first` and, if `is_two_way`, of `second`."""
        factors = (self.first, self.second)[: 1 + self.is_two_way]
        counts = [self.sum_by_group(factor, factor.is_observed) for factor in factors]
        return np.sum(counts, axis=0).astype(np.int64)

    def compute_rank(self) -> IntArray:
        """Compute each group's rank. Two keys have a redundant dummy in each component."""
        if not self.is_two_way:
            return self.count_levels()
        is_root = self.second.component == np.arange(len(self.second.component))
        n_components = self.sum_by_group(self.second, self.second.is_observed & is_root)
        return self.count_levels() - n_components.astype(np.int64)

    @cached_property
    def direct_solver(self) -> Callable[[FloatArray], FloatArray] | None:
        """The result of `_factorize_normal_matrix`: a solver of the normal equations, or None."""
        return _factorize_normal_matrix(self)


class DemeanResult(NamedTuple):
    """The by-products of `demean_rows`. Sums of squares have shape (n_groups, 2), for x and y."""

    raw_squares: FloatArray
    total_squares: FloatArray  # after demeaning by the first key
    residual_squares: FloatArray
    has_converged: BoolArray  # (n_groups,)
    # Returns the sum of each row's effects on y.
    compute_y_effects: Callable[[], FloatArray]


def build_design(
    keys: Sequence[KeyLevels], n_groups: int, n_rows: int, unused: IntArray, weights: Any
) -> FixedEffectDesign:
    """Build the design of `keys`. The row indices `unused` must include those without a level."""
    keys = sorted(keys, key=lambda key: -len(key.group))
    sizes = [len(key.group) + 1 for key in keys]
    all_codes = [to_read_only(key.row_levels.read(slice(0, n_rows))) for key in keys]
    codes = [
        _assign_sentinel_level(levels, unused, size)
        for levels, size in zip(all_codes, sizes, strict=True)
    ]

    def sum_weights() -> list[FloatArray]:
        return [
            np.bincount(levels, weights, size).astype(np.float64)
            for levels, size in zip(codes, sizes, strict=True)
        ]

    tasks: list[Callable[[], Any]] = [sum_weights, lambda: _find_components(codes, sizes)]
    level_weights, components = thread_map(lambda task: task(), tasks, parallel=n_rows > CHUNK_SIZE)

    # Unused rows are demeaned too, where their effects are identified.
    first, second = all_codes[0][unused], all_codes[-1][unused]
    unidentified = unused[(components[0][first] != components[-1][second]) | ((first | second) < 0)]
    factors = [
        Factor(
            key,
            codes[i],
            _assign_sentinel_level(all_codes[i], unidentified, sizes[i]),
            level_weights[i],
            components[i],
        )
        for i, key in enumerate(keys)
    ]
    return FixedEffectDesign(factors[0], factors[-1], weights, n_groups)


def demean_rows(design: FixedEffectDesign, rows: Rows, out: Sequence[FloatArray]) -> DemeanResult:
    """Write x and y of `rows`, minus their fixed effects, into the two arrays of `out`."""
    first, second, n_rows = design.first, design.second, len(rows.x)
    # The effect tables are in the layout of `_kernels/fixed_effects.py`.
    first_effects, second_effects = np.zeros((len(first.weight), 4)), None

    def sum_by_level(target: Factor, effects: FloatArray | None) -> FloatArray:
        """Sum the rows, minus `effects` and `second_effects`, by the levels of `target`."""

        def accumulate(part: slice, totals: FloatArray) -> None:
            inputs = slice_rows(rows, part), first.codes[part], second.codes[part]
            kernels.sum_demeaned(
                *inputs, effects, second_effects, target.codes[part], totals, estimated_cost=n_rows
            )

        return sum_in_parts(accumulate, n_rows, (len(target.weight), N_TOTALS))

    def update_means(is_first_pass: bool = False) -> list[FloatArray]:
        """Add the remaining level means to `first_effects`; return the squares before and after."""
        totals = sum_by_level(first, None if is_first_pass else first_effects)
        means = totals[:, SUMS] / np.where(first.weight == 0, 1.0, first.weight)[:, None]
        first_effects[:, slice(0, 2) if is_first_pass else slice(2, 4)] += means
        squares = totals[:, SQUARES], totals[:, SQUARES] - means * totals[:, SUMS]
        return [design.sum_by_group(first, values) for values in squares]

    raw_squares, total_squares = update_means(is_first_pass=True)
    residual_squares = total_squares
    if not (total_squares >= _MIN_CENTERED_FRACTION * raw_squares).all():
        total_squares, residual_squares = update_means()
    has_converged = np.ones(design.n_groups, np.bool_)
    if design.is_two_way:
        centered = sum_by_level(second, first_effects)
        second_effects, is_solved = _solve_normal_equations(
            design, centered[:, SUMS], centered[:, SQUARES]
        )
        second_effects[~second.is_observed] = np.nan
        has_converged = design.sum_by_group(second, ~is_solved) == 0
        _, residual_squares = update_means()
    if (residual_squares < CANCELLATION_LIMIT * total_squares).any():
        _, residual_squares = update_means()
    first_effects[~first.is_observed] = np.nan

    def write_part(part: slice) -> None:
        codes = first.identified_codes[part], second.identified_codes[part]
        outputs = out[0][part], out[1][part]
        kernels.write_demeaned(
            slice_rows(rows, part),
            *codes,
            first_effects,
            second_effects,
            *outputs,
            estimated_cost=n_rows,
        )

    def compute_y_effects() -> FloatArray:
        effects = (first_effects[:, 1] + first_effects[:, 3])[first.identified_codes]
        if second_effects is not None:
            effects += second_effects[second.identified_codes, 1]
        return effects

    thread_map(write_part, split_range(n_rows))
    return DemeanResult(
        raw_squares, total_squares, residual_squares, has_converged, compute_y_effects
    )


def _solve_normal_equations(
    design: FixedEffectDesign, right_side: FloatArray, squares: FloatArray
) -> tuple[FloatArray, BoolArray]:
    """Return the effects of `design.second` on x and y, and each level's convergence flag.

    This is the conjugate gradient method, with separate step sizes for each connected component.
    Its preconditioner is W₂. Where levels form a chain, as in a rotating panel, that requires
    about one iteration per level, so after `_ITERATIONS_BEFORE_FACTORIZATION` iterations it
    restarts with `design.direct_solver`. `right_side` and `squares` have shape (n_levels, 2).
    """
    components, weight = design.second.component, design.second.weight[:, None]
    size, solver = len(components), None

    def sum_by_component(values: FloatArray) -> FloatArray:
        return sum_by_code(components, values, size)[components]

    component_weight = sum_by_component(weight)
    tolerance = _CONVERGENCE_TOLERANCE**2 * sum_by_component(squares)
    effects, direction, residual = np.zeros((size, 2)), np.zeros((size, 2)), right_side.copy()
    residual[-1], previous_norm = 0.0, np.full((size, 2), np.inf)
    is_active = np.ones((size, 2), np.bool_)
    for iteration in range(MAX_ITERATIONS):
        if iteration == _ITERATIONS_BEFORE_FACTORIZATION and (solver := design.direct_solver):
            previous_norm[:] = np.inf
        # Project out the null space (a constant per component), where rounding error accumulates.
        residual -= weight * sum_by_component(residual) / component_weight
        scaled = solver(np.where(is_active, residual, 0.0)) if solver else residual / weight
        norm = sum_by_component(residual * scaled)
        is_active &= norm > tolerance  # NaN stops too: such a fit gets its status elsewhere
        if not is_active.any():
            break
        direction = np.where(is_active, scaled + norm / previous_norm * direction, 0.0)
        product = _apply_normal_matrix(design, direction)
        step = np.where(is_active, norm / sum_by_component(direction * product), 0.0)
        effects += step * direction
        residual -= step * product
        previous_norm = norm
    return effects, ~(is_active[:, 0] | is_active[:, 1])


def _apply_normal_matrix(design: FixedEffectDesign, effects: FloatArray) -> FloatArray:
    """Multiply `effects`, those of `design.second`, by W₂ − Nᵀ W₁⁻¹ N."""
    first, second, n_rows = design.first, design.second, len(design.first.codes)

    def sum_effects(source: Factor, values: FloatArray, target: Factor) -> FloatArray:
        def accumulate_part(part: slice, out: FloatArray) -> None:
            weights = None if design.weights is None else design.weights[part]
            kernels.sum_effects(
                weights, source.codes[part], values, target.codes[part], out, estimated_cost=n_rows
            )

        return sum_in_parts(accumulate_part, n_rows, (len(target.weight), 2))

    first_means = sum_effects(second, effects, first) / first.weight[:, None]
    return second.weight[:, None] * effects - sum_effects(first, first_means, second)


def build_pair_weights(design: FixedEffectDesign, indices: IntArray) -> tuple[Any, Any]:
    """Return N and W₁⁻¹ N of `design` as sparse matrices, for the rows at `indices`."""
    from scipy import sparse  # slow to import

    first, second = design.first, design.second
    weights = np.ones(len(indices)) if design.weights is None else design.weights[indices]
    shape = len(first.weight), len(second.weight)
    pairs = sparse.csr_array((weights, (first.codes[indices], second.codes[indices])), shape)
    fractions = pairs.copy()
    fractions.data /= np.repeat(first.weight, np.diff(pairs.indptr))
    return pairs, fractions


def _factorize_normal_matrix(
    design: FixedEffectDesign,
) -> Callable[[FloatArray], FloatArray] | None:
    """Factorize W₂ − Nᵀ W₁⁻¹ N of `design` by banded Cholesky, in reverse Cuthill-McKee order.

    Unlike that of a general sparse factorization, its cost is known in advance. Return the solver,
    or None if that cost exceeds `_MAX_PRODUCTS_PER_ROW` or `_MAX_BAND_ENTRIES_PER_ROW`.
    """
    from scipy import linalg, sparse
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    first, second = design.first, design.second
    used = np.flatnonzero((first.is_observed & np.isfinite(first.weight))[first.codes])
    pairs, fractions = build_pair_weights(design, used)
    size, n_rows = len(second.weight), len(second.codes)
    if np.sum(np.diff(pairs.indptr) ** 2.0) > _MAX_PRODUCTS_PER_ROW * n_rows:
        return None
    links = sparse.csr_matrix(pairs.T @ fractions)
    order = reverse_cuthill_mckee(links, symmetric_mode=True)
    lower = sparse.tril(links[order][:, order], -1, format="coo")
    offsets = lower.row - lower.col
    if (n_bands := int(offsets.max(initial=0)) + 1) * size > _MAX_BAND_ENTRIES_PER_ROW * n_rows:
        return None
    bands = np.zeros((n_bands, size), order="F")
    bands[offsets, lower.col] = -lower.data
    # The matrix is a graph Laplacian, whose diagonal follows from its other entries without
    # cancellation. Raising it at one level of each component removes the null space, and raising
    # all of it slightly keeps the rounded pivots positive.
    degree = sum_by_code(lower.row, lower.data, size) + sum_by_code(lower.col, lower.data, size)
    is_root = second.component[order] == order
    bands[0] = np.where(degree > 0, degree * (1 + 1e-13 + is_root), 1.0)
    factor = linalg.cholesky_banded(bands, overwrite_ab=True, lower=True, check_finite=False)

    def solve(right_side: FloatArray) -> FloatArray:
        solution = np.empty_like(right_side)
        solution[order] = linalg.cho_solve_banded(
            (factor, True), right_side[order], check_finite=False
        )
        return solution

    return solve


def _find_components(codes: Sequence[IntArray], sizes: Sequence[int]) -> list[IntArray]:
    """Label each level of each key in `codes` by the smallest connected level of the last key."""
    roots = np.arange(sizes[-1], dtype=np.int64)
    if len(codes) == 1:
        return [roots]
    neighbors = np.full(sizes[0], -1, np.int64)
    kernels.connect_levels(*codes, neighbors, roots, estimated_cost=len(codes[0]) // 3)
    return [roots[neighbors], roots]


def _assign_sentinel_level(levels: IntArray, rows: IntArray, size: int) -> IntArray:
    """Return `levels` with `rows` assigned to the sentinel level, `size` − 1."""
    if not len(rows):
        return levels
    levels = levels.copy()
    levels[rows] = size - 1
    return to_read_only(levels)


def sum_in_parts(
    accumulate: Callable[[slice, FloatArray], None], n_rows: int, shape: tuple[int, ...]
) -> FloatArray:
    """Sum the tables of `shape` that `accumulate` fills for blocks of `n_rows`, in threads."""
    min_size = 64 * shape[0]

    def compute_part_table(part: slice) -> FloatArray:
        total = np.zeros(shape)
        for block in split_chunks(part, max(_BLOCK_SIZE, min_size)):
            table = total if block.start == part.start else np.zeros(shape)
            accumulate(block, table)
            if table is not total:
                total += table
        return total

    return functools.reduce(np.add, thread_map(compute_part_table, split_range(n_rows, min_size)))


def slice_rows(rows: Rows, part: slice) -> Rows:
    return Rows._make(None if values is None else values[part] for values in rows)
