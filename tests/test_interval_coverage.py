import pytest

from interval_coverage import TABLES, is_covered


@pytest.mark.slow
@pytest.mark.parametrize("kind", TABLES)
def test_the_interval_covers_the_score_on_fresh_rows(kind):
    # At a true rate of 93%, fewer than 20 of 25 happens less than once in a hundred.
    assert sum(is_covered(kind, seed) for seed in range(25)) >= 20
