"""Other bases, sizes and spaces than the default's, and fields from elsewhere."""

import json
from dataclasses import replace

import numpy as np
import plain
import pytest
import torch
from emulation import strictly_emulated
from PIL import Image
from plain import BOX, random_cells, rays_into, tree_of

import bakelight
from bakelight import BakelightError, Camera, metrics
from bakelight.demo.raytracer import photograph
from bakelight.geometry.basis import Basis, even_directions
from bakelight.geometry.harmonics import basis_at
from bakelight.geometry.ndc import Ndc
from bakelight.geometry.rays import Box
from bakelight.nn import Tree

CUBE = ((-1, -1, -1), (1, 1, 1))


def test_gaussians_are_the_published_function_in_the_renderer_and_in_every_file(tmp_path):
    random = np.random.default_rng(0)
    gaussians = np.column_stack([random.uniform(0.5, 9, 25), even_directions(25)]).astype(np.float32)
    tree, rays = tree_of(random_cells(1, 4), basis=25, gaussians=gaussians), rays_into(BOX, 40)
    tree.coefficients[:] *= 40
    published = np.exp(gaussians[:, 0] * (rays[1] @ gaussians[:, 1:].T - 1)) / 25
    np.testing.assert_allclose(tree.basis.at(rays[1]), published, rtol=1e-4)

    tree.save(tmp_path / "tree.bake")
    bakelight.export_scene(tree, tmp_path / "svox.npz", format="svox")
    with pytest.warns(bakelight.BakelightWarning, match="volrend's OpenGL"):
        bakelight.export_scene(tree, tmp_path / "volrend.npz", format="volrend")
    assert np.load(tmp_path / "svox.npz")["data_format"] == "SG25"
    for name in ("tree.bake", "svox.npz", "volrend.npz"):
        pixels = bakelight.load(tmp_path / name).render_rays(*rays).pixels
        np.testing.assert_allclose(pixels, plain.render(tree, *rays)[0], atol=0.003)


@pytest.mark.parametrize("basis", ["sh1", "sh25", "sg25"])
def test_every_basis_trains_tunes_and_compresses(capture, tmp_path, basis):
    scene = bakelight.make(capture, tmp_path, steps=150, basis=basis, page=False)
    assert bakelight.info(tmp_path)["basis"] == bakelight.info(tmp_path / "field.ckpt")["basis"] == basis
    field, tuned, small = (
        bakelight.evaluate(s, capture).psnr for s in (tmp_path / "field.ckpt", scene, bakelight.compress(scene))
    )
    assert min(field, tuned) > 23 and small > tuned - 0.7
    if basis == "sg25":
        assert np.abs(scene.gaussians - Basis.named(basis).gaussians).max() > 0.05


def test_each_size_variant_is_smaller_than_the_last(made, capture, tmp_path):
    trees = [
        bakelight.bake(made, tmp_path / preset, preset=preset) for preset in ("default", "medium", "small", "tiny")
    ]
    leaves = [tree.topology.leaf_count for tree in trees]
    assert leaves == sorted(set(leaves), reverse=True) and bakelight.evaluate(trees[-1], capture).psnr > 19
    with pytest.raises(BakelightError, match="--preset small is for an octree"):
        bakelight.make(capture, tmp_path, method="merf", preset="small")


def test_a_tree_in_ndc_is_marched_along_the_published_rays():
    rotation = Camera.looking_at((0, 0, 0), (1, 2, 0.5), (0, 0, 1), 40, 8, 8).pose[:3, :3].T
    ndc, random = Ndc(rotation, np.array([5.0, -3, 1]), 2.0, np.array([1.5, 2.0])), np.random.default_rng(0)
    straight = replace(tree_of(random_cells(3, 4), basis=1), box=Box.between(*CUBE))
    o, d = random.uniform(-0.2, 0.2, (60, 3)), np.column_stack([random.uniform(-0.3, 0.3, (60, 2)), np.ones(60)])
    world = o * ndc.near @ rotation + ndc.centre, d @ rotation
    frame = replace(straight, ndc=ndc).render_rays(*world)

    o += d * (1 - o[:, 2:])
    origins = np.column_stack([ndc.focal * o[:, :2], -o[:, 2]])
    directions = np.column_stack([ndc.focal * (d - o)[:, :2], 2 * o[:, 2]])
    expected = straight.render_rays(origins, directions)
    np.testing.assert_allclose(frame.pixels, expected.pixels, atol=0.002)
    met = ndc.to_world(origins + expected.depth[:, None] * directions / np.linalg.norm(directions, axis=1)[:, None])
    np.testing.assert_allclose(frame.depth, np.linalg.norm(met - world[0], axis=1) * (expected.alpha > 0), rtol=0.005)
    assert not replace(straight, ndc=ndc).render_rays(world[0], -world[1]).alpha.any()


