import numpy as np
import pytest
from lattices import random_scene
from plain import DATA
from scipy.spatial.transform import Rotation

import bakelight
from bakelight.geometry.rays import camera_rays
from bakelight.octree.tree.topology import cubes_of
from bakelight.pipeline.edit import edit
from bakelight.scene.metadata import Region

REGION = Region(
    np.array([-1.2, -1.2, 0.25]), np.array([1.2, 0.9, 1.4]), Rotation.from_rotvec([0.2, 0, 0.5]).as_matrix()
)
BOX = {"box": [REGION.low, REGION.high], "box_axes": REGION.axes}


@pytest.fixture(scope="module", params=["made", "made_place"])
def scene(request):
    return bakelight.load(request.getfixturevalue(request.param))


@pytest.mark.parametrize("compressed", [False, True])
def test_a_crop_keeps_the_inside_as_it_was_and_nothing_else(scene, tmp_path, compressed):
    whole = bakelight.compress(scene) if compressed else scene
    edit(whole, file := tmp_path / "a.bake", **BOX, background="#204060")
    cut, camera = bakelight.load(file), whole.about.cameras[25].scaled(2)
    assert cut.compressed == compressed and file.stat().st_size < len(whole.to_bytes())
    (origin, directions), before, after = camera_rays(camera), whole.render(camera), cut.render(camera)
    ends = origin + directions * after.depth[..., None]
    assert REGION.contains(ends[after.alpha > 0.2], margin=0.1).mean() > 0.99
    inner = REGION.contains(origin + directions * before.depth[..., None], margin=-0.15) & (after.alpha > 0.99)
    assert inner.sum() > 20 and np.median(np.abs(after.rgb - before.rgb)[inner]) < 0.03
    assert np.allclose(after.rgb[after.alpha == 0], np.array([32, 64, 96]) / 255, atol=1e-3)
    assert REGION.contains(cut.about.view.target) and cut.render(cut.about.view.camera(32)).alpha.mean() > 0.02


def test_a_compressed_tree_is_cut_at_its_finest_cells_and_not_rounded_again(made, tmp_path):
    cut = edit(bakelight.compress(made), tmp_path / "a.bake", **BOX)
    read, cubes = bakelight.load(tmp_path / "a.bake"), cubes_of(cut.topology.cells)
    assert np.array_equal(read.density, cut.density) and np.array_equal(read.coefficients, cut.coefficients)
    corners = cut.box.to_world(cubes[:, None, :3] + cubes[:, None, 3:] * list(np.ndindex(2, 2, 2)))
    assert REGION.contains(corners, margin=cut.cube_side / (1 << cut.topology.depth)).all()


@pytest.mark.parametrize("parts", [{"planes": 0}, {"grid": 0}])
def test_planes_or_a_grid_alone_can_be_cropped(parts):
    whole = random_scene(**{"planes": 64, "grid": 64} | parts)
    assert 0 < edit(whole, box="0,-4,-2,3,0,3").occupied.sum() < whole.occupied.sum() / 2


def test_settings_are_saved_and_shown_as_text(run, tmp_path):
    old, file, title = DATA / "version_1_packed.bake", tmp_path / "a.bake", "<b>Ω & co"
    assert bakelight.load(old).about.title is None
    run("edit", old, "-o", file, "--up=-y", "--view=-1,2,3,0,0,0.5,42", f"--title={title}", "--background=#ff0000")
    about = bakelight.load(file).about
    assert (about.view.position, about.view.target, about.view.fov) == ((-1, 2, 3), (0, 0, 0.5), 42)
    assert (about.view.up, about.title, about.background) == ((0, -1, 0), title, (1, 0, 0))
    run("export", file, "--format", "html", "-o", tmp_path / "a.html")
    with bakelight.serve(file) as server:
        for page in ((tmp_path / "a.html").read_bytes(), server.files["index.html"]):
            assert "&lt;b&gt;Ω &amp; co" in page.decode()
    assert "--force" in run("edit", old, "-o", file, "--up=z", status=2).err
    assert "inputs" in run("edit", file, "-o", file, "--up=z", "--force", status=2).err
    assert edit(file, view="0,3,0,0,0,0,40").about.view.camera(4).forward @ [0, -1, 0] > 0.99  # along up


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "nothing to change"),
        ("--box=50,50,50,51,51,51", "nothing inside"),
        ("--box=1,1,1,0,0,0", "low corner"),
        ("--box=1,2,nan,4,5,6", "6 finite numbers"),
        ("--box=0,0,0,1,1,1 --box-axes=1,0,0,1,0,0,0,0,1", "right angles"),
        ("--up=0,0,0", "no direction"),
        ("--view=1,1,1,1,1,1,40", "shows nothing"),
        ("--background=#12", "rrggbb"),
    ],
)
def test_bad_options_write_nothing(run, made, tmp_path, options, words):
    assert words in run("edit", made, "-o", tmp_path / "a.bake", *options.split(), status=2).err
    assert not list(tmp_path.iterdir())
