"""MERF's reference format: a folder of PNGs and `scene_params.json`. See docs/formats.md.

Its pictures run along x fastest, so every array is transposed on the way in and out.
"""

import json
import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from bakelight.compute import map_on_threads
from bakelight.errors import SceneError, warn
from bakelight.files import move, scratch_beside
from bakelight.merf.grid import deferred
from bakelight.merf.grid.marching import SPAN
from bakelight.merf.grid.masks import block_values_in_use, blocks_of, resampled
from bakelight.merf.grid.scene import CELL, Merf, check_resolutions, check_sampling
from bakelight.merf.grid.transform import TO_STORAGE, SceneTransform
from bakelight.merf.grid.triplane_grid import (
    BLOCK,
    BLOCK_SHAPE,
    CHANNELS,
    DENSITY,
    DENSITY_RANGE,
    FEATURE_RANGE,
    MAX_BLOCKS,
    MIDDLE,
    SIDE,
    TriplaneGrid,
)
from bakelight.merf.io.headers import PARTS, padded_resolutions, read_json, resolutions, stored_resolutions
from bakelight.scene.container import checked, reading
from bakelight.scene.metadata import WHITE, About, View

PARAMETERS, EXTRAS = "scene_params.json", "bakelight.json"
NEAR = 0.2

_HALVES = {"rgb_and_density": slice(0, 4), "features": slice(4, 8)}
_FACTORS = (8, 16, 32, 64, 128)
_MAX_ATLAS_BLOCKS = 2048 // SIDE  # along a side
_NO_BLOCK = 255
_EXTRA_INPUTS = 2  # rows of zeros. The reference viewer loses a layer's biases unless its rows are a multiple of 4
_RANGES = {
    "range_features": [-int(FEATURE_RANGE), int(FEATURE_RANGE)],
    "range_density": [-int(DENSITY_RANGE), int(DENSITY_RANGE)],
}
# The format has no cameras. Its scenes are z-up, and were photographed from about 1 away.
_DEFAULT_EXTRAS = SceneTransform(TO_STORAGE, np.zeros(3), 1.0).section() | {
    "step": 1,
    "near": NEAR,
    **asdict(About(View((0.8, 0.0, 0.25), (0.0, 0.0, -0.1), (0.0, 0.0, 1.0), 45))),
}

Pictures = dict[str, NDArray[np.uint8]]


def reference_files(scene: Merf) -> list[str]:
    """The names of all the files that `write_reference` writes. It touches no other file in the folder."""
    triplanes, pictures = scene.triplanes, [f"occupancy_grid_{factor}" for factor in _FACTORS]
    if triplanes.plane_resolution:
        pictures += [f"plane_{half}_{index}" for index in range(3) for half in _HALVES]
    if triplanes.grid_resolution:
        depth = SIDE * _atlas_shape(len(triplanes.blocks))[2]
        pictures += [f"sparse_grid_{half}_{z:03}" for z in range(depth) for half in _HALVES]
        pictures.append("sparse_grid_block_indices")
    return [*(f"{name}.png" for name in pictures), EXTRAS, PARAMETERS]


