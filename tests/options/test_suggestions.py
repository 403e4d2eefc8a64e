"""Error messages suggest the equivalent of a foreign name, and each suggested call executes."""

import re
from typing import get_args

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import pandas_slr.dask  # noqa: F401
from pandas_slr._options import suggestions
from pandas_slr._options.declarations import CovarianceType
from pandas_slr._options.signature import PUBLIC_FUNCTIONS
from pandas_slr._options.unsupported import UNSUPPORTED_OPTION_MESSAGES, get_unsupported_message
from pandas_slr._regression.estimators import ESTIMATORS

ROW = np.arange(60)
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "x": ROW + 1.0,
        "y": 10 + 0.5 * ROW + RNG.normal(size=60),
        "key": ROW % 6,
        "year": (ROW // 6 + ROW % 6) % 10,  # staggered, so that key and year leave x a slope
        "level": ROW // 30,
        "w": RNG.uniform(1, 2, 60),
    }
)
# The options that change an estimate, an interval or a test.
STATISTICAL_OPTIONS = [
    name for name in PUBLIC_FUNCTIONS["fit"] if name not in ("data", "x", "y", "stats", "axis")
]
REQUIRED_ARGUMENTS = {"window": 20, "slope": 1}


def run_suggestions(message, function_name="fit"):
    """Execute each code span in `message`: a complete call, or keywords for `function_name`."""
    required = [
        REQUIRED_ARGUMENTS[name]
        for name in REQUIRED_ARGUMENTS
        if name in PUBLIC_FUNCTIONS[function_name]
    ]
    names = {"slr": FRAME.slr, "x": "x", "y": "y", "at": [20.0], "required": required}
    code_spans = re.findall(r"`([^`]+)`", message)
    for code in code_spans:
        call = code if re.match(r"\w+\(", code) else f"{function_name}(x, y, *required, {code})"
        result = eval(f"slr.{call}", names)
        assert result is not None
        if call.startswith("fit("):
            assert result["slope_se"].gt(0).all(), call
    return code_spans


def get_error_message(error, function_name, **options):
    with pytest.raises(error) as exception_info:
        getattr(FRAME.slr, function_name)("x", "y", **options)
    return str(exception_info.value)


@pytest.mark.parametrize(
    ("foreign_name", "expected_hint"),
    [
        ("mann-kendall", 'method="theil-sen"'),
        ("Sen's slope", 'method="theil-sen"'),
        ("huber", 'method="theil-sen"'),
        ("RMA", 'method="sma"'),
        ("odr", 'method="york"'),
        ("tls", 'method="deming"'),
        ("gls", 'method="ar1"'),
        ("median", 'method="quantile"'),
        ("LAD", 'method="quantile"'),
        ("wls", "weights="),
    ],
)
def test_foreign_method_name_suggests_equivalent(foreign_name, expected_hint):
    assert f"`{expected_hint}" in get_error_message(ValueError, "fit", method=foreign_name)


@pytest.mark.parametrize("option", suggestions.VALUE_HINTS)
def test_foreign_value_raises_with_executable_suggestion(option):
    for foreign_name, hint in suggestions.VALUE_HINTS[option].items():
        assert hint in get_error_message(ValueError, "fit", **{option: foreign_name})
    for hint in set(suggestions.VALUE_HINTS[option].values()):
        assert run_suggestions(hint)


def test_hint_keys_are_disjoint_from_valid_names():
    names = {name.lower().replace("-", "") for name in ESTIMATORS}
    assert names.isdisjoint(suggestions.VALUE_HINTS["method"])
    assert {name.lower() for name in get_args(CovarianceType)}.isdisjoint(
        suggestions.VALUE_HINTS["se"]
    )
    assert set(PUBLIC_FUNCTIONS).isdisjoint(suggestions.ATTRIBUTE_HINTS)


@pytest.mark.parametrize(
    ("function_name", "keyword", "expected_hint"),
    [
        ("plot", "equation", "'label'"),
        ("fit", "ratio", "'xerr' or 'yerr'"),
        ("plot", "interval", "'band'"),
        ("predict", "interval", "pred_low"),
        ("fit", "seasonal", "'season'"),
        ("fit", "period", "'season'"),
        ("fit", "difference", "'diff'"),
        ("fit", "time_effects", "'within'"),
        ("plot", "x_bins", "'bins'"),
        ("fit", "x_bins", "'bins', supported by: plot"),
        ("anova", "cov_type", "follows F only if"),
    ],
)
def test_foreign_keyword_suggests_equivalent(function_name, keyword, expected_hint):
    assert expected_hint in get_error_message(TypeError, function_name, **{keyword: 1})


def test_keyword_synonyms_refer_to_declared_options():
    options = {
        name for function_name in PUBLIC_FUNCTIONS for name in PUBLIC_FUNCTIONS[function_name]
    }
    for keyword, synonyms in suggestions.KEYWORD_SYNONYMS.items():
        assert set(synonyms) <= options
        function_name = next(
            name
            for name in PUBLIC_FUNCTIONS
            if synonyms[0] in PUBLIC_FUNCTIONS[name] and keyword not in PUBLIC_FUNCTIONS[name]
        )
        message = get_error_message(TypeError, function_name, **{keyword: 1})
        assert repr(synonyms[0]) in message
        assert suggestions.KEYWORD_HINTS.get(keyword, "") in message
    for hint in set(suggestions.KEYWORD_HINTS.values()):
        run_suggestions(hint)


@pytest.mark.parametrize(
    ("name", "expected_hint"),
    [
        ("residuals", "augment"),
        ("detrend", "augment"),
        ("forecast", "predict.*ahead"),
        ("ancova", "compare"),
        ("sumary", "Did you mean 'summary'"),
        ("zzz", "Available methods are anova, augment"),
    ],
)
def test_unknown_attribute_suggests_method(name, expected_hint):
    lazy = dd.from_pandas(FRAME, npartitions=1)
    for data in (FRAME, FRAME.groupby("key"), lazy, lazy.groupby("key")):
        assert not hasattr(data.slr, name)
        assert name not in dir(data.slr)
        with pytest.raises(AttributeError, match=expected_hint):
            getattr(data.slr, name)


@pytest.mark.parametrize("hint", sorted(set(suggestions.ATTRIBUTE_HINTS.values())))
def test_attribute_hint_executes(hint):
    assert run_suggestions(hint)


@pytest.mark.parametrize("function_name", PUBLIC_FUNCTIONS)
def test_unsupported_statistical_option_has_reason(function_name):
    for option in STATISTICAL_OPTIONS:
        reason = get_unsupported_message(function_name, option)
        if option in PUBLIC_FUNCTIONS[function_name]:
            assert reason is None, (
                f"{function_name} accepts {option}: remove it from _options/unsupported.py"
            )
        else:
            assert reason, f"State in _options/unsupported.py why {function_name} rejects {option}"
            assert reason in get_error_message(TypeError, function_name, **{option: 1})


@pytest.mark.slow
def test_unsupported_messages_are_unique_and_executable():
    pairs = [
        (function_name, option)
        for message in UNSUPPORTED_OPTION_MESSAGES
        for function_name in message.functions
        for option in message.options
    ]
    assert len(pairs) == len(set(pairs))
    for reason in UNSUPPORTED_OPTION_MESSAGES:
        is_complete_call = re.search(r"`\w+\(", reason.text)
        for function_name in reason.functions[:1] if is_complete_call else reason.functions:
            run_suggestions(reason.text, function_name)
