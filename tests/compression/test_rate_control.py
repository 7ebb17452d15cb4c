from typing import NamedTuple

import pytest

from bakelight.compression.rate_control import encode_within, shrink_to_size, solve
from bakelight.errors import SettingError


@pytest.mark.parametrize(("true", "guessed"), [(0.3, 0.6), (1, 0.6), (-0.2, -0.4)])
def test_rd_lambda_is_found_from_far_off_and_with_a_wrong_slope(true, guessed):
    rd_lambda = solve(lambda rd_lambda: (rd_lambda / 50) ** true, 1, guessed, tolerance=0.03, attempts=8)
    assert (rd_lambda / 50) ** true == pytest.approx(1, abs=0.03)


def test_a_flat_stretch_is_not_extrapolated_unmeasured():
    def ratio(rd_lambda):
        return 0.68 + 0.02 * rd_lambda**2

    assert ratio(solve(ratio, 1, 1.2, tolerance=0.35, attempts=4)) < 1


class Encoded(NamedTuple):
    size: int

    def to_bytes(self):
        return bytes(self.size)


def encode(rd_lambda, retry=None):
    """A scene whose tables take 1,000 bytes at any rd_lambda."""
    return Encoded(1000 + round(50_000 * rd_lambda**-0.4))


def test_the_best_encoding_lies_just_within_the_budget():
    scene, rd_lambda = encode_within(encode, lambda scene: scene.size / 8000, 1, -0.5)
    assert 7500 < scene.size <= 8000
    assert scene == encode(rd_lambda)


@pytest.mark.parametrize("max_bytes", [51_000, 50_999, 8000, 1500])
def test_a_size_holds(max_bytes):
    assert 0.5 * max_bytes < shrink_to_size(encode(1), 1, max_bytes, encode).size <= max_bytes


def test_a_size_below_that_of_the_tables_is_refused():
    with pytest.raises(SettingError, match="cannot fit"):
        shrink_to_size(encode(1), 1, 900, encode)
