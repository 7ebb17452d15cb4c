"""What becomes of a scene after a crop: its outline, its opening view, tuning and compression."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import bakelight
from bakelight.compression.visible_error import VisibleError
from bakelight.merf.grid.deferred import layers_of
from bakelight.octree.tree.topology import cubes_of
from bakelight.training.data.crop_fill import lacks_part_of
from bakelight.training.data.images import TrainingImages

BOX = "-1.2,-1.2,0.1,1.2,0.3,0.9"


@pytest.fixture(scope="module")
def tree(made):
    return bakelight.edit(made, box=BOX)


@pytest.fixture(scope="module")
def place(made_place):
    return bakelight.edit(made_place, box=BOX, background="#102030")


@pytest.fixture(params=[("tree", "capture"), ("place", "garden")], ids=["octree", "merf"])
def cut_and_photos(request):
    return tuple(map(request.getfixturevalue, request.param))


def pictures(scene):
    return np.array([scene.render(camera).pixels for camera in scene.about.cameras[::4]])


def assert_alike(scene, other):
    before, after = pictures(scene), pictures(other)
    shown = (before[..., 3] > 0) | (after[..., 3] > 0)
    assert np.sqrt(np.square(after - before)[shown].mean()) < 0.03
    assert after[..., 3][before[..., 3] == 0].mean() < 1e-3


def test_crops_add_up_in_the_file_and_stay_out_of_a_site(tree, tmp_path):
    bakelight.edit(tree, tmp_path / "a.bake", box="-9,-9,-9,0.25,9,9")
    twice = bakelight.edit(tmp_path / "a.bake", box="-9,-9,-9,9,9,9")  # which cuts nothing
    assert [crop.high for crop in twice.about.crops] == [(1.2, 0.3, 0.9), (0.25, 9, 9)]
    bakelight.export_scene(twice, tmp_path / "site", format="site", compress=False)
    for name in "scene.bake", "preview.bake":
        assert not json.loads(zipfile.ZipFile(tmp_path / "site" / name).read("manifest.json"))["crops"]


@pytest.mark.parametrize("recorded", [True, False])
def test_tuning_neither_regrows_nor_paints_what_was_cut_away(cut_and_photos, tmp_path, recorded):
    cut, photos = cut_and_photos
    cut = cut if recorded else cut.with_about(replace(cut.about, crops=()))
    tuned = bakelight.tune(cut, photos, tmp_path / "a.bake", steps=30)
    assert_alike(cut, tuned)
    assert tuned.about.settings["validation_psnr"] == cut.about.settings["validation_psnr"]
    assert tuned.about.crops == cut.about.crops


def test_a_cropped_scene_still_learns_from_photos(tree, capture, tmp_path):
    dimmed = replace(tree, coefficients=tree.coefficients.copy())
    dimmed.coefficients[:, :, 0] -= 0.8
    tuned = bakelight.tune(dimmed, capture, tmp_path / "a.bake", steps=60)
    before, after = ((pictures(tree) - pictures(scene))[..., :3].mean() for scene in (dimmed, tuned))
    assert abs(after) < 0.7 * before


def test_compressing_with_photos_keeps_the_crop(cut_and_photos):
    cut, photos = cut_and_photos
    assert_alike(cut, bakelight.compress(cut, photos=photos))


def test_merged_leaves_stay_inside_the_box(tree):
    small = bakelight.compress(tree, size="25kB")
    cubes = cubes_of(small.topology.cells)
    corners = small.box.to_world(cubes[:, None, :3] + cubes[:, None, 3:] * list(np.ndindex(2, 2, 2)))
    assert len(cubes) < tree.topology.leaf_count
    assert tree.about.crops[0].region.contains(corners, margin=0.51 * tree.cube_side / 2**tree.topology.depth).all()


@pytest.mark.parametrize("masked", [True, False])
def test_a_whole_tree_is_told_from_a_cropped_one_and_from_one_on_another_background(made, tree, capture, masked):
    photos = bakelight.read_capture(capture).select("train")

    def picture(view):
        given = photos[view].read_masked()
        rgba = Image.fromarray(given.rgba)
        on_white = Image.alpha_composite(Image.new("RGBA", rgba.size, "white"), rgba)
        return given if masked else given._replace(rgba=np.asarray(on_white))

    pixels = TrainingImages.of([photo.camera for photo in photos], picture, len(photos))
    assert lacks_part_of(tree, pixels) and not lacks_part_of(bakelight.load(made), pixels)
    assert lacks_part_of(tree, pixels, psnr=30) and not lacks_part_of(tree, pixels, psnr=10)
    assert lacks_part_of(bakelight.edit(made, background="#e8e8e8"), pixels) != masked


def test_a_poor_score_does_not_license_visible_error(cut_and_photos):
    cut, _ = cut_and_photos
    small = bakelight.compress(cut.with_about(cut.about.scored(10)))
    assert VisibleError(cut, cut.about.cameras).of(small).excess < 1.2


def test_a_stain_counts_for_more_than_as_much_change_in_brightness(tree):
    grey = replace(tree, coefficients=np.zeros_like(tree.coefficients))
    visible, errors = VisibleError(grey, grey.about.cameras), []
    for change in (1, 1, 1), (1, -1, 1):
        coefficients = grey.coefficients.copy()
        coefficients[:, :, 0] = 0.15 * np.array(change)
        errors.append(visible.of(replace(grey, coefficients=coefficients)))
    brighter, purple = errors
    assert brighter.rgb == pytest.approx(purple.rgb, rel=0.01) and brighter.excess < 1 < purple.excess


def test_what_the_mlp_adds_fades_out_at_the_outline(place):
    matte = place.deferred.copy()
    layers_of(matte)[-1][1][:] = -99
    shaded, diffuse = pictures(place), pictures(replace(place, deferred=matte))
    added, alpha = (shaded - diffuse)[..., :3].mean(axis=-1), shaded[..., 3]
    assert added[(alpha > 0) & (alpha < 0.2)].mean() < 0.2 * added[alpha == 1].mean()


@pytest.mark.parametrize("fov", [8, 120])
def test_the_opening_view_is_made_to_fit(made, tree, fov):
    view = tree.about.view
    whole = bakelight.edit(made, view=[*view.position, *view.target, fov])
    cut = bakelight.edit(whole, box=BOX)
    rows, columns = np.nonzero(cut.render(cut.about.view.camera(100)).alpha > 0.5)
    assert min(rows.min(), columns.min()) > 0 and max(rows.max(), columns.max()) < 99
    assert max(np.ptp(rows), np.ptp(columns)) > 55
    assert bakelight.edit(cut, box=BOX).about.view == cut.about.view
    assert bakelight.edit(whole, box=BOX, view="3,0,0,0,0,0,8").about.view.fov == 8


def test_a_view_from_within_a_place_stays(made_place):
    assert bakelight.edit(made_place, box="-50,-50,-50,50,50,50").about.view == bakelight.load(made_place).about.view