def write_reference(scene: Merf, folder: Path) -> None:
    """Write the scene into `folder`, with what the format cannot hold in `bakelight.json`."""
    scene = _without_octants(scene)
    triplanes, parameters = _with_planes_finest(scene.triplanes), dict[str, Any](_RANGES)
    sides = triplanes.plane_resolution, triplanes.grid_resolution
    planes, grid = padded_resolutions(*sides)
    for part, side, padded in zip(PARTS, sides, (planes, grid), strict=True):
        parameters |= {f"{part}_resolution": padded or -1, f"{part}_voxel_size": float(SPAN) / (side or -1)}
    for index, (weights, biases) in enumerate(deferred.layers_of(_in_other_frame(scene.deferred))):
        rows = weights if index else np.pad(weights, ((0, _EXTRA_INPUTS), (0, 0)))
        parameters |= {f"{index}_weights": rows.tolist(), f"{index}_bias": biases.tolist()}
    pictures = _occupancy_pictures(np.pad(scene.occupied, (0, (planes or grid) // CELL - len(scene.occupied))))
    for index, plane in enumerate(triplanes.planes if planes else ()):
        picture = np.pad(plane.swapaxes(0, 1), [(0, planes - len(plane))] * 2 + [(0, 0)], mode="edge")
        pictures |= {f"plane_{half}_{index}": picture[..., part] for half, part in _HALVES.items()}
    if grid:
        shape = _atlas_shape(len(triplanes.blocks))
        pictures |= _grid_pictures(triplanes, shape, grid // BLOCK)
        width, height, depth = (SIDE * blocks for blocks in shape)
        parameters |= {"data_block_size": BLOCK, "atlas_width": width, "atlas_height": height, "atlas_depth": depth}
        parameters |= {"num_slices": depth, "slice_depth": 1}
    public = scene.about.public()
    extras = scene.transform.section() | {"step": scene.step, "near": scene.near} | asdict(public)
    _write_folder(folder, pictures, {EXTRAS: extras, PARAMETERS: parameters})
    if scene.about.background != WHITE and scene.render(scene.about.view.camera(32)).alpha.mean() < 0.95:
        warn(f"{folder}: MERF's own viewer will show the scene on white, and not on its own background")


def _without_octants(scene: Merf) -> Merf:
    """The scene with an occupancy cell for each block. What its empty octants held is cleared."""
    if not scene.has_octants:
        return scene
    blocks = scene.triplanes.blocks.copy()
    blocks[..., DENSITY] *= block_values_in_use(scene.occupied, scene.triplanes)
    occupied = blocks_of(scene.occupied)
    for axis in range(3):  # a block reaches half a voxel into the next cell
        along = np.moveaxis(occupied, axis, 0)
        along[1:] |= along[:-1].copy()
    return replace(Merf.of(scene), triplanes=scene.triplanes._replace(blocks=blocks), occupied=occupied)


def _with_planes_finest(triplanes: TriplaneGrid) -> TriplaneGrid:
    """Upsample planes that are coarser than the grid.

    The reference viewer takes its step and its occupancy cells from the planes.
    """
    if not 0 < triplanes.plane_resolution < triplanes.grid_resolution:
        return triplanes
    from scipy.ndimage import zoom  # slow to import, and viewing does not need it

    factor = triplanes.grid_resolution / triplanes.plane_resolution
    return triplanes._replace(
        planes=zoom(triplanes.planes, (1, factor, factor, 1), order=1, mode="nearest", grid_mode=True)
    )


def _write_folder(folder: Path, pictures: Pictures, texts: dict[str, Any]) -> None:
    """Write the files. The parameters are removed first and written last, so a mixture of two scenes never opens."""
    with scratch_beside(folder / PARAMETERS) as scratch:
        map_on_threads(
            lambda name: Image.fromarray(pictures[name]).save(scratch / f"{name}.png", compress_level=3), pictures
        )
        for name, content in texts.items():
            (scratch / name).write_text(json.dumps(content), encoding="utf-8")
        (folder / PARAMETERS).unlink(missing_ok=True)
        for name in [*(f"{name}.png" for name in pictures), *texts]:
            move(scratch / name, folder / name)


def _in_other_frame(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Convert the deferred MLP between directions in the y-up frame and in the z-up one, either way."""
    rotated = rows.copy()
    odd, even = rotated[deferred.DIRECTION : deferred.COSINES], rotated[deferred.COSINES : deferred.INPUTS]
    for inputs, matrix in ((odd, TO_STORAGE), (even, np.abs(TO_STORAGE))):
        inputs[:] = (matrix @ inputs.reshape(-1, 3, deferred.UNITS)).reshape(inputs.shape)
    return rotated


def _as_picture(cube: NDArray[Any]) -> NDArray[np.uint8]:
    """Flatten a cube into a picture. Cell (i, j, k) goes to column i of row k·side + j."""
    return cube.swapaxes(0, 2).reshape(-1, len(cube), cube.shape[3])


def _occupancy_pictures(occupied: NDArray[np.bool_]) -> Pictures:
    pictures = {}
    for factor in _FACTORS:
        if factor > CELL:
            occupied = resampled(occupied, len(occupied) // 2)
        pictures[f"occupancy_grid_{factor}"] = _as_picture(occupied[..., None].view(np.uint8)).repeat(4, axis=2)
    return pictures


def _atlas_shape(blocks: int) -> tuple[int, int, int]:
    """The atlas's size in blocks, longest side first, with the least padding and then the fewest slices."""
    sides, needed = range(1, _MAX_ATLAS_BLOCKS + 1), max(blocks, 1)
    shapes = [(a, b, -(-needed // (a * b))) for a in sides for b in sides[:a]]
    return min((s for s in shapes if s[2] <= s[1]), key=lambda s: (s[0] * s[1] * s[2], s[2], s[0]))


def _grid_pictures(triplanes: TriplaneGrid, shape: tuple[int, int, int], table_side: int) -> Pictures:
    padded = np.full((*shape, *BLOCK_SHAPE), MIDDLE, np.uint8)
    padded.reshape(-1, *BLOCK_SHAPE)[: len(triplanes.blocks)] = triplanes.blocks
    atlas = padded.transpose(2, 5, 1, 4, 0, 3, 6).reshape(*(SIDE * side for side in shape[::-1]), CHANNELS)
    indices = np.full((table_side, table_side, table_side, 3), _NO_BLOCK, np.uint8)
    indices[triplanes.present.nonzero()] = np.column_stack(np.unravel_index(np.arange(len(triplanes.blocks)), shape))
    slices = {
        f"sparse_grid_{half}_{z:03}": layer[..., part]
        for z, layer in enumerate(atlas)
        for half, part in _HALVES.items()
    }
    return slices | {"sparse_grid_block_indices": _as_picture(indices)}


def read_reference(path: Path) -> Merf:
    """Read a scene, from the path of its `scene_params.json`."""
    folder, parameters = path.parent, read_json(path)
    with reading(folder / EXTRAS):
        extras = read_json(folder / EXTRAS) if (folder / EXTRAS).is_file() else _DEFAULT_EXTRAS
        other_fields = SceneTransform.from_section(extras), *check_sampling(extras), About.from_manifest(extras)
    with reading(path):
        (planes, grid), (stored_planes, stored_grid) = resolutions(parameters), stored_resolutions(parameters)
        check_resolutions(planes, grid)
        if any(parameters[key] != value for key, value in _RANGES.items()):
            raise ValueError(f"its ranges are not {' and '.join(map(str, _RANGES.values()))}")
        stored_cells, cells = max(stored_planes, stored_grid) // CELL, max(planes, grid) // CELL
        occupied = _read_cube(folder / f"occupancy_grid_{CELL}.png", stored_cells, cells, "RGBA")[..., 0] != 0
        triplanes = TriplaneGrid.of_bytes(
            _read_planes(folder, stored_planes, planes), *_read_grid(folder, stored_grid, grid, parameters)
        )
        return Merf(
            triplanes, np.ascontiguousarray(occupied), _in_other_frame(_read_weights(parameters)), *other_fields
        )


def _read_weights(parameters: dict[str, Any]) -> NDArray[np.float32]:
    rows = np.zeros(deferred.SHAPE, np.float32)
    for index, (weights, biases) in enumerate(deferred.layers_of(rows)):
        stored = np.array(parameters[f"{index}_weights"], np.float32)
        padded = index == 0 and len(stored) == deferred.INPUTS + _EXTRA_INPUTS
        weights[:] = checked(
            stored[:-_EXTRA_INPUTS] if padded else stored, f"{index}_weights", np.float32, *weights.shape
        )
        biases[:] = checked(np.array(parameters[f"{index}_bias"], np.float32), f"{index}_bias", np.float32, len(biases))
    return rows


def _read_picture(path: Path, width: int, height: int, mode: str = "RGBA") -> NDArray[np.uint8]:
    """Read a PNG of a known size. The size is checked before decoding, which replaces Pillow's own limit."""
    try:
        with PngImagePlugin.PngImageFile(path) as image:
            if image.size != (width, height):
                raise ValueError(f"it is {image.width}×{image.height}, not {width}×{height}")
            return np.asarray(image.convert(mode))
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SceneError(f"{path}: cannot be read ({cause}).", "Copy the whole folder again.") from error


def _read_cube(path: Path, stored: int, side: int, mode: str) -> NDArray[np.uint8]:
    """The first `side` cells along each axis, of a cube that is `stored` wide."""
    cube = _read_picture(path, stored, stored**2, mode).reshape(stored, stored, stored, -1)
    return cube[:side, :side, :side].swapaxes(0, 2)


def _read_halves(folder: Path, name: str, width: int, height: int) -> NDArray[np.uint8]:
    return np.concatenate([_read_picture(folder / name.format(half), width, height) for half in _HALVES], axis=2)


def _read_planes(folder: Path, stored: int, side: int) -> NDArray[np.uint8]:
    planes = np.empty((3, side, side, CHANNELS), np.uint8)
    if side:
        read = map_on_threads(lambda index: _read_halves(folder, f"plane_{{}}_{index}.png", stored, stored), range(3))
        np.stack([plane[:side, :side].swapaxes(0, 1) for plane in read], out=planes)
    return planes


def _read_grid(
    folder: Path, stored: int, side: int, parameters: dict[str, Any]
) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    if not side:
        return np.empty((0, *BLOCK_SHAPE), np.uint8), np.zeros((0, 0, 0), np.bool_)
    size = [int(parameters[f"atlas_{name}"]) for name in ("width", "height", "depth")]
    layout = parameters["data_block_size"], parameters["slice_depth"], parameters["num_slices"]
    if layout != (BLOCK, 1, size[2]) or not all(0 < n <= SIDE * _NO_BLOCK and n % SIDE == 0 for n in size):
        raise ValueError(f"its atlas is not single slices of blocks of {SIDE}³")
    indices = _read_cube(folder / "sparse_grid_block_indices.png", stored // BLOCK, side // BLOCK, "RGB")
    present = np.ascontiguousarray((indices != _NO_BLOCK).any(axis=3))
    positions = indices[present].astype(np.intp)
    if len(positions) > min(MAX_BLOCKS, math.prod(size) // SIDE**3) or (positions * SIDE >= size).any():
        raise ValueError("its block indices do not fit its atlas")
    atlas = np.stack(
        map_on_threads(lambda z: _read_halves(folder, f"sparse_grid_{{}}_{z:03}.png", *size[:2]), range(size[2]))
    )
    tiled = atlas.reshape(-1, SIDE, size[1] // SIDE, SIDE, size[0] // SIDE, SIDE, CHANNELS).transpose(
        4, 2, 0, 5, 3, 1, 6
    )
    return np.ascontiguousarray(tiled[tuple(positions.T)]), present
