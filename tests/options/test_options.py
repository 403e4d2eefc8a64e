"""Every public function with every option that it declares, through every entry point.

A supported option must change the result, and only an unsupported one may raise. A new option is
collected from its declaration, and fails here until `OPTION_CASES` has a value for it.
"""

import inspect
import io

import dask
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from support import assert_frames_close, ignore_fit_warnings, simulate_groups

import pandas_slr as slr
import pandas_slr.dask
from pandas_slr._options.signature import PUBLIC_FUNCTIONS
from pandas_slr._regression.combinations import ESTIMATOR_SPECIFIC_OPTIONS, get_supported_options
from pandas_slr._regression.estimators import ESTIMATORS

RNG = np.random.default_rng(3)
FRAME = simulate_groups(96, 2).assign(
    x=lambda f: f["x"].round() + 1,
    y=lambda f: 9 + f["x"] * (1 + f["g"] / 9) + RNG.normal(size=96) * (1 + f["x"] / 12),
    key=np.arange(96) % 5,
    nested_key=lambda f: f["key"] + 5 * f["g"],
    four=np.arange(96) % 4,
    three=np.arange(96) % 3,
    t=pd.Timestamp("2024") + pd.to_timedelta(RNG.permutation(96), "D"),
)
BASE_ARGUMENTS = {"x": "x", "y": "y", "by": "g", "window": 9, "slope": 0.1}
FUNCTION_ARGUMENTS = {
    "predict": {"at": [2, 20]},
    "calibrate": {"at": [12]},
    "contrasts": {"by": "four"},
}
DEMING = {"method": "deming", "xerr": 1.0, "yerr": 1.0}
# For each option: a non-default value, and the other options under which it has an effect.
OPTION_CASES = {
    "x": ("w", {}),
    "y": ("w", {}),
    "by": ("three", {}),
    "logx": (10, {}),
    "logy": (True, {}),
    "weights": ("w", {}),
    "intercept": (False, {}),
    "per": ("week", {"x": "t", "intercept": False, "origin": "2023-12-01"}),
    "origin": (-3.0, {"intercept": False}),
    "on": ("t", {"x": None}),
    "diff": (True, {}),
    "season": ("weekday", {"x": "t", "at": ["2024-02-01"]}),
    "bins": (4, {}),
    "yerr": ("w", {}),
    "xerr": (3.0, DEMING),
    "method": ("theil-sen", {}),
    "quantile": (0.3, {"method": "quantile"}),
    "within": ("key", {}),
    "controls": ("w", {}),
    "cluster": ("key", {}),
    "se": ("HC3", {}),
    "lags": (2, {"se": "HAC", "stats": "all"}),
    "level": (0.5, {}),
    "null_slope": (1.0, {}),
    "alternative": ("less", {}),
    "stats": (["sxx"], {}),
    "adjust": ("fdr", {}),
    "shrink": (True, {"by": "four"}),
    "alpha": (0.999, {"y": "w"}),
    "slope": (0.2, {}),
    "sigma": (3.0, {}),
    "equal_var": (True, {}),
    "prefix": ("p_", {}),
    "at": ([30], {}),
    "ahead": (4, {"at": None}),
    "replicates": (3, {}),
    "window": (12, {}),
    "min_periods": (4, {}),
    "center": (True, {}),
    "closed": ("left", {}),
    "band": ("both", {}),
    "label": (["n_obs"], {}),
    "digits": (7, {}),
    "points": (False, {}),
    "residuals": (True, {}),
    "caption": (False, {"weights": "w"}),
    "stat": ("r", {}),
    "kind": ("qq", {}),
    "facet": ("three", {}),
    "sharex": (
        False,
        {
            "facet": True,
            "x": lambda f: f["x"] * (1 + f["g"]),
            "y": lambda f: f["y"] * (1 + f["g"]),
            "on": lambda f: f["w"] + f["g"],
        },
    ),
    "sharey": (False, {"facet": True}),
    "top": (1, {}),
    "sort": (False, {"y": lambda f: f["y"] * (1 + f["g"])}),
    "point_labels": ("key", {}),
    "xlabel": ("x label", {}),
    "ylabel": ("y label", {}),
    "figsize": ((9, 8), {}),
    "title": ("A title", {}),
    "color": ("red", {}),
    "line_kws": ({"lw": 5}, {}),
    "scatter_kws": ({"s": 200}, {}),
}
# Functions whose results have no unit of x, and so do not depend on `per`.
UNITLESS_FUNCTIONS = (
    "anova",
    "diagnose",
    "augment",
    "predict",
    "plot_residuals",
    "plot_diagnostics",
)
# The options of `augment` that affect only the columns requested in `stats`.
INFERENCE_OPTIONS = (
    "se",
    "lags",
    "cluster",
    "level",
    "null_slope",
    "alternative",
    "adjust",
    "shrink",
)


