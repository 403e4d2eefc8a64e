"""Every example runs without warnings and prints the expected output."""

import os
import subprocess
import sys

import pytest
from support import ROOT, get_shared_path

# A substring of each example's output. The estimates on real data are from R.
EXPECTED_OUTPUT = {
    "wine": "-22.968767",
    "grouped_trends": "Among 11 firms",
    "dated_series": "1.343 ppm a year",
    "calibration": "unequal_variance",
    "through_the_origin": "60.3% of income",
    "curvature": "8.624057e-25 curvature",
    "moving_betas": "defensive",
    "growth": "doubling",
    "forecast": "2026-01",
    "shelf_life": "Shelf life: 2",
    "on_dask": "100% Completed",
}


def run_example(name, output_directory, *arguments):
    process = subprocess.run(
        [sys.executable, "-W", "error", ROOT / "examples" / f"{name}.py", *arguments],
        cwd=output_directory,
        env=os.environ | {"MPLBACKEND": "agg", "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_every_example_is_tested():
    names = {file.stem for file in (ROOT / "examples").glob("*.py")}
    assert names == {*EXPECTED_OUTPUT, "draft_lottery", "gallery"}


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPECTED_OUTPUT)
def test_example(name, tmp_path):
    assert EXPECTED_OUTPUT[name] in run_example(name, tmp_path)
    assert len(list(tmp_path.rglob("*.png"))) == (3 if name == "wine" else 0)


@pytest.mark.slow
def test_draft_lottery(tmp_path):
    assert "-0.226059" in run_example(
        "draft_lottery", tmp_path, get_shared_path("data/draft1970.csv")
    )


@pytest.mark.slow
def test_draft_lottery_from_a_spreadsheet(tmp_path):
    text = "Day.of.Year; Draft.Number\n1;2\n2;1\n3;4\n4;3\n5;7\n"
    (tmp_path / "draft.csv").write_text(text, encoding="utf-8-sig")
    assert "probability 0.086" in run_example("draft_lottery", tmp_path, "draft.csv")


@pytest.mark.slow
def test_gallery(tmp_path):
    run_example("gallery", tmp_path, ".")
    page, stored = (
        (output_directory / "gallery.md").read_text(encoding="utf-8")
        for output_directory in (tmp_path, ROOT / "docs")
    )
    assert set(page.splitlines()) <= set(stored.splitlines())
    assert len(list(tmp_path.glob("images/*.png"))) == page.count("![") > 0
