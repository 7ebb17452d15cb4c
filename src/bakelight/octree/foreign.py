"""What an svox or volrend file says about itself, read without its large arrays or any kernel."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bakelight.scene.container import reading

Npz = Mapping[str, NDArray[Any]]


@contextmanager
def opened(path: Path) -> Iterator[Npz]:
    with reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        yield arrays


def colour_format(file: Npz) -> str:
    channels = int(file["data_dim"])
    return str(file["data_format"]) if "data_format" in file else "RGBA" if channels == 4 else f"SH{channels // 3}"


def box_scale(file: Npz) -> NDArray[Any]:
    return file["invradius3"] if "invradius3" in file else np.repeat(file["invradius"], 3)


def describe(path: Path) -> dict[str, Any]:
    with opened(path) as file:
        return {
            "scale": box_scale(file).tolist(),
            "offset": file["offset"].tolist(),
            "basis": colour_format(file).lower(),
            "encoding": "svox" if "data" in file else "volrend",
            "nodes": len(file["child"]),
        }
