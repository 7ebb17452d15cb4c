import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plain import BOX, DATA, random_cells, rays_into, tree_of

import bakelight
from bakelight import BakelightError
from bakelight.geometry.rays import Box
from bakelight.octree.compression.compressor import preview
from bakelight.octree.io import volrend
from bakelight.octree.io.volrend import max_nodes, median_cut, viewer_limits

TREE = tree_of(random_cells(0, 5))
RAYS = rays_into(BOX, 200)


def assert_same_picture(scene, original=TREE, atol=1e-3):
    np.testing.assert_allclose(scene.render_rays(*RAYS).pixels, original.render_rays(*RAYS).pixels, atol=atol)


def test_a_bake_file_round_trips_to_the_same_bytes(tmp_path):
    TREE.save(tmp_path / "a.bake")
    loaded = bakelight.load(tmp_path / "a.bake")
    assert_same_picture(loaded)
    assert loaded.to_bytes() == loaded.with_about(loaded.about).to_bytes()
    assert (loaded.coefficients == TREE.coefficients).all()
    assert [path.name for path in tmp_path.iterdir()] == ["a.bake"]


def test_a_tiny_world_keeps_its_densities(tmp_path):
    tiny = replace(TREE, density=TREE.density * np.float32(1e6), box=Box(BOX.scale * 1e6, BOX.offset))
    tiny.save(tmp_path / "a.bake")
    np.testing.assert_allclose(bakelight.load(tmp_path / "a.bake").density, tiny.density, rtol=1e-3)
    with pytest.raises(BakelightError, match="float16"):
        bakelight.export_scene(tiny, tmp_path / "a.npz", format="svox")


@pytest.mark.parametrize("basis", [1, 9])
@pytest.mark.parametrize("format", ["svox", "volrend"])
def test_foreign_files_round_trip(tmp_path, format, basis):
    tree = tree_of(random_cells(0, 5), basis)
    bakelight.export_scene(tree, tmp_path / "a.npz", format=format)
    assert_same_picture(bakelight.load(tmp_path / "a.npz"), tree)


@pytest.mark.parametrize("format", ["svox", "volrend"])
def test_foreign_files_keep_a_tree_in_survey_coordinates_exact(tmp_path, format):
    shift = np.array([512345.6, 5412345.7, 321.0])
    far = replace(TREE, box=Box(BOX.scale, BOX.to_unit(-shift)))
    with pytest.warns(bakelight.BakelightWarning, match="their origin is the point"):
        bakelight.export_scene(far, tmp_path / "a.npz", format=format)
    corners = np.array([[0, 0, 0], [1, 1, 1]])
    assert np.abs(bakelight.load(tmp_path / "a.npz").box.to_world(corners) - far.box.to_world(corners)).max() < 1e-5
    assert np.abs(np.load(tmp_path / "a.npz")["offset"]).max() < 10


