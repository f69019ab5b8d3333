"""Short runs of the calibration benchmark. Each of these designs once missed by far."""

import pytest

from benchmarks.calibration import topics

CLAIMS = {claim.design: claim for topic in topics().values() for claim in topic.CLAIMS}


@pytest.mark.parametrize(
    ("design", "trials"),
    [
        ("Logistic: a weak arm, 10 useless columns", 80),
        ("Gaussian: a confounded column", 80),
        ("Gaussian: a column that goes with 100 people", 20),
        ("8 groups, with random slopes", 30),
        ("A wave, overdispersed counts", 15),
        ("10 unequal groups", 80),
        ("Log-normal weights, 500 rows", 60),
        ("LinearRegressor: 8 rows, 2 columns", 80),
        ("LinearRegressor: 8 rows, 7 columns", 60),
    ],
)
def test_a_stated_rate_holds(design, trials):
    observed = CLAIMS[design].simulate(trials)
    assert observed.is_within(CLAIMS[design].allowed, std_errors=1)
    assert observed.declined < 0.02
