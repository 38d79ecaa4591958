"""Student's p-values, against mpmath."""

import math

import mpmath
import pytest

from gpusel.results.base.student import two_sided_p


@pytest.mark.parametrize("df", [1, 2, 3.5, 10, 31, 199, 200, 1000, 10**5, 10**7, 10**9])
@pytest.mark.parametrize("t", [1e-9, 0.01, 0.7, 1.5, 1.73, 1.74, 2.5, 6, 30])
def test_it_equals_the_incomplete_beta_function(t, df):
    with mpmath.workdps(400):
        rest = mpmath.mpf(t) ** 2 / (df + mpmath.mpf(t) ** 2)
        wanted = 1 - mpmath.betainc(0.5, mpmath.mpf(df) / 2, 0, rest, regularized=True)
    assert two_sided_p(-t, df) == pytest.approx(float(wanted), rel=1e-12 + df * 1e-16, abs=0)


def test_its_limits():
    assert [two_sided_p(t, 5) for t in (0.0, math.inf, 1e200)] == [1, 0, 0]
    assert two_sided_p(1.959963984540054, math.inf) == pytest.approx(0.05, rel=1e-14)
    assert math.isnan(two_sided_p(math.nan, 5))
    assert math.isnan(two_sided_p(2.0, 0))
