"""The quantiles and tails that intervals need.

SciPy takes longer to load than a large study's intervals take to work out, so it is asked only where no short formula
will do.
"""

import math
from statistics import NormalDist

_MANY_DEGREES = 300  # From here the formula is within a billionth of SciPy, for shares up to 0.9999.


def normal_quantile(share: float) -> float:
    """The value below which this share of the standard normal distribution lies."""
    return NormalDist().inv_cdf(share)


def t_quantile(degrees: float, share: float) -> float:
    """The value below which this share of Student's t distribution lies."""
    if degrees < _MANY_DEGREES:
        from scipy.special import stdtrit

        return float(stdtrit(degrees, share))
    z = normal_quantile(share)
    terms = (  # The expansion in powers of 1 / degrees: Abramowitz and Stegun, 26.7.5.
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return math.fsum(term / degrees**power for power, term in enumerate(terms))


def chi_square_tail(degrees: int, value: float) -> float:
    """The share of the chi-square distribution that lies above a positive value: Abramowitz and Stegun, 26.4.4-5."""
    half, is_odd = value / 2, degrees % 2
    powers = (step + is_odd / 2 for step in range(degrees // 2))
    series = math.fsum(math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return series + (math.erfc(math.sqrt(half)) if is_odd else 0.0)
