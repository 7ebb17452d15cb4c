import numpy as np
import pytest

import bakelight
from bakelight.demo.raytracer import photograph
from bakelight.hub import model_file
from bakelight.metrics.perceptual import VGG, Lpips


def test_it_gives_what_its_authors_package_gives():
    """lpips 0.1.4 gave 0.076944 for these two pictures, with the same VGG16."""
    poses = [np.array([[1, 0, 0, x], [0, 0, -1, -4], [0, 1, 0, 0], [0, 0, 0, 1]]) for x in (0, 0.1)]
    first, second = (photograph(pose, 0.9, 64, outdoors=True)[..., :3] / 255 for pose in poses)
    lpips = Lpips()
    assert lpips(first, second) == pytest.approx(0.076944, abs=2e-4)
    assert lpips(first, second, np.ones((64, 64), bool)) == 0


def test_eval_takes_weights_from_a_folder_and_names_a_bad_one(made, capture, tmp_path):
    scores = bakelight.evaluate(made, capture, weights=model_file(VGG, "model.safetensors", None).parent)
    assert 0 < scores.lpips == pytest.approx(np.mean([view.lpips for view in scores.views])) and scores.lpips < 0.2
    assert bakelight.evaluate(made, capture).lpips is None
    (tmp_path / "model.safetensors").write_bytes(b"not weights")
    with pytest.raises(bakelight.BakelightError, match="is not VGG16"):
        bakelight.evaluate(made, capture, lpips=True, weights=tmp_path)
