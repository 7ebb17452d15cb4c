"""A surface as coloured points in PLY, or as a mesh in binary glTF. Both are in the world's coordinates."""

from pathlib import Path
from typing import Any

import fast_simplification
import numpy as np
from numpy.typing import NDArray
from trimesh import Scene, Trimesh
from trimesh.exchange.gltf import export_glb
from trimesh.exchange.ply import export_ply
from trimesh.transformations import translation_matrix
from trimesh.visual import ColorVisuals

from bakelight.capture.colours import srgb_to_light
from bakelight.errors import BakelightError, warn
from bakelight.export.surface import Surface
from bakelight.files import atomic_write
from bakelight.geometry.camera import unit
from bakelight.progress import Progress, Report

_TRIANGLES, _FEWEST_TRIANGLES = 500_000, 100
_FAR = 1 << 16  # voxels from the origin, at which float32 still tells a hundredth of one
_UNLIT = "KHR_materials_unlit"


def write_points(surface: Surface, path: Path) -> None:
    if _local_origin(surface).any():
        warn(f"{path}: the scene is so far from its origin that a PLY's 32 bits will blur it. A mesh would be exact")
    points = Trimesh(surface.grid.to_world(surface.vertices), vertex_normals=_normals(surface), process=False)
    rgba = np.pad(surface.colours() * 255 + 0.5, ((0, 0), (0, 1)), constant_values=255).astype(np.uint8)
    points.visual = ColorVisuals(points, vertex_colors=rgba)
    with atomic_write(path) as temporary:
        temporary.write_bytes(export_ply(points, vertex_normal=True))


def check_triangles(triangles: int | None) -> None:
    if triangles is not None and triangles < _FEWEST_TRIANGLES:
        raise BakelightError(f"{triangles} triangles cannot show a scene.\nAllow {_FEWEST_TRIANGLES} or more.")


def write_mesh(surface: Surface, path: Path, title: str, triangles: int | None, report: Report) -> None:
    surface, origin = _simplified(surface, triangles or _TRIANGLES, report), _local_origin(surface)
    mesh = Trimesh(
        surface.grid.to_world(surface.vertices) - origin,
        surface.faces,
        vertex_normals=_normals(surface),
        # As floats, since eight bits of linear light would band in the shadows.
        vertex_attributes={"_COLOR": np.ascontiguousarray(srgb_to_light(surface.colours()).clip(0, 1))},
        process=False,
    )
    scene = Scene()
    scene.add_geometry(mesh, geom_name=title.encode(errors="replace").decode(), transform=translation_matrix(origin))
    with atomic_write(path) as temporary:
        temporary.write_bytes(export_glb(scene, include_normals=True, tree_postprocessor=_as_photographed))


def _simplified(surface: Surface, most: int, report: Report) -> Surface:
    """One call gives up after a fixed number of rounds, whether or not it has reached its target."""
    while (count := len(surface.faces)) > most:
        report(Progress("simplify", 0))
        vertices, faces = fast_simplification.simplify(surface.vertices, surface.faces, target_count=most)
        if len(faces) == count:
            warn(f"the mesh has {count:,} triangles, since fewer cannot hold all its pieces and holes")
            break
        surface = surface._replace(vertices=vertices.astype(np.float32), faces=faces)
    return surface


def _local_origin(surface: Surface) -> NDArray[np.float64]:
    """The world's own, unless the poses are far from it, as a survey's are. Both formats hold vertices as float32."""
    step = _FAR * surface.grid.voxel
    return np.asarray(np.round(surface.grid.to_world(surface.vertices.mean(axis=0)) / step) * step)


def _as_photographed(gltf: dict[str, Any]) -> None:
    """The colours hold the light already. Without a material, viewers would light them again, as metal."""
    primitive = gltf["meshes"][0]["primitives"][0]
    primitive["attributes"]["COLOR_0"], primitive["material"] = primitive["attributes"].pop("_COLOR"), 0
    gltf["materials"] = [{"pbrMetallicRoughness": {"metallicFactor": 0}, "extensions": {_UNLIT: {}}}]
    gltf["extensionsUsed"] = [_UNLIT]


def _normals(surface: Surface) -> NDArray[np.float64]:
    """The mean over each vertex's triangles, by area. trimesh's own, by angle, takes several times as long."""
    first, second, third = surface.vertices[surface.faces.T]
    areas, corners = np.cross(second - first, third - first), surface.faces.ravel()
    sums = np.column_stack([np.bincount(corners, area.repeat(3), len(surface.vertices)) for area in areas.T])
    sums[~sums.any(axis=1)] = 1  # glTF wants a unit vector even where the triangles have no area
    return np.asarray(unit(sums) @ surface.grid.axes)
