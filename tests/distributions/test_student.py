"""The tails of Student's t for very many small fits, against series summed to 45 digits."""

import math
from decimal import Decimal, localcontext

import numpy as np
import pytest
from scipy import special

from pandas_slr._distributions.student import compute_t_cdf

PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494")
HALF = Decimal("0.5")
ARRAY_SIZE = 30_000


def compute_exact_tail(df, t):
    """Return half of I_x(df/2, 1/2), by the hypergeometric series (DLMF 8.17.8)."""

    def compute_gamma(z):
        return (z - 1) * compute_gamma(z - 1) if z > 1 else Decimal(1) if z == 1 else PI.sqrt()

    def compute_incomplete_beta(a, b, x):
        total, term, n = Decimal(0), Decimal(1), 0
        while term > Decimal("1e-45"):
            total, term, n = total + term, term * (a + b + n) / (a + 1 + n) * x, n + 1
        return (
            x**a
            * (1 - x) ** b
            * compute_gamma(a + b)
            / (a * compute_gamma(a) * compute_gamma(b))
            * total
        )

    with localcontext(prec=60):
        a, x = Decimal(df) / 2, df / (df + Decimal(t) ** 2)
        two_sided = (
            compute_incomplete_beta(a, HALF, x)
            if x < HALF
            else 1 - compute_incomplete_beta(HALF, a, 1 - x)
        )
        return float(two_sided / 2)


@pytest.mark.parametrize("df", [1, 2, 5, 12, 15, 16])
def test_tails_have_fourteen_digits(df):
    t = np.concatenate([np.linspace(0.01, 4, 60), np.geomspace(4, 9e8, 20)])
    expected = np.array([compute_exact_tail(df, value) for value in t])
    t_values, df_values = np.resize(t, ARRAY_SIZE), np.full(ARRAY_SIZE, float(df))
    np.testing.assert_allclose(compute_t_cdf(df_values, -t_values)[: len(t)], expected, rtol=1e-14)
    np.testing.assert_allclose(
        compute_t_cdf(df_values, t_values)[: len(t)], 1 - expected, rtol=1e-14
    )


def test_mixed_df_and_special_values_match_scipy(engine):
    rng = np.random.default_rng(0)
    df = rng.choice([0, 1, 2.5, 3, 16, 17, 1e6, math.inf, math.nan], ARRAY_SIZE)
    t = rng.choice([0, 0.3, -1.7, 25, -1e8, -1e15, math.inf, -math.inf, math.nan], ARRAY_SIZE)
    np.testing.assert_allclose(compute_t_cdf(df, t), special.stdtr(df, t), rtol=1e-12)