def build_arguments(function_name, option_name):
    """Return the arguments without and with the option, or None if it cannot affect the result."""
    # The covariance type only filters the `concerns` column, which tests/diagnostics covers.
    if function_name == "diagnose" and option_name in ("se", "lags"):
        return None
    if option_name == "per" and function_name in UNITLESS_FUNCTIONS:
        return None
    value, context = OPTION_CASES[option_name]
    arguments = BASE_ARGUMENTS | FUNCTION_ARGUMENTS.get(function_name, {}) | context
    baseline = {key: arguments[key] for key in arguments if key in PUBLIC_FUNCTIONS[function_name]}
    if function_name in ("rolling", "expanding") and option_name != "stats":
        baseline["stats"] = "all"
    if function_name == "augment" and option_name not in ("min_periods", "closed", "center"):
        del baseline["window"]
    if function_name == "augment" and option_name in INFERENCE_OPTIONS:
        baseline["stats"] = "all"
    if function_name == "contrasts":  # its `at` is an optional scalar
        baseline.pop("at", None)
        value = 30 if option_name == "at" else value
    if function_name == "compare" and option_name == "cluster":
        value = "nested_key"  # it rejects clusters that span groups
    if function_name == "predict" and option_name == "ahead":
        baseline["ahead"] = 1
    if function_name == "plot_rolling" and option_name == "band":
        value = None  # a slope has no prediction band
    return baseline, baseline | {option_name: value}


def compute_output(function, arguments):
    """Call `function`, and return its table, its text, or the pixels of its figure."""
    with ignore_fit_warnings():
        result = function(**arguments)
    if isinstance(result, pd.DataFrame | str):
        return result
    buffer = io.BytesIO()
    figure = np.ravel(result)[0].figure
    figure.set_layout_engine("none")  # a layout engine renders the figure twice
    figure.subplots_adjust(bottom=0.3)
    figure.savefig(buffer, format="raw", dpi=30)
    plt.close("all")
    return buffer.getvalue()


def convert_times_to_days(table):
    """Convert datetime columns to floats, so that every pandas version applies the tolerance."""
    times = table.select_dtypes("datetime")
    return table.assign(
        **{name: (times[name] - pd.Timestamp("2023")) / pd.Timedelta("1D") for name in times}
    )


def iter_entry_points(function_name):
    """Yield the function through GroupBy's accessor, `pipe` and Dask's accessor."""
    yield lambda by, **kwargs: getattr(FRAME.groupby(by).slr, function_name)(**kwargs)
    yield lambda **kwargs: FRAME.pipe(getattr(slr, function_name), **kwargs)
    if function_name in slr.dask.__all__:
        lazy = dd.from_pandas(FRAME, npartitions=3)
        yield lambda **kwargs: getattr(lazy.slr, function_name)(**kwargs).compute()


@pytest.fixture(scope="module")
def baseline_cache():
    """Outputs of the baseline calls, which most options of a function share."""
    return {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function_name", "option_name"),
    [
        (function_name, option_name)
        for function_name, parameters in PUBLIC_FUNCTIONS.items()
        for option_name in parameters
        # `axis` requires a wide frame; see test_wide_table.py.
        if option_name not in ("data", "ax", "axis") and build_arguments(function_name, option_name)
    ],
)
def test_declared_option_changes_result(function_name, option_name, baseline_cache):
    function = getattr(FRAME.slr, function_name)
    baseline_arguments, arguments = build_arguments(function_name, option_name)
    key = function_name, repr(baseline_arguments)
    if key not in baseline_cache:
        baseline_cache[key] = compute_output(function, baseline_arguments)
    baseline, expected = baseline_cache[key], compute_output(function, arguments)
    is_table = isinstance(expected, pd.DataFrame)
    assert not (baseline.equals(expected) if is_table else baseline == expected)

    # Rendering is slow, and the entry points differ only in how they pass the groups.
    if isinstance(expected, bytes) and option_name not in ("by", "facet"):
        return
    for entry_point in iter_entry_points(function_name):
        with dask.config.set(scheduler="sync"):
            actual = compute_output(entry_point, arguments)
        if is_table:
            tables = map(convert_times_to_days, (actual, expected))
            assert_frames_close(*tables, 1e-8, 1e-11, check_dtype=False, check_categorical=False)
        else:
            assert actual == expected


