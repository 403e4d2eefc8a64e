"""The manual's snippets run as shown, and its reference matches the code."""

import doctest
import inspect
import re
import runpy

import pandas as pd
import pytest
from support import ROOT, simulate_groups

import pandas_slr as slr
from pandas_slr._data import controls, fixed_effects, forecast_index
from pandas_slr._diagnostics.violations import VIOLATIONS
from pandas_slr._kernels.status import STATUSES
from pandas_slr._plotting import facets, fit_plot, means, palette, plot_data, points, slopes
from pandas_slr._regression.covariance import hac, heteroskedastic
from pandas_slr._regression.estimators import ESTIMATORS
from pandas_slr._regression.results import COLUMNS
from pandas_slr._tables import contrasts

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
PUBLIC_FUNCTIONS = {
    name: function for name in slr.__all__ if inspect.isfunction(function := getattr(slr, name))
}


def read_page(page):
    return (ROOT / page).read_text(encoding="utf-8")


def parse_table(heading, page="docs/reference.md"):
    """Parse the Markdown table under `heading` into rows of cells without backticks."""
    section = read_page(page).split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = [line for line in section.replace("`", "").splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows[2:]]


def run_doctests(text, name):
    test = doctest.DocTestParser().get_doctest(text, {"slr": slr, "pd": pd}, name, name, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    with pd.option_context("display.width", 200, "display.max_columns", 30):
        failed, attempted = runner.run(test)
    assert attempted
    assert not failed


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if ">>>" in read_page(page)], ids=lambda p: p.name
)
def test_pages(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```pycon\n(.*?)```", read_page(page), re.DOTALL)
    run_doctests("\n".join(b.replace("\n\n", "\n<BLANKLINE>\n") for b in blocks), page.name)


@pytest.mark.parametrize("function", [*PUBLIC_FUNCTIONS.values(), slr.datasets.wine])
def test_docstrings(function):
    run_doctests(function.__doc__, function.__name__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", read_page(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or f"# {anchor}\n".replace("-", " ") in read_page(target).lower().replace(
            "-", " "
        )


def test_options_page_is_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts" / "make_options_page.py"))
    is_current = script["format_page"]() == read_page("docs/options.md")
    assert is_current, "docs/options.md is stale. Run: python scripts/make_options_page.py"


def test_every_function_is_documented():
    assert {name for name, _ in parse_table("Functions")} == set(PUBLIC_FUNCTIONS)
    assert set(PUBLIC_FUNCTIONS) <= set(read_page("docs/api.rst").split())


def test_reference_has_every_column_in_order():
    documented, function_name = {}, None
    for name, columns, _ in parse_table("Columns")[1:]:
        function_name = name or function_name
        documented.setdefault(function_name, []).extend(columns.split(", "))
    documented["expanding"] = documented["rolling"]
    assert set(documented) == {
        name for name in PUBLIC_FUNCTIONS if not name.startswith(("plot", "summary"))
    }
    assert documented.pop("fit") == list(COLUMNS)
    frame = simulate_groups(30).assign(x=pd.date_range("2020", periods=30))
    options = {
        "predict": {"at": frame},
        "calibrate": {"at": 1},
        "power": {"slope": 1},
        "rolling": {"window": 3},
    }
    for name, columns in documented.items():
        result = PUBLIC_FUNCTIONS[name](frame, "x", "y", by="g", **options.get(name, {}))
        identifying = {*frame.columns, "predictor", "response"} - set(columns)
        assert [column for column in result if column not in identifying] == columns


def test_every_method_is_described_with_its_columns():
    rows = {
        row[0].strip('"'): row[3] for row in parse_table("The methods", "docs/choosing-a-line.md")
    }
    assert set(rows) == set(ESTIMATORS)
    assert all(
        column in rows[name] for name in ESTIMATORS for column in ESTIMATORS[name].extra_columns
    )


def test_reference_has_the_statuses_concerns_and_limits():
    assert tuple(row[0] for row in parse_table("Statuses")) == STATUSES
    assert tuple(row[0] for row in parse_table("Checks", "docs/statistics.md")) == VIOLATIONS
    assert [int(row[1].replace(",", "")) for row in parse_table("Limits")] == [
        contrasts.MAX_GROUPS,
        contrasts.MAX_CONTRASTS,
        forecast_index.MAX_NEW_ROWS,
        hac.MAX_LEVELS,
        heteroskedastic.MAX_LEVELS,
        controls.MAX_CONTROLS,
        fixed_effects.MAX_ITERATIONS,
        facets.MAX_FACETS,
        fit_plot.MAX_LINES,
        points.MAX_MARKERS,
        means.MAX_MEANS,
        plot_data.MAX_LEVEL_LINES,
        points.MAX_MARKERS,
        palette.MAX_LEGEND_ENTRIES,
        slopes.MAX_LABELED_SLOPES,
    ]