@pytest.fixture(scope="module")
def frontal(tmp_path_factory):
    """The demo's place, from a patch of cameras that all face one way."""
    folder, frames = tmp_path_factory.mktemp("frontal"), []
    for index, (x, z) in enumerate(np.random.default_rng(0).uniform(-0.6, 0.6, (17, 2))):
        pose = np.array([[1, 0, 0, x], [0, 0, -1, -4], [0, 1, 0, z], [0, 0, 0, 1]])
        Image.fromarray(photograph(pose, 0.9, 80, outdoors=True)).save(folder / f"{index:02}.png")
        frames.append({"file_path": f"{index:02}.png", "transform_matrix": pose.tolist()})
    (folder / "transforms.json").write_text(json.dumps({"camera_angle_x": 0.9, "frames": frames}))
    return folder


def test_a_forward_facing_capture_makes_a_tree_in_ndc(frontal, capture, tmp_path):
    bakelight.make(frontal, tmp_path, steps=200, ndc=True, holdout=8, page=False)
    bakelight.compress(tmp_path, tmp_path / "small.bake")
    for name in ("field.ckpt", "scene.bake", "small.bake"):
        scene = bakelight.load(tmp_path / name)
        assert bakelight.evaluate(scene, frontal).psnr > 22, name
        globe = scene.render_rays([0, -4, 0.35], [0.03, 1, 0])
        assert globe.depth == pytest.approx(3.7, abs=0.7), name
    with strictly_emulated():
        np.testing.assert_allclose(
            bakelight.load(tmp_path / "field.ckpt").render_rays([0, -4, 0.35], [0.03, 1, 0]).rgb, globe.rgb, atol=0.2
        )
    tree = Tree(scene)
    assert (tree.leaves_at(tree.points_in_leaves()) == torch.arange(len(tree.density))).float().mean() > 0.9
    with pytest.raises(BakelightError, match="NDC"):
        bakelight.export_scene(scene, tmp_path / "tree.npz", format="svox")
    with pytest.raises(BakelightError, match="face one way"):
        bakelight.make(capture, tmp_path / "round", steps=5, ndc=True)


def ball(points, directions):
    """Its logits are harmonics of degree 2."""
    logits = points + 3 * basis_at(directions, 9)[:, [2, 4, 8]]
    return 300.0 * (np.linalg.norm(points, axis=1) < 0.7), 1 / (1 + np.exp(-logits))


class Ball(torch.nn.Linear):
    def forward(self, points, directions):
        return tuple(map(torch.tensor, ball(points.numpy(), directions.numpy())))


@pytest.mark.parametrize(("field", "basis"), [(ball, "sh9"), (Ball(1, 1), "sg25")], ids=["function", "module"])
def test_any_field_is_baked_to_its_own_colours_and_hollow(field, basis):
    tree, sides = bakelight.bake_field(field, CUBE, resolution=32, basis=basis), even_directions(200)
    frame = tree.render_rays(3 * sides, -sides)
    assert metrics.psnr(frame.rgb, ball(0.7 * sides, -sides)[1]) > 38
    np.testing.assert_allclose(frame.depth, 2.3, atol=0.08)
    assert Tree(tree).leaves_at([0, 0, 0]) == -1


def test_a_field_may_answer_with_any_view_of_an_array():
    def from_bgr(points, directions):
        return ball(points, directions)[0], np.broadcast_to([0.2, 0.5, 0.8], points.shape)[:, ::-1]

    frame = bakelight.bake_field(from_bgr, CUBE, resolution=8).render_rays([0.1, 0.1, 3], [[0, 0, -1]])
    np.testing.assert_allclose(frame.rgb, [[0.8, 0.5, 0.2]], atol=0.01)


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        (lambda p, d: (p, p), "shape"),
        (lambda p, d: (p[:, 0] * np.nan, p), "NaN"),
        (lambda p, d: (p[:, 0] * 0, p), "nothing solid"),
    ],
)
def test_a_field_that_cannot_be_baked_is_told_why(field, cause):
    with pytest.raises(BakelightError, match=cause):
        bakelight.bake_field(field, CUBE, resolution=8)
