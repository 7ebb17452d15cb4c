"""The browser's shaders against the Python renderer."""

import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from viewer.driving import pixels_of, psnr, python_frame
from viewer.scenes import VIEW, packed, rewritten, shell

import bakelight
from bakelight.geometry.rays import Box
from bakelight.octree.tree.topology import Topology, cells_at, cubes_of
from bakelight.scene.metadata import About, View

DATA = Path(__file__).parents[1] / "data"
MATCH = 50  # dB; rounding to bytes alone leaves about 59


def assert_matches(viewer, scene, width=96, height=96):
    expected = python_frame(scene, viewer.camera(), width, height)
    assert expected.alpha.mean() > 0.02
    assert psnr(viewer.snapshot(width, height), expected.rgb) > MATCH


@pytest.mark.parametrize("name", ["balls_sh9", "balls_sh25"])
def test_imported_trees(embed, name):
    scene = bakelight.load(DATA / f"{name}.npz")
    assert_matches(embed(scene=scene.to_bytes()).ready(), scene)


@pytest.mark.parametrize("path", sorted(DATA.glob("*.bake")), ids=lambda path: path.stem)
def test_files_of_every_version(embed, path):
    viewer = embed(scene=path.read_bytes()).ready()
    assert psnr(viewer.snapshot(), python_frame(bakelight.load(path), viewer.camera()).rgb) > 45


@pytest.mark.parametrize(("levels", "basis"), [((1,), 1), ((2, 5, 7), 4), ((4, 6, 8, 9, 10), 16)])
def test_leaves_at_any_level(embed, levels, basis):
    scene = shell(levels, basis)
    assert_matches(embed(scene=scene.to_bytes()).ready(), scene)


def test_the_deepest_tree_from_close_by(embed, tree):
    block = np.stack(np.meshgrid(*[range(8190, 8196)] * 3), -1).reshape(-1, 3)
    cells = np.sort(cells_at(block, 14))
    view = View((0.004, 0.003, 0.002), (0.0, 0.0, 0.0), (0.0, 0.0, 1.0), 15.0)
    scene = replace(
        tree,
        topology=Topology.of_leaves(cells),
        density=np.full(len(cells), 2048, np.float32),
        coefficients=np.ones((len(cells), 3, 1), np.float16),
        box=Box(np.full(3, 0.5), np.full(3, 0.5)),
        about=About(view),
    )
    assert_matches(embed(scene=scene.to_bytes()).ready(), scene)


@pytest.mark.parametrize(("groups", "basis"), [(1, 1), (3, 9), (6, 16), (12, 25)])
def test_packed_leaves(embed, groups, basis):
    data, scene = packed(shell(basis=basis), groups)
    viewer = embed(scene=data).ready()
    assert_matches(viewer, scene)
    viewer.run("viewer.setCamera({position: [0.1, 0.2, 0.3], fov: 110})")
    assert_matches(viewer, scene, 160, 80)


def test_packed_leaves_share_what_they_inherit(embed):
    tree = shell(basis=9)
    viewers = [embed(scene=packed(tree, 9, changing)[0]).ready() for changing in (4, 16, 37)]
    base, strong, faint = (viewer.run("viewer.info.gpuBytes") for viewer in viewers)
    assert base + 8 * tree.topology.leaf_count < strong < faint - 16 * tree.topology.leaf_count
    assert_matches(viewers[1], packed(tree, 9, 16)[1])


def test_awkward_cameras(embed):
    scene = shell((4, 6, 8))
    viewer = embed(scene=scene.to_bytes()).ready()
    cameras = [{"position": [x, y, z]} for x in (-2, 2.1) for y in (-2.2, 2.3) for z in (-1.9, 2.4)]  # each octant
    cameras += [
        {"position": [4, 0, 0]},  # the middle row and column have a direction component of 0
        {"position": [0.1, 0.1, 0.1], "target": [1, 0, 0], "fov": 100},  # inside
        {"position": [40, 30, 20], "target": [0, 0, 0], "up": [1, -2, 0], "fov": 3},
    ]
    for camera in cameras:
        viewer.run("viewer.setCamera(argument)", camera)
        assert_matches(viewer, scene, 81, 121)


