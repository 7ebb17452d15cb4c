"""What an svox or volrend file says about itself, read without its large arrays or any kernel."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bakelight.scene.container import checked_size, reading

Npz = Mapping[str, NDArray[Any]]


@contextmanager
def opened(path: Path) -> Iterator[Npz]:
    """Open an .npz file, having checked that each array is as large as it claims."""
    with reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        assert arrays.zip
        for entry in arrays.zip.infolist():
            _check_array_size(arrays.zip, entry)
        yield arrays


def _check_array_size(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
    """Refuse an array that is shorter than its header claims. NumPy would allocate all of that."""
    if entry.filename.endswith(".npy"):
        with archive.open(entry) as member:
            first = np.lib.format.read_magic(member) == (1, 0)
            shape, _, dtype = (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(
                member
            )
        if math.prod(shape) * dtype.itemsize > checked_size(entry):
            raise ValueError(f"{entry.filename} is shorter than its header says")


def colour_format(file: Npz) -> str:
    channels = int(file["data_dim"])
    return str(file["data_format"]) if "data_format" in file else "RGBA" if channels == 4 else f"SH{channels // 3}"


def box_scale(file: Npz) -> NDArray[Any]:
    return file["invradius3"] if "invradius3" in file else np.repeat(file["invradius"], 3)


def box_offset(file: Npz) -> NDArray[np.float64]:
    """The box's offset in world coordinates. A tree far from their origin is stored relative to its own `origin`."""
    origin = file["origin"] if "origin" in file else np.zeros(3)
    return np.asarray(file["offset"] - origin * box_scale(file), np.float64)


def describe(path: Path) -> dict[str, Any]:
    """The facts that `bakelight info` prints about an svox or volrend file."""
    with opened(path) as file:
        return {
            "scale": box_scale(file).tolist(),
            "offset": box_offset(file).tolist(),
            "basis": colour_format(file).lower(),
            "encoding": "svox" if "data" in file else "volrend",
            "nodes": len(file["child"]),
        }
