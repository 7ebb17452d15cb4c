"""A surface as coloured points in PLY, or as a mesh in binary glTF.

Vertices are in the world's coordinates. The mesh's node stands them upright, as glTF defines it.
"""

from pathlib import Path
from typing import Any

import fast_simplification
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from trimesh import Scene, Trimesh
from trimesh.exchange.gltf import export_glb

from bakelight.capture.colours import srgb_to_linear
from bakelight.errors import SettingError, warn
from bakelight.events import Progress, Report
from bakelight.export.mesh.surface import Surface
from bakelight.files import atomic_write
from bakelight.geometry.camera import unit
from bakelight.geometry.precision import local_origin
from bakelight.scene.metadata import Triple

_DEFAULT_TRIANGLES, _MIN_TRIANGLES = 500_000, 100
_UNLIT = "KHR_materials_unlit"
# Positions are doubles, since float32 holds a survey's coordinates only to half a metre.
_PLY_PROPERTIES = {"double": ("x", "y", "z"), "float": ("nx", "ny", "nz"), "uchar": ("red", "green", "blue", "alpha")}
_PLY_VERTEX = np.dtype([("position", "<f8", 3), ("normal", "<f4", 3), ("rgba", "u1", 4)])


def write_points(surface: Surface, path: Path) -> None:
    """Write the surface's vertices as a binary PLY, with normals and sRGB colours."""
    points = np.empty(len(surface.vertices), _PLY_VERTEX)
    points["position"], points["normal"] = surface.grid.to_world(surface.vertices), _normals(surface)
    points["rgba"] = np.pad(surface.colours() * 255 + 0.5, ((0, 0), (0, 1)), constant_values=255)
    properties = "".join(f"property {kind} {name}\n" for kind, names in _PLY_PROPERTIES.items() for name in names)
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(points)}\n{properties}end_header\n"
    with atomic_write(path) as temporary:
        temporary.write_bytes(header.encode() + points.tobytes())


def check_triangles(triangles: int | None) -> None:
    if triangles is not None and triangles < _MIN_TRIANGLES:
        raise SettingError(f"{triangles} triangles cannot show a scene.", f"Allow {_MIN_TRIANGLES} or more.")


def write_mesh(surface: Surface, path: Path, title: str, triangles: int | None, report: Report) -> None:
    """Write the surface as a .glb of at most `triangles` triangles, with vertex colours."""
    surface = _simplified(surface, triangles or _DEFAULT_TRIANGLES, report)
    vertices = surface.grid.to_world(surface.vertices)
    origin = local_origin(vertices.mean(axis=0), surface.grid.voxel)  # glTF's vertices are float32
    mesh = Trimesh(
        vertices - origin,
        surface.faces,
        vertex_normals=_normals(surface),
        # As floats, since eight bits of linear light would band in the shadows.
        vertex_attributes={"_COLOR": np.ascontiguousarray(srgb_to_linear(surface.colours()).clip(0, 1))},
        process=False,
    )
    scene = Scene()
    scene.add_geometry(
        mesh, geom_name=title.encode(errors="replace").decode(), transform=_node_matrix(origin, surface.up)
    )
    with atomic_write(path) as temporary:
        temporary.write_bytes(export_glb(scene, include_normals=True, tree_postprocessor=_make_unlit))


def _simplified(surface: Surface, max_triangles: int, report: Report) -> Surface:
    """Decimate a surface. It takes a loop, since one call gives up after a fixed number of rounds."""
    while (count := len(surface.faces)) > max_triangles:
        report(Progress("simplify", 0))
        vertices, faces = fast_simplification.simplify(surface.vertices, surface.faces, target_count=max_triangles)
        if len(faces) == count:
            warn(f"the mesh has {count:,} triangles, since fewer cannot hold all its pieces and holes")
            break
        surface = surface._replace(vertices=vertices.astype(np.float32), faces=faces)
    return surface


def _node_matrix(origin: NDArray[np.float64], up: Triple) -> NDArray[np.float64]:
    """Add `origin` to the vertices, and then turn `up` to glTF's +y."""
    # From near −y, where poses found from a video have their up, the shortest turn would end facing anywhere.
    flip = np.diag([1.0, -1.0, -1.0]) if unit(up)[1] < -0.5 else np.eye(3)
    rotation = Rotation.align_vectors([0, 1, 0], flip @ up)[0].as_matrix() @ flip
    return np.vstack([np.column_stack([rotation, rotation @ origin]), [0, 0, 0, 1]])


def _make_unlit(gltf: dict[str, Any]) -> None:
    """Give the mesh an unlit material. Its colours hold the light already, and viewers would light them as metal."""
    primitive = gltf["meshes"][0]["primitives"][0]
    primitive["attributes"]["COLOR_0"], primitive["material"] = primitive["attributes"].pop("_COLOR"), 0
    gltf["materials"] = [{"pbrMetallicRoughness": {"metallicFactor": 0}, "extensions": {_UNLIT: {}}}]
    gltf["extensionsUsed"] = [_UNLIT]


def _normals(surface: Surface) -> NDArray[np.float64]:
    """Vertex normals in the world, weighted by area. trimesh's own, weighted by angle, take several times as long."""
    first, second, third = surface.vertices[surface.faces.T]
    areas, corners = np.cross(second - first, third - first), surface.faces.ravel()
    sums = np.column_stack([np.bincount(corners, area.repeat(3), len(surface.vertices)) for area in areas.T])
    sums[~sums.any(axis=1)] = 1  # glTF wants a unit vector even where the triangles have no area
    return np.asarray(unit(sums) @ surface.grid.axes)
