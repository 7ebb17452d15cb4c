import numpy as np
import pytest
from skimage.metrics import structural_similarity

from bakelight import metrics

OPTIONS = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False, "data_range": 1, "channel_axis": 2}


def pair(height, width):
    random = np.random.default_rng(0)
    truth = random.random((height, width, 3)) * np.linspace(0, 1, width)[:, None]
    return (truth + random.normal(0, 0.05, truth.shape)).clip(0, 1), truth


@pytest.mark.parametrize("size", [(11, 11), (12, 37), (90, 64)])
def test_ssim_is_scikit_images(size):
    picture, truth = pair(*size)
    assert metrics.ssim(picture, truth) == pytest.approx(structural_similarity(picture, truth, **OPTIONS), abs=1e-5)


@pytest.mark.parametrize(("hidden", "scored"), [(np.s_[:, 20:], np.s_[5:-5, 5:20]), (np.s_[3:], np.s_[:3])])
def test_ssim_leaves_out_what_is_ignored_and_falls_back_on_the_border(hidden, scored):
    (picture, truth), ignored = pair(30, 40), np.zeros((30, 40), bool)
    ignored[hidden] = True
    grad_pixel = structural_similarity(picture, np.where(ignored[..., None], picture, truth), full=True, **OPTIONS)[1]
    assert metrics.ssim(picture, truth, ignored) == pytest.approx(grad_pixel[scored].mean(), abs=1e-5)


@pytest.mark.parametrize("other", [(20, 21), (10, 20)])
def test_ssim_refuses_pictures_that_do_not_match_or_are_too_small(other):
    with pytest.raises(ValueError, match="one size"):
        metrics.ssim(pair(other[0], 20)[0], pair(*other)[1])