@pytest.mark.parametrize("method", [name for name in ESTIMATORS if name != "ols"])
@pytest.mark.parametrize(
    "option_name",
    [name for name in PUBLIC_FUNCTIONS["fit"] if name not in ("data", "method", "axis")],
)
def test_estimator_applies_supported_options_and_rejects_others(method, option_name):
    estimator = ESTIMATORS[method]
    # test_docs.py checks this table against the reference manual.
    unsupported = set(ESTIMATOR_SPECIFIC_OPTIONS) - set(get_supported_options(estimator))
    context, _ = build_arguments("fit", option_name)
    baseline = {key: value for key, value in context.items() if key not in unsupported}
    baseline |= {**dict.fromkeys(estimator.required_options, 1.0), "method": method}
    value = OPTION_CASES[option_name][0]
    if option_name == "yerr" and estimator.requires_constant_errors:
        value = 3.0
    if option_name == "lags" and estimator.fit:  # its context, se="HAC", would be rejected first
        baseline.pop("se", None)
    arguments = baseline | {option_name: value}
    if option_name in unsupported or option_name == "se":  # "HC3" requires least squares
        with pytest.raises(
            ValueError, match=f"{option_name}.* not supported with method='{method}'"
        ):
            FRAME.slr.fit(**arguments)
    else:
        result = compute_output(FRAME.slr.fit, arguments)
        assert result["slope" if "slope" in result else "sxx"].notna().any()
        assert not result.equals(compute_output(FRAME.slr.fit, baseline))


@pytest.mark.parametrize(
    ("method", "se"), [(name, se) for name in ESTIMATORS for se in ESTIMATORS[name].se_variants]
)
def test_se_variant_changes_only_the_inference(method, se):
    x = np.arange(100.0)
    # The errors have unequal variance and long memory, so every default corrects for them.
    errors = (x - 50) * np.random.default_rng(0).normal(np.cos(x / 7), 0.6)
    frame = pd.DataFrame({"x": x, "y": 5 * x + errors})
    default, variant = (
        frame.slr.fit("x", "y", method=method, se=value).iloc[0] for value in (None, se)
    )
    assert default["slope"] == pytest.approx(variant["slope"], rel=1e-12)
    assert default["slope_high"] != variant["slope_high"]


@pytest.mark.parametrize(
    ("function_name", "keyword", "hint"),
    [
        ("plot", "hue", "'by'"),
        ("fit", "cov_type", "'se'"),
        ("fit", "log", "'logx' or 'logy'"),
        ("fit", "fe", "'within'"),
        ("plot", "ci", "'level'"),
        ("fit", "wieghts", "'weights'"),
        ("anova", "method", "supported by: fit"),
        ("rolling", "cov_type", "equivalent option is 'se'"),
    ],
)
def test_unknown_keyword_suggests_close_match(function_name, keyword, hint):
    with pytest.raises(TypeError, match=f"{function_name}.*'{keyword}'.*{hint}"):
        getattr(FRAME.slr, function_name)("x", "y", **{keyword: 1})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "w", "yerr": 1}, "weights.*yerr"),
        ({"cluster": "key", "se": "HC3"}, "'HC3'.*cluster.*CR1"),
        ({"se": "CR1"}, "requires .cluster."),
        ({"logy": True, "intercept": False}, "intercept=False.*logy"),
        ({"quantile": 0.5}, "quantile.*'ols'.*'quantile'"),
        ({"method": "york", "yerr": 1}, "requires xerr and yerr"),
        ({"method": "deming", "xerr": "w", "yerr": 1}, "xerr to be constant.*york"),
        ({"method": "lasso"}, "'lasso'.*'theil-sen'"),
        ({"logx": 1}, "logx=1"),
    ],
)
def test_unsupported_combination_raises(options, message):
    with pytest.raises(ValueError, match=message):
        FRAME.slr.fit("x", "y", **options)


@pytest.mark.parametrize("function_name", slr.dask.__all__)
def test_every_entry_point_documents_every_option(function_name):
    lazy = dd.from_pandas(FRAME, npartitions=1)
    for data in (FRAME, FRAME.groupby("g"), lazy, lazy.groupby("g")):
        method = getattr(data.slr, function_name)
        assert ["data", *inspect.signature(method).parameters] == list(
            PUBLIC_FUNCTIONS[function_name]
        )
        assert all(f"\n{name} : " in method.__doc__ for name in PUBLIC_FUNCTIONS[function_name])
