import pytest

from bakelight.compression.rate_control import solve


@pytest.mark.parametrize(("true", "guessed"), [(0.3, 0.6), (1, 0.6), (-0.2, -0.4)])
def test_a_price_is_found_from_far_off_and_with_a_wrong_slope(true, guessed):
    rd_lambda = solve(lambda rd_lambda: (rd_lambda / 50) ** true, 1, guessed, tolerance=0.03, attempts=8)
    assert (rd_lambda / 50) ** true == pytest.approx(1, abs=0.03)


def test_a_flat_stretch_is_not_extrapolated_unmeasured():
    def ratio(rd_lambda):
        return 0.68 + 0.02 * rd_lambda**2

    assert ratio(solve(ratio, 1, 1.2, tolerance=0.35, attempts=4)) < 1
