from dataclasses import replace

import numpy as np
import pytest
import trimesh
from mesh import load_glb, true_distances, voxels_off
from scipy.spatial import KDTree
from trimesh.transformations import translation_matrix

import bakelight
from bakelight.events import silent
from bakelight.export.mesh import writers
from bakelight.export.mesh.surface import surface_of
from bakelight.geometry.camera import unit
from bakelight.pipeline import methods


@pytest.mark.parametrize("cameras_on_record", [True, False])
def test_the_mesh_lies_on_the_true_surface_and_faces_out(made, tmp_path, cameras_on_record):
    tree = bakelight.load(made)
    tree = tree if cameras_on_record else tree.with_about(tree.about.public())
    bakelight.export_scene(tree, tmp_path / "a.glb", format="mesh")
    mesh = load_glb(tmp_path / "a.glb")
    assert np.mean(voxels_off(tree, mesh.vertices) <= 2) >= 0.95
    assert np.allclose(mesh.bounds, [[-0.86, -0.86, -0.97], [0.86, 0.86, 1.09]], atol=0.15)
    for points, normals in ((mesh.vertices, mesh.vertex_normals), (mesh.triangles_center, mesh.face_normals)):
        assert np.mean(true_distances(points + 0.05 * normals) > true_distances(points)) > 0.9


def test_points_are_in_srgb_and_the_mesh_in_linear_light(run, made, tmp_path):
    run("export", made, "--format", "points", "-o", tmp_path / "a.ply")
    run("export", made, "--format", "mesh", "-o", tmp_path / "a.glb")
    points, mesh = trimesh.load(tmp_path / "a.ply"), load_glb(tmp_path / "a.glb")
    assert b"property float nx" in (tmp_path / "a.ply").read_bytes()[:400]
    assert np.allclose(points.vertices, mesh.vertices, atol=1e-5)
    srgb = points.colors[:, :3] / 255
    assert np.allclose(mesh.visual.vertex_attributes["color"], srgb**2.2, atol=0.02)
    red, _, blue = np.median(srgb[np.linalg.norm(points.vertices - [0, 0, 0.2], axis=1) < 0.4], axis=0)
    assert blue > red + 0.1  # the globe

    run("export", made, "--format", "mesh", "-o", tmp_path / "a.glb", "--triangles", 2000, "--force")
    assert 1500 < len(load_glb(tmp_path / "a.glb").faces) <= 2000


@pytest.fixture(scope="module")
def surface(made):
    tree = bakelight.load(made)
    return surface_of(tree, methods.method_of(tree).api().extent(tree), None, silent)


def test_a_small_allowance_of_triangles_is_kept_or_else_reported(surface, tmp_path):
    writers.write_mesh(surface, tmp_path / "a.glb", "a", 200, silent)
    assert len(load_glb(tmp_path / "a.glb").faces) <= 200
    with pytest.MonkeyPatch.context() as patch, pytest.warns(bakelight.BakelightWarning, match="fewer cannot hold"):
        patch.setattr(writers.fast_simplification, "simplify", lambda *mesh, target_count: mesh)
        writers.write_mesh(surface, tmp_path / "a.glb", "a", 200, silent)


@pytest.mark.parametrize("up", [(0, 0, 1), (0, -1, 0), (0, 1, 0), (0.1, -0.9, -0.3)])
@pytest.mark.parametrize("shift", [0, 5e6])
def test_a_mesh_stands_upright_by_its_node_and_is_exact_anywhere(surface, tmp_path, up, shift):
    moved = surface._replace(grid=surface.grid._replace(low=surface.grid.low + shift), up=up)
    writers.write_mesh(moved, tmp_path / "a.glb", "a", None, silent)
    scene, world = trimesh.load_scene(tmp_path / "a.glb", process=False), moved.grid.to_world(moved.vertices)
    rotation = scene.graph[scene.graph.nodes_geometry[0]][0][:3, :3]
    assert np.allclose(rotation @ unit(up), [0, 1, 0]) and np.linalg.det(rotation) == pytest.approx(1)
    assert rotation[0, 0] > 0.9  # right stays right
    assert np.abs(scene.to_geometry().vertices - world @ rotation.T).max() < 0.01 * moved.grid.voxel
    assert shift or np.allclose(load_glb(tmp_path / "a.glb").vertices, world, atol=1e-5)


@pytest.mark.parametrize("method", ["octree", "merf"])
def test_points_in_survey_coordinates_are_the_same_points_moved(made, made_place, tmp_path, method):
    scene, shift = bakelight.load(made if method == "octree" else made_place), np.array([512345.6, 5412345.7, 321.0])
    views = [
        replace(view, camera=replace(view.camera, pose=translation_matrix(shift) @ view.camera.pose))
        for view in scene.about.trained_on
    ]
    if method == "octree":
        moved = replace(scene, box=scene.box._replace(offset=scene.box.to_unit(-shift)))
    else:
        moved = replace(scene, transform=scene.transform._replace(centre=scene.transform.centre + shift))
    moved = moved.with_about(replace(scene.about, trained_on=tuple(views)))
    for name, each in (("near.ply", scene), ("far.ply", moved)):
        bakelight.export_scene(each, tmp_path / name, format="points", resolution=48)
    near, far = (trimesh.load(tmp_path / name).vertices for name in ("near.ply", "far.ply"))
    assert len(far) == pytest.approx(len(near), rel=0.01)
    assert np.percentile(KDTree(near).query(far - shift)[0], 99) < 1e-3


def test_a_places_points_lie_where_its_rays_end(made_place, tmp_path):
    scene = bakelight.load(made_place)
    bakelight.export_scene(scene, tmp_path / "a.ply", format="points", resolution=96)
    points = trimesh.load(tmp_path / "a.ply").vertices[::20]
    assert np.abs(scene.transform.points(points)).max() < 4.5  # no sky
    eyes = [camera.position for camera in scene.about.cameras[::4]]
    misses = [
        scene.render_rays(eye, unit(points - eye)).depth / np.linalg.norm(points - eye, axis=1) - 1 for eye in eyes
    ]
    assert np.median(np.abs(misses).min(axis=0)) < 0.03


def test_what_cannot_be_exported_is_refused(run, made, tmp_path):
    assert ".glb" in run("export", made, "--format", "mesh", "-o", tmp_path / "a.obj", status=2).err
    assert (
        "mesh" in run("export", made, "--format", "points", "-o", tmp_path / "a.ply", "--triangles", 999, status=2).err
    )
    tree = bakelight.load(made)
    replace(tree, density=tree.density * np.float32(1e-4)).save(fog := tmp_path / "fog.bake")
    assert "fog.bake: has no surface" in run("export", fog, "--format", "mesh", "-o", tmp_path / "a.glb", status=2).err
    assert list(tmp_path.iterdir()) == [fog]
