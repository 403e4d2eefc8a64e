"""The closing paragraphs of `summary`: the concerns, the caveats and the recommendation."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._data.model_keys import read_model_keys
from .._diagnostics.candidate_columns import CandidateColumn
from .._diagnostics.caveats import Caveat
from .._diagnostics.diagnose import Diagnostics, is_robust_to
from .._diagnostics.messages import RESIDUAL_SHAPES
from .._diagnostics.recommendations import Recommendation, RecommendationKind, format_literal
from .._diagnostics.refit import FittedModel
from .._diagnostics.summary_diagnostics import SummaryDiagnostics
from .._diagnostics.violations import VIOLATIONS
from .._grouping.cells import find_levels
from .._kernels.status import EXACT_FIT, TOO_FEW_ROWS
from .._regression.flags import Capability
from .._regression.model_spec import ModelSpec
from .._regression.results import RegressionResults
from .._typing import BoolArray, FloatArray
from .summary_tables import CONCERN_MARKER
from .text import format_number
from .text_layout import wrap_paragraph

_INDENT = "  "
# With fewer residual degrees of freedom, the tests have almost no power.
_MIN_DF = 4
# A numeric key looks continuous if a larger fraction of its distinct values occurs only once.
_MAX_SINGLETON_FRACTION = 0.15
_PANEL_KINDS = (
    RecommendationKind.CLUSTER,
    RecommendationKind.STRUCTURE,
    RecommendationKind.SHARED_TIMES,
)
_DESCRIPTIONS = {
    "curvature": "the points bend away from the line",
    "unequal_variance": "heteroskedasticity, in which the scatter changes with x",
    "lack_of_fit": "the means of y at each x miss the line",
    "outlier": "a row lies far from the line",
    "autocorrelation": "neighbouring residuals are correlated",
    "influential": "a single row strongly affects the line (Cook's distance above 1)",
    "seasonal": "the residuals repeat with the calendar",
    "level_shift": "y moves abruptly to another level, and stays there",
    "random_walk": "the autocorrelation rho is at its bound of 1, so the residuals drift",
    "ties": "tied values leave the slope without an interval",
    "too_few_rows": "this standard error needs more rows or clusters",
    "weak_correlation": "x and y show no correlation (Pearson t test)",
}


class DiagnosticsText(NamedTuple):
    """The text that `summary` prints below the estimates."""

    # Wrapped to 80 columns. If there is a recommendation, the last begins with "Next: ".
    paragraphs: list[str]
    # The fits with a concern or a caveat, which get `CONCERN_MARKER` in a table.
    is_marked: BoolArray


def format_diagnostics(model: FittedModel, report: SummaryDiagnostics) -> DiagnosticsText:
    """Format `report`, the diagnostics of `model`."""
    _, spec, results = model
    is_single = len(results) == 1 and not results.fit_index.labels.keys
    caveats = [*_iter_overdispersion_caveats(results, spec), *report.caveats]
    masks = [*report.diagnostics.flagged.values(), *(caveat.mask for caveat in caveats)]
    is_marked = np.logical_or.reduce(masks)
    lines = [
        *_describe_violations(report.diagnostics, is_single, results.has_levels),
        *_describe_structure(report, is_single),
    ]
    paragraphs = []
    if lines:
        heading = (
            f"{CONCERN_MARKER} Concerns:" if is_marked.any() and not is_single else "Concerns:"
        )
        paragraphs.append("\n".join([heading, *(wrap_paragraph(line, _INDENT) for line in lines)]))
    elif not caveats and (text := _describe_passed_tests(model, report.diagnostics)):
        paragraphs.append(wrap_paragraph(text))
    for mask, text in caveats:
        paragraphs.append(
            wrap_paragraph(
                text if is_single else f"{CONCERN_MARKER} {text} ({_format_count(mask)})"
            )
        )
    if recommendation := report.recommendation:
        if note := _describe_changed_estimand(recommendation):
            paragraphs.append(wrap_paragraph(note))
        # An update stays on one line, however long, so that it can be copied or parsed.
        line = f"Next: {recommendation.text}"
        paragraphs.append(line if recommendation.update else wrap_paragraph(line))
    elif lines and not is_single:
        paragraphs.append("No one step suits these fits. diagnose has advice for each.")
    return DiagnosticsText(paragraphs, is_marked)


def describe_within_keys(model: FittedModel) -> list[str]:
    """Describe the `within` keys of `model` that have singleton levels or continuous values."""
    return [*_describe_singleton_levels(model), *_describe_continuous_keys(model)]


def _describe_continuous_keys(model: FittedModel) -> Iterator[str]:
    """Yield a hint to use `controls` for each `within` key of `model` that appears continuous."""
    data, spec, _ = model
    if data.options.within is None or not spec.is_ols:
        return
    for key in read_model_keys(data.frame, data.options)[0]:
        column = CandidateColumn(key.key.name, key.values)
        if key.values.dtype.kind not in "iuf" or column.is_calendar:
            continue
        counts = np.bincount(column.codes)[1:]
        has_singletons = np.count_nonzero(counts == 1) > _MAX_SINGLETON_FRACTION * len(counts)
        # Integers whose equal values are contiguous are the ids of an unbalanced panel.
        if has_singletons and (column.kind == "float" or not column.is_key):
            literal = format_literal(key.key.name) if key.key.is_named else None
            yield wrap_paragraph(
                f"Caution: {literal or 'the key'} looks continuous, but within fits an "
                "intercept for each distinct value, and a value that occurs once adds nothing to "
                f"the slope. To adjust for a covariate, give controls={literal or ''} instead."
            )


def _describe_singleton_levels(model: FittedModel) -> list[str]:
    """Return a paragraph if fits of `model` failed because each level of `within` has one row."""
    data, _, results = model
    n_rows = results["n_obs"] + results["n_dropped"] if data.options.diff else results["n_obs"]
    is_failed = (results.status == TOO_FEW_ROWS) & (n_rows > 1)
    if data.options.within is None or not is_failed.any():
        return []
    groups = data.groups.read(slice(0, data.n_rows))
    is_selected = np.isin(groups, results.fit_index.get_group(np.flatnonzero(is_failed)))
    for index, key in enumerate(read_model_keys(data.frame, data.options)[0]):
        levels = find_levels(data.groups, data.n_rows, key).row_levels.read(slice(0, data.n_rows))
        levels = levels[is_selected & (levels >= 0)]
        if len(levels) < 2 or np.bincount(levels).max() > 1:
            continue
        if data.options.diff and index == 0:
            effect = "there are no first differences (changes from one row to the next)"
        else:
            effect = "its fixed effects (an intercept for each level) fit every row exactly"
        scope = "" if is_failed.all() else f" in {_format_count(is_failed)}"
        text = (
            f"Every level of within={key.key.name!r} has one row{scope}, so {effect}, and nothing "
            "is left to estimate a slope from. Give within a key whose values repeat, or omit it."
        )
        return [wrap_paragraph(text)]
    return []


def _format_count(mask: BoolArray) -> str:
    return f"{mask.sum():,} of {len(mask):,} fits"


def _format_p_value(p_value: float) -> str:
    return "p < 1e-300" if p_value < 1e-300 else f"p = {format_number(p_value, 2)}"


def _list_tests(diagnostics: Diagnostics) -> dict[str, dict[str, FloatArray]]:
    """Return, by violation, the name and p-values of each test in `diagnostics` that applies."""
    p_values = diagnostics.p_values
    tests = {
        "curvature": {"t test of x²": p_values.curvature_p},
        "unequal_variance": {
            "Breusch-Pagan test": p_values.breusch_pagan_p,
            "White test": p_values.white_p,
        },
        "non_normal": {"Jarque-Bera test": p_values.jarque_bera_p},
        "lack_of_fit": {"pure-error F test": p_values.lack_of_fit_p},
        "outlier": {"Bonferroni outlier test": p_values.outlier_p},
        "autocorrelation": {
            "Breusch-Godfrey test": p_values.autocorrelation_p,
            "Ljung-Box test": diagnostics.autocorrelation.p_value,
        },
        "seasonal": {"F test by season": diagnostics.seasonality.p_value},
    }
    return {
        violation: {name: p for name, p in by_name.items() if not np.isnan(p).all()}
        for violation, by_name in tests.items()
    }


def _describe_passed_tests(model: FittedModel, diagnostics: Diagnostics) -> str:
    """List the passed tests in `diagnostics`, except for violations to which `model` is robust."""
    _, spec, results = model
    has_residual_variance = results.status > EXACT_FIT
    if not has_residual_variance.any():
        return ""
    if not (has_residual_variance & (results.df >= _MIN_DF)).any():
        return "The rows are too few to check the residuals."
    titles = {"non_normal": "normality", "outlier": "outliers", "seasonal": "seasonality"}
    tested = [
        f"{titles.get(violation, violation.replace('_', ' '))} ({', '.join(tests)})"
        for violation, tests in _list_tests(diagnostics).items()
        if tests and not is_robust_to(results, spec, violation).all()
    ]
    text = "The checks of the residuals raise no concern."
    return f"{text} They cover {', '.join(tested)}." if tested else text


def _describe_violations(
    diagnostics: Diagnostics, is_single: bool, has_fixed_effects: bool
) -> Iterator[str]:
    """Yield a line per violation in `diagnostics` with its tests, and p if `is_single`."""
    tests_by_violation = _list_tests(diagnostics)
    for name in VIOLATIONS:
        if name not in diagnostics.flagged or not diagnostics.flagged[name].any():
            continue
        description = _describe_violation(name, diagnostics, has_fixed_effects)
        tests = tests_by_violation.get(name, {})
        details = [" or ".join(tests)] if tests else []
        if not is_single:
            details.append(_format_count(diagnostics.flagged[name]))
        elif tests:
            p_value, test = min((p[0], test) for test, p in tests.items())
            details = [test, _format_p_value(p_value)]
        line = f"{name.replace('_', ' ')}: {description}"
        yield f"{line} ({', '.join(details)})" if details else line


def _describe_violation(name: str, diagnostics: Diagnostics, has_fixed_effects: bool) -> str:
    """Return the description of the violation `name` for the fits flagged in `diagnostics`."""
    if name == "lack_of_fit" and has_fixed_effects:
        return "the levels do not all follow lines of this one slope"
    if name == "non_normal":
        shapes = np.unique(diagnostics.residual_shape[diagnostics.flagged[name]])
        return f"the residuals are {' or '.join(RESIDUAL_SHAPES[shape] for shape in shapes)}"
    if name == "clustered":
        test = diagnostics.shared_times
        causes = {
            "rows at the same time share a shock": test.has_shared_shocks,
            "the levels have different slopes": test.has_unit_slopes,
        }
        return ", and ".join(text for text, mask in causes.items() if mask.any())
    return _DESCRIPTIONS[name]


def _describe_structure(report: SummaryDiagnostics, is_single: bool) -> Iterator[str]:
    """Yield a line for each finding in `report.structure`."""
    (cluster, panel, reversal), recommendation = report.structure, report.recommendation
    if cluster is not None:
        text = f"clustered: rows with the same {cluster} are alike"
        if np.isfinite(report.cluster_se_ratio):
            text += (
                ", and allowing for that makes the slope's standard error "
                f"{format_number(report.cluster_se_ratio, 2)} times as large"
                f"{'' if is_single else ' in the median fit'}"
            )
        yield text
    if panel and recommendation and recommendation.kind in _PANEL_KINDS:
        yield f"panel: the rows follow each {panel.entity} through {panel.time}"
    if reversal is not None:
        yield (
            f"reversal: at the same {reversal}, the slope has the opposite sign (Simpson's paradox)"
        )


def _describe_changed_estimand(recommendation: Recommendation) -> str:
    """Return a note if `recommendation.update` changes the estimand, and otherwise ""."""
    update = recommendation.update or {}
    if "within" in update:
        keys = update["within"] if isinstance(update["within"], list) else [update["within"]]
        return (
            "The next step asks another question: it adds fixed effects, which remove whatever "
            f"rows with the same {' or the same '.join(map(str, keys))} have in common."
        )
    if update.get("method") == "theil-sen":
        return (
            "The next step's Theil-Sen line resists outliers: it follows the typical row, and is "
            "no longer a mean."
        )
    if "diff" in update and "logy" in update:
        return (
            "The next step takes first differences of logarithms: it relates the relative changes "
            "in the two series, not their levels."
        )
    if "diff" in update:
        return (
            "The next step takes first differences: it relates the changes in the two series, and "
            "no longer their levels."
        )
    return ""


def _iter_overdispersion_caveats(results: RegressionResults, spec: ModelSpec) -> Iterator[Caveat]:
    """Yield a caveat if `chi_squared_p` in `results` rejects `xerr` and `yerr` at `alpha`."""
    if Capability.KNOWN_VARIANCE not in spec.capabilities:
        return
    is_overdispersed = results["chi_squared_p"] < results.options.alpha
    if not is_overdispersed.any():
        return
    test, hint = "chi² test", ", or use them as weights" if spec.is_ols else ""
    if len(results) == 1:
        p_value = _format_p_value(results["chi_squared_p"][0])
        test = f"chi² on {results['df_resid'][0]:,} degrees of freedom, {p_value}"
    yield Caveat(
        is_overdispersed,
        "Concern: the points scatter more than their stated errors allow, so the intervals are "
        f"too narrow ({test}). Check those errors{hint}.",
    )
