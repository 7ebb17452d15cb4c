from dataclasses import replace

import numpy as np
import plain
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plain import BOX, DATA, random_cells, rays_into, tree_of

import bakelight
from bakelight.geometry.camera import unit
from bakelight.geometry.rays import Box, camera_rays
from bakelight.octree.tree.topology import children_of, cubes_of


@pytest.mark.parametrize("basis", [9, 25])
def test_svox_trees_render_to_the_colours_that_svox_recorded(basis):
    tree, rays = bakelight.load(DATA / f"balls_sh{basis}.npz"), np.load(DATA / f"balls_sh{basis}_rays.npz")
    frame = replace(tree, min_transmittance=0).render_rays(rays["origins"], rays["directions"])
    np.testing.assert_allclose(frame.rgb, rays["rgb"], atol=2e-4)


def assert_matches_plain(tree, origins, directions):
    frame, (pixels, depth) = tree.render_rays(origins, directions), plain.render(tree, origins, directions)
    np.testing.assert_allclose(frame.pixels, pixels, atol=2e-3)
    solid = frame.alpha > 0.01
    np.testing.assert_allclose(frame.depth[solid], depth.numpy()[solid], atol=5e-3)


@given(st.integers(0, 1000), st.sampled_from([1, 2, 3, 6, 8]), st.sampled_from([0.4, 5]))
def test_matches_a_descent_from_the_root(seed, depth, tau):
    assert_matches_plain(tree_of(random_cells(seed, depth), tau=tau), *rays_into(BOX, 37, seed))


@pytest.mark.parametrize("basis", [1, 4, 16])
def test_matches_below_the_bricks_and_in_any_basis(basis):
    cells = random_cells(3, 12, most=40)
    tree = tree_of(cells, basis, tau=0.02)
    cubes = cubes_of(cells[-40:])
    origins = rays_into(BOX, 40)[0]
    directions = unit(BOX.to_world(cubes[:, :3] + cubes[:, 3:] / 2) - origins)
    assert_matches_plain(tree, origins, directions)


def test_more_hits_than_the_queue_holds():
    cells = np.arange(8**6, 2 * 8**6)
    origins = BOX.to_world([[-1, -1, -1]] * 16)
    assert_matches_plain(tree_of(cells, tau=0.01), origins[:3], unit(-origins[:3] + [0, 0.1, 0.2]))
    tree = tree_of(cells, tau=0.01)
    alone, together = tree.render_rays(origins[:1], -origins[:1]), tree.render_rays(origins, -origins)
    np.testing.assert_allclose(together.pixels, alone.pixels.repeat(16, axis=0), atol=1e-6)


@pytest.mark.parametrize(
    ("origin", "direction", "length"),
    [
        ((-1, 0.3, 0.3), (1, 0, 0), 1),
        ((2, 0.5, 0.5), (-1, 0, 0), 1),  # along the edge between cells
        ((0.5, 0.25, -3), (0, 0, 1), 1),  # along a face
        ((-1, -1, -1), (1, 1, 1), np.sqrt(3)),  # through corners
        ((0.25, 0.6, 0.6), (1, 0, 0), 0.75),  # from inside
        ((-1e4, 0.3, 0.3), (1, 0, 0), 1),
        ((-1, 0.3, 0.3), (-1, 0, 0), 0),
        ((-1, 1.5, 0.3), (1, 0, 0), 0),
    ],
)
def test_a_uniform_cube_obeys_the_law_of_absorption(origin, direction, length):
    tree = tree_of(children_of(children_of(np.ones(1, np.int64))))
    tree = replace(tree, density=np.full(64, 1.5, np.float32), box=Box(np.ones(3), np.zeros(3)))
    assert tree.render_rays(origin, [direction]).alpha[0] == pytest.approx(1 - np.exp(-1.5 * length), abs=1e-4)


def test_a_picture_is_its_rays_at_any_size():
    tree = tree_of(random_cells(0, 6))
    camera = tree.about.view.camera(32).resized(37, 22)
    frame, rays = tree.render(camera), tree.render_rays(*camera_rays(camera))
    assert frame.alpha.max() > 0.3
    np.testing.assert_allclose(frame.pixels, rays.pixels, atol=1e-3)


def test_a_world_far_from_its_origin_renders_the_same():
    tree, shift = tree_of(random_cells(0, 6)), np.array([4e6, -7e5, 3e4])
    moved = replace(tree, box=Box(BOX.scale, BOX.offset - BOX.scale * shift))
    here, there = (
        bakelight.Camera.looking_at(np.add(s, (3, -3, 2)), s, (0, 0, 1), 40, 24, 24) for s in (0 * shift, shift)
    )
    np.testing.assert_allclose(moved.render(there).pixels, tree.render(here).pixels, atol=1e-3)


def test_an_empty_tree_shows_its_background():
    frame = tree_of(np.zeros(0, np.int64)).render(plain.ABOUT.view.camera(9))
    assert (frame.pixels == [1, 1, 1, 0]).all()
    assert (frame.depth == 0).all()


def test_a_transparent_image_composites_to_the_opaque_one():
    frame = tree_of(random_cells(0, 4)).render(plain.ABOUT.view.camera(32))
    rgba = np.asarray(frame.image(transparent=True)) / 255
    np.testing.assert_allclose(rgba[..., :3] * rgba[..., 3:] + 1 - rgba[..., 3:], frame.rgb, atol=0.005)
    np.testing.assert_allclose(np.asarray(frame.image()) / 255, frame.rgb, atol=0.00201)


@pytest.mark.parametrize(
    ("origin", "direction"), [((np.nan, 0, 0), (1, 0, 0)), ((0, 0, 0), (0, 0, 0)), ((0, 0), (1, 0))]
)
def test_impossible_rays_are_refused(origin, direction):
    with pytest.raises(bakelight.BakelightError, match="rays need"):
        tree_of(random_cells(0, 2)).render_rays([origin], [direction])
