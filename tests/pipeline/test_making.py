import json
import shutil
from urllib.request import urlopen

import numpy as np
import pytest
from PIL import Image

import bakelight
from bakelight import BakelightError, BakelightWarning
from bakelight.octree.tree.topology import levels_of


def edit_poses(root, change):
    for file in root.glob("transforms_*.json"):
        content = json.loads(file.read_text())
        for frame in content["frames"]:
            frame["transform_matrix"] = change(np.array(frame["transform_matrix"])).tolist()
        file.write_text(json.dumps(content))


@pytest.fixture
def copy(capture, tmp_path):
    return shutil.copytree(capture, tmp_path / "copy")


def test_a_seeded_object_has_not_lost_half_a_decibel(made, capture):
    """It scores 26.8 to 27.0 dB, depending on the threads and on bfloat16."""
    assert bakelight.evaluate(made, capture).psnr > 26.55


def test_make_learns_the_object_and_adapts_the_tree(made, capture):
    scene = bakelight.load(made)
    names = {"field.ckpt", "metrics.jsonl", "report.html", "scene.bake", "scene.html"}
    assert {path.name for path in made.iterdir()} == names
    assert bakelight.evaluate(made / "field.ckpt", capture).psnr > 25
    assert len(set(levels_of(scene.topology.cells))) >= 3
    assert scene.about.view.up == pytest.approx((0, 0, 1), abs=0.01)


def test_the_field_and_the_tree_answer_in_the_captures_world(made):
    for name in ("scene.bake", "field.ckpt"):
        frame = bakelight.load(made / name).render_rays([0.45, 0.45, 3], [[0, 0, -1], [1, 1, 0]])
        assert frame.alpha == pytest.approx([1, 0], abs=0.05)
        frame = bakelight.load(made / name).render_rays([0.25, -0.35, -0.5], [[0, 0, -1]])
        assert frame.depth[0] == pytest.approx(0.3, abs=0.06)  # the top of the base


def test_a_seed_repeats_exactly_whatever_the_test_views_show(capture, copy, tmp_path):
    for path in (copy / "test").iterdir():
        Image.new("RGBA", (96, 96), "red").save(path)
    first, second, other = (
        bakelight.make(source, tmp_path / str(index), steps=60, seed=seed, page=False).to_bytes()
        for index, (source, seed) in enumerate([(capture, 1), (copy, 1), (capture, 2)])
    )
    assert first == second
    assert first != other


def test_the_stages_run_one_at_a_time_in_any_units_and_place(copy, tmp_path):
    turn = np.array([[0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    edit_poses(copy, lambda pose: turn @ (pose * [1, 1, 1, 1000] + [0, 0, 0, 5e6]))
    bakelight.train(copy, tmp_path, steps=200, basis="sh4")
    baked = bakelight.bake(tmp_path, tmp_path / "baked.bake", resolution=64)
    assert (baked.topology.depth, baked.basis_size) == (6, 4)
    tuned = bakelight.tune(tmp_path / "baked.bake", copy, tmp_path / "tuned.bake", steps=80)
    assert bakelight.evaluate(tuned, copy).psnr > max(bakelight.evaluate(baked, copy).psnr + 0.5, 24)
    assert tuned.about.view.up == pytest.approx((0, 0, 1) @ turn[:3, :3].T, abs=0.01)


def test_photos_on_white_with_no_mask(copy, tmp_path):
    for path in copy.glob("*/*.png"):
        Image.alpha_composite(Image.new("RGBA", (96, 96), "white"), Image.open(path)).convert("RGB").save(path)
    assert bakelight.evaluate(bakelight.make(copy, tmp_path, steps=300, page=False), copy).psnr > 22


def test_a_photo_without_a_mask_among_masked_ones_adds_no_white_wall(copy, tmp_path):
    for path in sorted((copy / "train").iterdir())[::4]:
        Image.alpha_composite(Image.new("RGBA", (96, 96), "white"), Image.open(path)).convert("RGB").save(path)
    photo = bakelight.read_capture(copy).select("test")[0]
    alpha = bakelight.make(copy, tmp_path, steps=200, page=False).render(photo.camera).alpha
    assert np.abs(alpha - photo.read()[..., 3] / 255).mean() < 0.03


def test_a_budget_that_leaves_no_time_to_train_is_refused(capture, tmp_path, monkeypatch):
    monkeypatch.setattr("bakelight.octree.stages._SECONDS_TO_SAVE_FIELD", 10)
    with pytest.raises(BakelightError, match="no time to train"):
        bakelight.make(capture, tmp_path, time=10)


def test_tuning_that_only_harms_returns_the_scene_as_it_was(made, copy, tmp_path):
    (copy / "transforms_test.json").rename(copy / "transforms_val.json")
    for path in (copy / "train").iterdir():
        Image.fromarray(np.asarray(Image.open(path))[..., [2, 1, 0, 3]]).save(path)  # red and blue are swapped
    tuned = bakelight.tune(made, copy, tmp_path / "tuned.bake", steps=30)
    assert (tuned.coefficients == bakelight.load(made).coefficients).all()


def test_a_holdout_is_remembered_and_training_views_are_labelled(copy, tmp_path):
    (copy / "transforms_test.json").unlink()
    scene = bakelight.make(copy, tmp_path, steps=40, holdout=8, page=False)
    scores = bakelight.evaluate(scene, copy)
    assert ([view.name for view in scores.views], scores.trained_on) == (["000", "008", "016", "024", "032"], 0)
    with pytest.warns(BakelightWarning, match="trained on 5 of these 10"):
        scores = bakelight.evaluate(scene, copy, holdout=4)
    assert [view.trained_on for view in scores.views] == [False, True] * 5


def test_cameras_that_look_away_are_named_as_the_cause(copy, tmp_path):
    edit_poses(copy, lambda pose: pose * [1, -1, -1, 1])
    with pytest.raises(BakelightError, match="axes"):
        bakelight.make(copy, tmp_path, steps=10)


def test_a_result_is_replaced_only_by_force(capture, tmp_path):
    (tmp_path / "scene.bake").write_text("a day's work")
    with pytest.raises(BakelightError, match="--force"):
        bakelight.make(capture, tmp_path, steps=30)
    assert (tmp_path / "scene.bake").read_text() == "a day's work"
    bakelight.make(capture, tmp_path, steps=30, force=True, page=False)
    assert bakelight.load(tmp_path).topology.leaf_count > 0


def test_watching_serves_a_page_and_changes_nothing_and_jupyter_shows_the_scene(capture, made, tmp_path):
    pages = []
    scene = bakelight.make(
        capture,
        tmp_path,
        steps=300,
        watch=True,
        page=False,
        report=lambda now: now.url and pages.append(urlopen(now.url).read()),
    )
    assert b"<bake-light" in pages[0] and scene.to_bytes() == (made / "scene.bake").read_bytes()
    assert scene._repr_html_().startswith("<iframe")
