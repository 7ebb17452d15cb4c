"""The .bake file, plain and packed, and the reference format."""

import json
from dataclasses import replace

import numpy as np
import pytest
from lattices import VIEW, close_but_for_few, random_rays, random_scene
from PIL import Image
from plain import DATA
from viewer.scenes import rewritten

import bakelight
from bakelight.merf.compression.preview import preview
from bakelight.merf.grid.transform import TO_STORAGE
from bakelight.merf.io import reference
from bakelight.merf.io.reference import reference_files, write_reference
from bakelight.metrics import psnr

pytestmark = pytest.mark.filterwarnings("ignore:.*will show the scene on white")

VARIANTS = [(128, 32), (128, 0), (0, 128)]


def assert_same(got, scene):
    assert all((a == b).all() for a, b in zip(got.triplanes[:3], scene.triplanes[:3], strict=True))
    assert (got.occupied == scene.occupied).all() and (got.deferred == scene.deferred).all()
    assert (got.render(VIEW.camera(24)).pixels == scene.render(VIEW.camera(24)).pixels).all()


@pytest.fixture
def folder(tmp_path):
    bakelight.export_scene(random_scene(), tmp_path / "merf", format="merf")
    return tmp_path / "merf"


@pytest.mark.parametrize(("planes", "grid"), VARIANTS)
def test_both_formats_round_trip(tmp_path, planes, grid):
    scene = random_scene(planes, grid)
    scene.save(tmp_path / "scene.bake")
    bakelight.export_scene(tmp_path / "scene.bake", tmp_path / "merf", format="merf")
    for path in (tmp_path / "scene.bake", tmp_path / "merf", tmp_path / "merf/scene_params.json"):
        assert_same(bakelight.load(path), scene)
        facts = bakelight.info(path)
        assert (facts["method"], facts["plane_resolution"], facts["grid_resolution"]) == ("merf", planes, grid)
    assert "0.png" not in (tmp_path / "merf/bakelight.json").read_text()


@pytest.mark.parametrize(("planes", "grid"), VARIANTS)
def test_an_export_writes_the_files_that_it_lists_and_leaves_the_rest(tmp_path, planes, grid):
    scene, others = random_scene(planes, grid), ["sparse_grid_features_999.png", "notes.txt"]
    for name in others:
        (tmp_path / name).write_text("mine")
    write_reference(scene, tmp_path)
    assert sorted(file.name for file in tmp_path.iterdir()) == sorted(reference_files(scene) + others)
    assert all((tmp_path / name).read_text() == "mine" for name in others)


