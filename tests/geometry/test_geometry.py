import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bakelight import BakelightError, Camera
from bakelight.geometry.camera import point_looked_at, unit, up_direction
from bakelight.geometry.harmonics import basis_at
from bakelight.geometry.rays import camera_rays
from bakelight.geometry.skipping import MAX_SKIP_DISTANCE, skip_distances


def test_harmonics_have_the_signs_of_the_file_format():
    values = basis_at([np.array([2, 3, 6]) / 7], 25)[0]
    np.testing.assert_allclose(values[[1, 7, 11, 19]], [-0.209401, -0.267563, -0.523671, -0.526655], atol=2e-6)


def test_harmonics_are_orthonormal():
    (z, weights), angles = np.polynomial.legendre.leggauss(8), np.arange(16) * np.pi / 8
    directions = [(np.sqrt(1 - h * h) * np.cos(a), np.sqrt(1 - h * h) * np.sin(a), h) for h in z for a in angles]
    basis = basis_at(directions, 25)
    np.testing.assert_allclose(basis.T * (weights.repeat(16) * np.pi / 8) @ basis, np.eye(25), atol=1e-5)


def test_rays_go_through_pixel_centres_and_respect_the_principal_point():
    pose = Camera.looking_at((1, 2, 3), (0, 0, 0), (0, 0, 1), 40, 7, 5).pose
    origin, directions = camera_rays(Camera(7, 5, 10, 12, 2.0, 3.5, pose))
    rows, columns = np.mgrid[:5, :7] + 0.5
    expected = unit(np.stack([(columns - 2) / 10, (rows - 3.5) / 12, np.ones((5, 7))], axis=-1)) @ pose[:3, :3].T
    np.testing.assert_allclose(directions, expected, atol=1e-6)
    assert origin.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "change", [{"fx": 0}, {"cx": np.nan}, {"width": 0}, {"height": 2.5}, {"pose": np.ones((4, 4))}, {"pose": np.eye(3)}]
)
def test_impossible_cameras_are_refused(change):
    with pytest.raises(BakelightError):
        Camera(**{"width": 4, "height": 4, "fx": 4, "fy": 4, "cx": 2, "cy": 2, "pose": np.eye(4)} | change)


def test_centre_and_up_are_found_from_a_third_of_an_orbit():
    centre, up = np.array([100, -3, 7]), unit([0, 1, 0.3])
    across = np.cross(up, [1, 0, 0])
    places = [
        centre + 2 * up + np.cos(angle) * np.array([1, 0, 0]) + np.sin(angle) * across for angle in np.linspace(0, 2, 9)
    ]
    cameras = [Camera.looking_at(place, centre, up, 40, 8, 8) for place in places]
    np.testing.assert_allclose(point_looked_at(cameras), centre, atol=1e-6)
    assert up_direction(cameras) @ up > 0.9999


@given(st.integers(0, 1000), st.sampled_from([0, 0.002, 0.05]))
def test_reach_is_the_largest_empty_cube_along_each_octant(seed, fullness):
    random = np.random.default_rng(seed)
    occupied, cell = random.random((20, 20, 20)) < fullness, random.integers(20, size=3)
    word = int(skip_distances(occupied)[tuple(cell)])
    for octant, signs in enumerate(itertools.product((1, -1), repeat=3)):
        ahead = (np.argwhere(occupied) - cell) * signs
        assert word >> 4 * octant & 15 == ahead[(ahead >= 0).all(axis=1)].max(axis=1).min(initial=MAX_SKIP_DISTANCE)


def test_a_camera_built_from_its_own_pose_is_the_same_to_the_bit():
    """A job that resumes from a checkpoint has read its cameras once more than an unbroken one."""
    for position in np.random.default_rng(0).normal(size=(200, 3)):
        camera = Camera.looking_at(position, (0, 0, 0), (0, 0, 1), 50, 8, 8)
        scaled = replace(camera, pose=camera.pose * [3, 3, 3, 1])
        assert (replace(scaled).pose == scaled.pose).all()
