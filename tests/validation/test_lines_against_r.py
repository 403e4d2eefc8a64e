"""Estimators, covariance types and log scales against R, on simulated and real data."""

import json
from pathlib import Path

import pandas as pd
import pytest
from support import assert_values, read_case_options, read_shared_csv, read_shared_json

REFERENCE = json.loads((Path(__file__).parent / "reference" / "lines.json").read_text())
DATA = pd.DataFrame(REFERENCE["data"])


def assert_case(frame, case, is_grouped):
    options = read_case_options(case)
    is_grouped &= "by" not in options
    if is_grouped:
        other = frame.assign(**{case["y"]: frame[case["y"]].to_numpy()[::-1]})
        frame = pd.concat([other.assign(part=0), frame.assign(part=1)]).sort_index(kind="stable")
        options["by"] = "part"
        if isinstance(options.get("at"), dict):
            options["at"] = {**options["at"], "part": 1}
    table = getattr(frame.slr, case["verb"])(case["x"], case["y"], **options)
    assert_values(table[table["part"] == 1] if is_grouped else table, case["expect"], case["rtol"])


@pytest.mark.parametrize("is_grouped", [False, True])
@pytest.mark.parametrize(
    "case",
    REFERENCE["cases"],
    ids=lambda case: "-".join(
        [case["verb"], *(f"{k}={v}"[:24] for k, v in case["options"].items())]
    ),
)
def test_simulated_data(case, is_grouped, engine):
    assert_case(DATA, case, is_grouped)


@pytest.mark.slow
@pytest.mark.parametrize("is_grouped", [False, True])
def test_real_data(is_grouped):
    for case in read_shared_json("lines"):
        assert_case(read_shared_csv(case["data"].removesuffix(".csv")), case, is_grouped)