@pytest.mark.parametrize(("unit", "origin"), [(1e-5, 0.0), (1e3, 1e6)])
def test_any_world(embed, tree, unit, origin):
    view = replace(VIEW, position=tuple(np.multiply(VIEW.position, unit) + origin), target=(origin,) * 3)
    box = Box(tree.box.scale / unit, tree.box.offset - origin * tree.box.scale / unit)
    scene = replace(tree, box=box, density=tree.density / np.float32(unit), about=About(view, (0.0, 0.2, 0.4)))
    assert_matches(embed(scene=scene.to_bytes()).ready(), scene)


def test_an_empty_tree_is_the_background(embed, tree):
    nothing = Topology.of_leaves(np.zeros(0, np.int64))
    scene = replace(tree, topology=nothing, density=tree.density[:0], coefficients=tree.coefficients[:0])
    assert (embed(scene=scene.to_bytes()).ready().snapshot() == 1).all()


def test_zip64(embed, tree, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 16)
    data = rewritten(tree.to_bytes(), compression=zipfile.ZIP_DEFLATED)
    assert b"PK\x06\x06" in data
    assert_matches(embed(scene=data).ready(), tree)


def test_the_screen_shows_every_device_pixel_at_rest(embed, tree):
    viewer = embed('controls="none"', device_scale_factor=2).ready().drag(30, 10)
    expected = python_frame(tree, viewer.camera(), 640, 480)
    assert psnr(pixels_of(viewer.element.screenshot()), expected.rgb) > MATCH


def test_a_browser_that_gives_a_smaller_canvas_than_asked(embed, tree):
    capped = """Object.defineProperty(WebGL2RenderingContext.prototype, "drawingBufferWidth", {
        get() { return Math.min(this.canvas.width, 200); } })"""
    viewer = embed('controls="none"', script=capped).ready().settle()
    assert 150 < viewer.events("frame")[-1]["width"] <= 200
    assert psnr(pixels_of(viewer.element.screenshot()), python_frame(tree, viewer.camera(), 320, 240).rgb) > 25


def test_a_large_snapshot_has_no_seams(embed, tree):
    assert_matches(embed().ready(), tree, 4000, 400)


def test_transparent_background(embed, tree):
    viewer = embed('transparent controls="none"', before="<style>body {background: #000}</style>").ready().settle()
    expected = python_frame(tree, viewer.camera(), 320, 240)
    assert psnr(pixels_of(viewer.element.screenshot()), expected.rgb - (1 - expected.alpha[..., None])) > MATCH
    assert psnr(viewer.snapshot(320, 240)[..., 3:], expected.alpha[..., None]) > MATCH


@pytest.mark.parametrize("encoding", ["plain", "packed"])
def test_diffuse_and_view_dependent_parts(embed, tree, encoding):
    data, scene = packed(tree, 2) if encoding == "packed" else (tree.to_bytes(), tree)
    viewer = embed(scene=data).ready()
    for mode, kept in [("diffuse", [1, 0, 0, 0]), ("view-dependent", [0, 1, 1, 1])]:
        viewer.run("viewer.inspect({mode: argument})", mode)
        assert_matches(viewer, replace(scene, coefficients=scene.coefficients * np.float16(kept)))


def test_slicing_removes_what_is_outside_the_box(embed, tree):
    viewer = embed().ready()
    cubes = cubes_of(tree.topology.cells)
    low, high = cubes[:, 2].min(), (cubes[:, 2] + cubes[:, 3]).max()
    viewer.run("viewer.inspect({slice: {low: [0, 0, 0], high: [1, 1, argument]}})", float((0.5 - low) / (high - low)))
    assert_matches(viewer, replace(tree, density=tree.density * (cubes[:, 2] < 0.5)))


def test_depth_view_darkens_with_distance(embed, tree):
    viewer = embed().ready()
    viewer.run("viewer.inspect({mode: 'depth'})")
    frame = python_frame(tree, viewer.camera())
    solid = frame.alpha == 1
    assert np.corrcoef(viewer.snapshot()[solid][:, :3].sum(1), frame.depth[solid])[0, 1] < -0.98


def test_cells_view_recolours_the_same_silhouette(embed):
    viewer = embed("transparent").ready()
    colour = viewer.snapshot()
    viewer.run("viewer.inspect({mode: 'cells'})")
    cells = viewer.snapshot()
    np.testing.assert_allclose(cells[..., 3], colour[..., 3], atol=0.01)
    assert psnr(cells, colour) < 30