def test_the_reference_folder_is_laid_out_as_its_viewer_expects(folder):
    scene, parameters = random_scene(), json.loads((folder / "scene_params.json").read_text())
    triplanes = scene.triplanes

    def picture(name, mode="RGBA"):
        with Image.open(folder / f"{name}.png") as image:
            assert image.mode == mode
            return np.asarray(image)

    sizes = [parameters.pop(f"atlas_{side}") for side in ("width", "height", "depth")]
    shapes = [np.shape(parameters.pop(f"{layer}_{part}")) for layer in range(3) for part in ("weights", "bias")]
    assert shapes == [(36, 16), (16,), (16, 16), (16,), (16, 3), (3,)]
    assert sizes == sorted(sizes, reverse=True) and np.prod(sizes) == 9**3 * len(triplanes.blocks)
    assert parameters == {
        "triplane_resolution": 512,
        "triplane_voxel_size": 4 / 128,
        "sparse_grid_resolution": 32,
        "sparse_grid_voxel_size": 4 / 32,
        "range_features": [-7, 7],
        "range_density": [-14, 14],
        "data_block_size": 8,
        "num_slices": sizes[2],
        "slice_depth": 1,
    }
    for plane in range(3):
        assert (picture(f"plane_rgb_and_density_{plane}")[70, 5] == triplanes.planes[plane, 5, 70, :4]).all()
        assert (picture(f"plane_features_{plane}")[70, 5] == triplanes.planes[plane, 5, 70, 4:]).all()
    indices = picture("sparse_grid_block_indices", "RGB")
    for (i, j, k), block in np.ndenumerate(triplanes.table):
        a, b, c = entry = indices[k * 4 + j, i].tolist()
        if block < 0:
            assert entry == [255] * 3
            continue
        assert (a * (sizes[1] // 9) + b) * (sizes[2] // 9) + c == block
        assert (
            picture(f"sparse_grid_features_{9 * c + 8:03}")[9 * b + 2, 9 * a + 1]
            == triplanes.blocks[block, 1, 2, 8, 4:]
        ).all()
    for factor in (8, 16, 32, 64, 128):
        side, flags = 512 // factor, picture(f"occupancy_grid_{factor}")
        pooled = np.pad(scene.occupied, (0, 48)).reshape([side, factor // 8] * 3).any(axis=(1, 3, 5))
        assert flags.shape == (side**2, side, 4)
        assert (flags.reshape(side, side, side, 4) == pooled.T[..., None]).all()


def test_a_folder_without_padding_opens_as_earlier_versions_wrote_it(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(reference, "padded_resolutions", lambda *sides: sides)
        patch.setattr(reference, "_EXTRA_INPUTS", 0)
        write_reference(random_scene(), tmp_path)
    assert json.loads((tmp_path / "scene_params.json").read_text())["triplane_resolution"] == 128
    assert_same(bakelight.load(tmp_path), random_scene())


def test_a_foreign_folder_is_z_up_and_feeds_its_mlp_that_direction(folder):
    """With every cell empty and a black background, a pixel is the MLP alone."""
    (folder / "bakelight.json").unlink()
    parameters = json.loads((folder / "scene_params.json").read_text())
    del parameters["0_weights"][34:]
    layers = [(np.array(parameters[f"{n}_weights"]), np.array(parameters[f"{n}_bias"])) for n in range(3)]
    (folder / "scene_params.json").write_text(json.dumps(parameters))
    scene, (_, directions) = bakelight.load(folder), random_rays(50)
    assert (scene.transform.rotation == TO_STORAGE).all() and (scene.near, scene.step) == (0.2, 1)
    empty = replace(scene, occupied=np.zeros_like(scene.occupied), about=replace(scene.about, background=(0, 0, 0)))
    angles = (2.0 ** np.arange(4)[:, None] * directions[:, None]).reshape(-1, 12)
    values = np.hstack([np.zeros((50, 7)), directions, np.sin(angles), np.cos(angles)])
    for weights, biases in layers[:2]:
        values = np.maximum(values @ weights + biases, 0)
    expected = 1 / (1 + np.exp(-(values @ layers[2][0] + layers[2][1])))
    np.testing.assert_allclose(empty.render_rays(np.zeros(3), directions).rgb, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("plane_features_1.png", None, "plane_features_1.png.*No such file"),
        ("sparse_grid_features_003.png", lambda data: data[:200], "sparse_grid_features_003.png.*truncated"),
        ("scene_params.json", lambda data: data[:200], "scene_params.json.*not a valid scene"),
        ("scene_params.json", lambda data: data.replace(b'resolution": 512', b'resolution": 256'), "not 32×1024"),
        ("scene_params.json", lambda data: data.replace(b"[-7, 7]", b"[-5, 5]"), "ranges"),
        ("scene_params.json", lambda data: data.replace(b'"2_bias"', b'"bias"'), "lacks '2_bias'"),
        ("bakelight.json", lambda data: data.replace(b'"step": 1.0', b'"step": 0'), "bakelight.json.*step"),
    ],
)
def test_a_damaged_folder_names_the_file(folder, name, damage, cause):
    data = (folder / name).read_bytes()
    (folder / name).unlink()
    if damage:
        (folder / name).write_bytes(damage(data))
    with pytest.raises(bakelight.BakelightError, match=cause):
        bakelight.load(folder)


def test_an_export_replaces_no_folder_unasked_and_never_its_own_input(folder):
    with pytest.raises(bakelight.BakelightError, match="already there"):
        bakelight.export_scene(random_scene(seed=1), folder, format="merf")
    with pytest.raises(bakelight.BakelightError, match="inputs"):
        bakelight.export_scene(folder, folder, format="merf", force=True)
    with pytest.raises(bakelight.BakelightError, match="html, site, merf"):
        bakelight.export_scene(folder, folder / "tree.npz", format="svox")
    assert_same(bakelight.load(folder), random_scene())


@pytest.mark.parametrize(("planes", "grid"), VARIANTS)
def test_a_packed_scene_is_smaller_looks_alike_and_reads_back_exactly(tmp_path, planes, grid):
    scene = random_scene(planes, grid)
    small, camera = bakelight.compress(scene, tmp_path / "small.bake"), scene.about.cameras[0]
    assert_same(bakelight.load(tmp_path / "small.bake"), small)
    assert len(small.to_bytes()) < len(scene.to_bytes()) / 4
    assert 38 < psnr(small.render(camera).rgb, scene.render(camera).rgb) < 53


def test_a_size_is_kept_or_refused():
    scene = random_scene()
    assert 25_000 < len(bakelight.compress(scene, size="30kB").to_bytes()) <= 30_000
    for size, too_large in (
        ("0", scene),
        ("21kB", replace(random_scene(512, 32), occupied=np.random.default_rng(0).random([64] * 3) < 0.5)),
    ):
        with pytest.raises(bakelight.BakelightError, match="cannot fit"):
            bakelight.compress(too_large, size=size)


def test_a_scene_with_nothing_in_it_survives_every_format(tmp_path):
    scene = random_scene()
    triplanes = scene.triplanes._replace(
        blocks=scene.triplanes.blocks[:0], table=np.full_like(scene.triplanes.table, -1)
    )
    empty = replace(scene, triplanes=triplanes, occupied=np.zeros_like(scene.occupied))
    bakelight.export_scene(bakelight.compress(empty), tmp_path / "merf", format="merf")
    assert not preview(bakelight.load(tmp_path / "merf")).render(VIEW.camera(8)).alpha.any()


@pytest.mark.parametrize(
    "change", [{"blocks": 3}, {"plane_resolution": 100}, {"radius": 0}, {"step": 0}, {"rotation": [[1] * 3] * 3}]
)
def test_a_file_that_contradicts_itself_is_refused(tmp_path, change):
    scene = random_scene()
    (tmp_path / "bad.bake").write_bytes(rewritten(scene.to_bytes(), {"merf": scene.contents()[0] | change}))
    with pytest.raises(bakelight.BakelightError, match="not a valid scene"):
        bakelight.load(tmp_path / "bad.bake")


@pytest.mark.parametrize("seed", range(5))
def test_a_damaged_stream_is_refused(tmp_path, seed):
    small = bakelight.compress(random_scene())
    stream = small.streams["block_stream"].copy()
    stream[np.random.default_rng(seed).integers(len(stream) // 2)] ^= 0x55
    (tmp_path / "bad.bake").write_bytes(rewritten(small.to_bytes(), entries={"block_stream.bin": stream.tobytes()}))
    with pytest.raises(bakelight.BakelightError, match="damaged"):
        bakelight.load(tmp_path / "bad.bake")


@pytest.mark.parametrize("name", ["merf.bake", "merf_packed.bake", "merf.ckpt", "merf_paper.ckpt"])
def test_files_of_format_version_1_open_whole(name):
    scene = bakelight.load(DATA / f"version_1_{name}")
    with np.load(DATA / "version_1_merf_pixels.npz") as recorded:
        pixels = scene.render(scene.about.view.camera(16)).pixels
        assert close_but_for_few(pixels.reshape(-1, 4), recorded[f"version_1_{name}"].reshape(-1, 4))
    assert [camera.distortion for camera in scene.about.cameras] == [(0.1, -0.02)] * 6


@pytest.mark.parametrize("name", ["version_3_merf.bake", "version_3_merf_packed.bake", "version_3_merf.ckpt"])
def test_files_of_format_version_3_open_whole(name):
    scene = bakelight.load(DATA / name)
    assert scene.has_octants and scene.surround is not None
    with np.load(DATA / "version_3_pixels.npz") as recorded:
        pixels = scene.render(scene.about.view.camera(16)).pixels
        assert close_but_for_few(pixels.reshape(-1, 4), recorded[name].reshape(-1, 4))


def test_octants_and_a_surround_round_trip_and_are_checked(tmp_path):
    scene = random_scene(0, 64, octants=True, surround=True)
    scene.save(tmp_path / "scene.bake")
    assert_same(bakelight.load(tmp_path / "scene.bake"), scene)
    for change in ({"plane_resolution": 128}, {"octants": False}):
        (tmp_path / "bad.bake").write_bytes(rewritten(scene.to_bytes(), {"merf": scene.contents()[0] | change}))
        with pytest.raises(bakelight.BakelightError, match="not a valid scene"):
            bakelight.load(tmp_path / "bad.bake")
