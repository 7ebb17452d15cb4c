from dataclasses import replace

import numpy as np
import pytest
from lattices import PLACEMENT, VIEW, close_but_for_few, random_rays, random_scene
from plain_marcher import PlainMarcher

from bakelight.geometry.rays import camera_rays
from bakelight.merf.bake import VisibleCells, survey, trimmed, without_floaters
from bakelight.merf.grid import deferred
from bakelight.merf.grid.triplane_grid import TriplaneGrid


@pytest.mark.parametrize(
    ("planes", "grid", "step", "default"),
    [(128, 32, 1, False), (384, 96, 2, False), (128, 0, 0.7, False), (0, 64, 1, False), (0, 96, 1, True)],
)
def test_colour_alpha_and_depth_match_the_plain_marcher(planes, grid, step, default):
    scene, rays = random_scene(planes, grid, step=step, octants=default, surround=default), random_rays(1500)
    frame, expected = scene.render_rays(*rays), PlainMarcher(scene).render_rays(*rays)
    assert 0.1 < np.mean(frame.alpha == 1) < 0.95
    assert close_but_for_few(frame.pixels, expected[:, :4])
    assert close_but_for_few(np.log1p(frame.depth), np.log1p(expected[:, 4]), 0.01, share=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_skipping_never_changes_a_pixel(seed):
    scene, rays = random_scene(512, 32, seed), random_rays(3000, seed)
    stepping, occupancy = replace(scene), scene.volume.march_params.occupancy
    assert (occupancy.skip_distance & 14).any()
    # A step of a cell's side at most ends in the next cell, so without the bricks' reach nothing is leapt over.
    march_params = scene.volume.march_params._replace(
        occupancy=occupancy._replace(skip_distance=np.zeros_like(occupancy.skip_distance))
    )
    stepping.__dict__["volume"] = scene.volume._replace(march_params=march_params)
    assert (scene.render_rays(*rays).pixels == stepping.render_rays(*rays).pixels).all()


def test_a_camera_is_its_rays():
    scene, camera = random_scene(), VIEW.camera(37).resized(37, 22)
    frame = scene.render(camera)
    assert close_but_for_few(frame.pixels.reshape(-1, 4), scene.render_rays(*camera_rays(camera)).pixels.reshape(-1, 4))


def test_a_uniform_core_has_the_analytic_opacity_and_depth():
    occupied, planes = np.zeros((64, 64, 64), bool), np.full((3, 512, 512, 8), 128, np.uint8)
    occupied[16:48, 16:48, 16:48] = True
    silent = np.zeros(deferred.SHAPE, np.float32)
    silent[-1, :3] = -30
    triplanes = TriplaneGrid.of_bytes(planes, np.empty((0, 9, 9, 9, 8), np.uint8), np.zeros((0, 0, 0), bool))
    scene = replace(random_scene(), triplanes=triplanes, occupied=occupied, deferred=silent, near=0)
    axis = PLACEMENT.rotation[0]
    frame = scene.render_rays(PLACEMENT.centre - 3 * PLACEMENT.radius * axis, axis[None])
    density = np.exp(3 * 14 / 255 - 1)
    alpha = 1 - np.exp(-2 * density)
    assert frame.alpha[0] == pytest.approx(alpha, abs=2e-3)
    assert frame.depth[0] / PLACEMENT.radius == pytest.approx(2 + 1 / density - 2 * (1 - alpha) / alpha, abs=0.01)
    np.testing.assert_allclose(
        frame.rgb[0], alpha / (1 + np.exp(-21 / 255)) + (1 - alpha) * np.array([0.2, 0.4, 0.3]), atol=2e-3
    )


@pytest.mark.parametrize(("planes", "grid"), [(128, 32), (384, 160), (0, 64), (128, 0)])
def test_blanking_changes_no_value_that_a_ray_can_read(planes, grid):
    scene, rays = random_scene(planes, grid), random_rays(3000)
    sparse = scene.occupied & (np.random.default_rng(0).random(scene.occupied.shape) < 2 / len(scene.occupied))
    scene = replace(scene, occupied=sparse)
    baked = trimmed(scene, VisibleCells(sparse, scene.triplanes.present))
    assert all((values == 0).mean() > 0.02 for values in baked.triplanes[:2] if values.size)
    assert (baked.render_rays(*rays).pixels == scene.render_rays(*rays).pixels).all()


def test_a_survey_keeps_what_the_cameras_see_and_drops_the_rest():
    scene = random_scene()
    scene = scene.with_about(replace(scene.about, trained_on=scene.about.trained_on[:1]))
    baked, camera = trimmed(scene, survey(scene, 1e-4)), scene.about.cameras[0]
    assert baked.occupied.sum() < 0.6 * scene.occupied.sum() and len(baked.triplanes.blocks) < len(
        scene.triplanes.blocks
    )
    assert np.abs(baked.render(camera).rgb - scene.render(camera).rgb).mean() < 0.01


def test_the_floater_filter_removes_a_speck_and_keeps_a_sheet_and_a_pole():
    marks = np.zeros((32, 32, 32), bool)
    marks[4:20, 4:20, 7] = marks[26, 26, 26:28] = marks[27, 2:20, 12] = True
    expected = np.zeros((16, 16, 16), bool)
    expected[2:10, 2:10, 3] = expected[13, 1:10, 6] = True
    assert (without_floaters(marks, np.ones_like(expected)) == expected).all()


def test_impossible_lenses_and_absurd_distances_still_give_pictures():
    scene, camera = random_scene(), VIEW.camera(24)
    assert np.isfinite(scene.render(replace(camera, fx=8, fy=8, distortion=(-0.3, 0, 0.01))).pixels).all()
    directions = random_rays(64)[1]
    for distance in (1e4, 1e8, 1e12, 1e29):
        assert np.isfinite(scene.render_rays(PLACEMENT.centre - distance * directions, directions).pixels).all()
