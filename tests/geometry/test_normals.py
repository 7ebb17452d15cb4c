"""`Frame.normals`, on scenes whose normals are known."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from plain import ABOUT, random_cells, tree_of

from bakelight import BakelightError, Camera, Scene
from bakelight.geometry.camera import unit
from bakelight.geometry.rays import camera_rays
from bakelight.scene.frame import Framebuffer

FLOOR = unit([0.1, -0.2, 1])


@dataclass
class BallOnFloor(Scene):
    """A unit sphere, above a tilted disc."""

    centre: np.ndarray
    about = ABOUT

    def hits(self, origin, directions):
        start, ways = origin - self.centre, unit(directions)
        along = -ways @ start
        square = along**2 - start @ start + 1
        on_ball = (square > 0) & (along > 0)
        t = -(start @ FLOOR + 1.5) / (ways @ FLOOR)
        on_floor = (t > 0) & (np.linalg.norm(start + t[..., None] * ways, axis=-1) < 6)
        depth = np.where(on_ball, along - np.sqrt(square.clip(0)), t * on_floor)
        return depth, np.where(on_ball[..., None], start + depth[..., None] * ways, FLOOR * on_floor[..., None])

    def draw_rays(self, origins, directions):
        depth = self.hits(origins, directions)[0].astype(np.float32).ravel()
        return Framebuffer(np.zeros((len(depth), 4), np.float32), depth, np.zeros(4, np.float32))

    def contents(self):
        return {}, {}


LENSES = {
    "pinhole": lambda camera: camera,
    "distorted": lambda camera: replace(camera, distortion=(0.2, 0.02, 0.01, -0.01)),
    "fisheye": lambda camera: replace(camera, fx=55, fy=55, projection="fisheye"),
    "panorama": lambda camera: Camera.panorama(400, 200, camera.pose),
}


@pytest.mark.parametrize("centre", [(0, 0, 0), (4e5, 5e6, 300)], ids=["origin", "survey"])
@pytest.mark.parametrize("lens", LENSES.values(), ids=LENSES)
def test_normals_of_a_sphere_and_a_plane_are_right_up_to_their_edges(lens, centre):
    scene = BallOnFloor(np.array(centre, float))
    camera = lens(Camera.looking_at(scene.centre + np.array([1.6, -1.2, 1]), centre, (0, 0, 1), 80, 160, 120))
    normals, (origin, directions) = scene.render(camera).normals, camera_rays(camera)
    depth, expected = scene.hits(origin, directions)
    hit, on_floor = depth > 0, (expected == FLOOR).all(axis=-1)
    assert normals.dtype == np.float32 and not hit.all() and not normals[~hit].any()
    np.testing.assert_allclose(np.linalg.norm(normals[hit], axis=-1), 1, atol=1e-5)
    assert ((normals * directions).sum(axis=-1)[hit] < 0).all()
    degrees = np.degrees(np.arccos((normals * expected).sum(axis=-1).clip(-1, 1)))
    assert np.quantile(degrees[on_floor], 0.997) < 0.1
    assert np.median(degrees[hit & ~on_floor]) < 0.2 and np.quantile(degrees[hit & ~on_floor], 0.997) < 12


@pytest.mark.parametrize("behind", [0, 9], ids=["nothing", "a wall"])
def test_a_wire_one_pixel_wide_faces_the_camera(behind):
    camera = Camera.looking_at((0, 0, 0), (0, 1, 0), (0, 0, 1), 10, 9, 9)
    frame = BallOnFloor(np.zeros(3)).render(camera)
    frame.depth[:], frame.depth[:, 4] = behind, 2
    assert (frame.normals[:, 4, 1] < -0.99).all()


def test_a_single_pixel_has_a_normal_and_loose_rays_have_none():
    tree = tree_of(random_cells(1, 4))
    camera = tree.about.view.camera(1)
    np.testing.assert_allclose(tree.render(camera).normals[0, 0], -camera.forward, atol=1e-6)
    with pytest.raises(BakelightError, match="render"):
        _ = tree.render_rays(camera.position, np.eye(3)).normals
