import hypothesis
import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
import pytest

from pandas_slr._jit import dispatcher

matplotlib.use("agg")
hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=80,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(params=["uncompiled", pytest.param("compiled", marks=pytest.mark.slow)])
def engine(request):
    """Run the test once with interpreted kernels and once with compiled kernels."""
    with dispatcher.use_engine(request.param):
        yield


@pytest.fixture
def five_row_frame():
    """Return five rows with slope 1.2, intercept -0.2, slope SE 0.476095228569523, r² 36/53."""
    return pd.DataFrame({"x": [1.0, 2, 3, 4, 5], "y": [2.0, 1, 4, 3, 7]})


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")
