"""The short formulas agree with SciPy."""

import pytest
from scipy import stats

from batchkit.stats.distributions import chi_square_tail, t_quantile


@pytest.mark.parametrize("degrees", [1, 19.5, 299.9, 300, 1_234.5, 1e6])
def test_t_quantiles(degrees):
    shares = [0.6, 0.975, 0.9975, 0.9999]
    assert [t_quantile(degrees, share) for share in shares] == pytest.approx(stats.t.ppf(shares, degrees), rel=1e-9)


@pytest.mark.parametrize("degrees", [1, 2, 3, 4, 9, 5_000])
def test_chi_square_tails(degrees):
    values = [degrees * factor for factor in (0.001, 0.9, 1.05, 7)]
    found = [chi_square_tail(degrees, value) for value in values]
    assert found == pytest.approx(stats.chi2.sf(values, degrees), rel=1e-9)