@pytest.mark.parametrize("basis", [1, 4, 9, 16])
@pytest.mark.parametrize("side", [8192, 16384])
def test_the_nodes_said_to_fit_volrend_do(basis, side):
    def longer_side(nodes):
        """Its texture is as wide as the root of the values' number, rounded up to whole slots."""
        slot = 3 * basis + 1
        width = -(-int((8 * nodes * slot) ** 0.5) // slot) * slot
        return max(width, -(-8 * nodes * slot // width))

    assert longer_side(max_nodes(basis, side)) <= side < longer_side(int(1.001 * max_nodes(basis, side)))


def test_a_volrend_export_says_what_its_viewer_cannot_show(tmp_path, monkeypatch):
    tree = tree_of(random_cells(0, 5), 16)
    assert not list(viewer_limits(tree))
    assert "--basis sh16" in next(viewer_limits(tree_of(random_cells(0, 5), 25)))
    monkeypatch.setattr(volrend, "_TEXTURE_SIDES", (98, 196))
    with pytest.warns(bakelight.BakelightWarning, match="SH16.* 24 where .* 98 where .*--resolution"):
        bakelight.export_scene(tree, tmp_path / "a.npz", format="volrend")


def test_an_svox_export_has_the_layout_that_svox_itself_writes(tmp_path):
    bakelight.export_scene(DATA / "balls_sh9.npz", tmp_path / "a.npz", format="svox")
    ours, theirs = np.load(tmp_path / "a.npz"), np.load(DATA / "balls_sh9.npz")
    assert {key: (ours[key].dtype, ours[key].shape[1:]) for key in ours} == {
        key: (theirs[key].dtype, theirs[key].shape[1:]) for key in theirs
    }
    parent, depth = ours["parent_depth"].T
    assert (parent[1:] // 8 + ours["child"].ravel()[parent[1:]] == np.arange(1, ours["n_internal"])).all()
    assert (depth[1:] == depth[parent[1:] // 8] + 1).all()


def test_a_volrend_export_has_the_types_that_volrend_assumes(tmp_path):
    bakelight.export_scene(TREE, tmp_path / "a.npz", format="volrend")
    file, slots = np.load(tmp_path / "a.npz"), (len(TREE.topology.nodes), 2, 2, 2)
    assert {
        key: (file[key].dtype, file[key].shape) for key in ("quant_colors", "quant_map", "sigma", "data_retained")
    } == {
        "quant_colors": (np.float16, (8, 65536, 3)),
        "quant_map": (np.uint16, (8, *slots)),
        "sigma": (np.float16, slots),
        "data_retained": (np.float16, (1, *slots, 3)),
    }


def test_median_cut_halves_the_widest_axis():
    points = np.random.default_rng(0).random((4096, 3)) * [4, 2.1, 0.1]
    book, codes = median_cut(points, bits=3)
    assert np.bincount(codes).tolist() == [512] * 8
    np.testing.assert_allclose(book, [points[codes == code].mean(axis=0) for code in range(8)], rtol=1e-4)
    assert np.abs(book[codes] - points).max() < 0.62


def svox_with(tmp_path, **changes):
    arrays = dict(np.load(DATA / "balls_sh9.npz")) | changes
    np.savez(tmp_path / "a.npz", **{key: value for key, value in arrays.items() if value is not None})
    return tmp_path / "a.npz"


def test_legacy_svox_files_and_rgba_trees_open(tmp_path):
    data = np.load(DATA / "balls_sh9.npz")["data"][..., [0, 9, 18, 27]]
    tree = bakelight.load(svox_with(tmp_path, data=data, data_dim=4, data_format=None, invradius3=None, invradius=0.5))
    sh9 = bakelight.load(DATA / "balls_sh9.npz")
    assert tree.box.scale.tolist() == [0.5] * 3
    np.testing.assert_allclose(tree.coefficients[..., 0] * 0.28209479, sh9.coefficients[..., 0], rtol=3e-3, atol=1e-4)


@pytest.mark.parametrize("offset", [10**6, -1, -(2**31)])
def test_svox_offsets_that_leave_the_tree_or_loop_are_refused(tmp_path, offset):
    child = np.load(DATA / "balls_sh9.npz")["child"]
    child[1] = offset
    with pytest.raises(BakelightError, match=r"a\.npz.*child offsets"):
        bakelight.load(svox_with(tmp_path, child=child))


@pytest.mark.parametrize(
    "change",
    [
        {"child": None},
        {"data": np.zeros((3, 2, 2, 2, 28), np.float16)},
        {"data": np.full((1967, 2, 2, 2, 28), np.nan, np.float16)},
        {"data": np.array([{}], object)},
        {"invradius3": np.zeros(3)},
        {"data_format": "SG9"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_wrong_svox_files_are_refused(tmp_path, change):
    with pytest.raises(BakelightError, match=r"a\.npz"):
        bakelight.load(svox_with(tmp_path, **change))


def rewrite(data, path, name, change):
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(path, "w") as target:
        for entry in source.namelist():
            target.writestr(entry, change(source.read(entry)) if entry == name else source.read(entry))
    return path


def test_a_newer_format_says_to_upgrade(tmp_path):
    path = rewrite(
        TREE.to_bytes(),
        tmp_path / "a.bake",
        "manifest.json",
        lambda text: json.dumps(json.loads(text) | {"version": 99}),
    )
    with pytest.raises(BakelightError, match="Upgrade"):
        bakelight.load(path)


@given(st.floats(0, 0.99))
def test_a_file_cut_anywhere_is_refused(tmp_path_factory, share):
    path, data = tmp_path_factory.getbasetemp() / "cut.bake", TREE.to_bytes()
    path.write_bytes(data[: int(share * len(data))])
    with pytest.raises(BakelightError, match=r"cut\.bake"):
        bakelight.load(path)


@pytest.mark.parametrize("kind", ["plain", "packed", "checkpoint"])
def test_damage_behind_a_valid_checksum_is_refused_or_renders(tmp_path, made, kind):
    data = (
        (made / "field.ckpt").read_bytes()
        if kind == "checkpoint"
        else (preview(TREE) if kind == "packed" else TREE).to_bytes()
    )
    random, refused = np.random.default_rng(0), 0

    def damage(content):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[random.integers(len(damaged), size=2)] = random.integers(256, size=2)
        return damaged.tobytes()[: -random.integers(2) or None]

    for name in zipfile.ZipFile(io.BytesIO(data)).namelist() * 6:
        try:
            frame = bakelight.load(rewrite(data, tmp_path / "a.bake", name, damage)).render_rays(*RAYS)
            assert frame.alpha.shape == (200,)
        except BakelightError as error:
            assert "a.bake" in str(error)
            refused += 1
    assert refused > 5


@pytest.mark.parametrize("name", ["version_1.bake", "version_1_packed.bake", "version_1.ckpt"])
def test_files_of_version_1_still_open(name):
    expected = np.load(DATA / "version_1_pixels.npz")[name]
    scene = bakelight.load(DATA / name)
    assert len(scene.about.trained_on) == 12
    np.testing.assert_allclose(scene.render(scene.about.view.camera(24)).pixels, expected, atol=0.03)


@pytest.mark.parametrize(
    "path", [path for path in DATA.glob("version_2*") if path.suffix != ".npz"], ids=lambda path: path.name
)
def test_files_of_version_2_still_open(path):
    scene, expected = bakelight.load(path), np.load(DATA / "version_2_pixels.npz")[path.name]
    assert expected[..., :3].std() > 0.02
    np.testing.assert_allclose(scene.render(scene.about.view.camera(24)).pixels, expected, atol=0.03)
