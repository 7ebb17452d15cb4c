"""Preparing pictures for `colmap_worker`, running it as a child process, and relaying its progress."""

import json
import math
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bakelight.capture.images import Orientation, Size, read_rgba
from bakelight.capture.masks import KEEP_THRESHOLD, read_mask
from bakelight.capture.sfm.shots import Shot
from bakelight.compute import map_on_threads, thread_count
from bakelight.compute.host.resources import usable_memory
from bakelight.errors import PoseError
from bakelight.events import Progress, Report

_MAX_SIDE = 1500
_MAX_THREADS = 16
_BYTES_PER_THREAD = 10**9  # each holds a SIFT pyramid of its picture, which doubled is about half of this


def run_sfm(shots: Sequence[Shot], work: Path, report: Report) -> Path | None:
    """Reconstruct the shots in the empty folder `work`. Returns the largest model's folder, or None."""
    (work / "images").mkdir()
    masked = any(shot.mask for shot in shots)
    lenses = {(shot.header.size, shot.header.device): number for number, shot in enumerate(shots)}

    def prepare(number: int) -> dict[str, Any]:
        shot = shots[number]
        factor = math.ceil(max(shot.header.size) / _MAX_SIDE)
        width, height = (max(round(side / factor), 1) for side in shot.header.size)
        _write_small(shot, (width, height), work, f"{number}.png", masked)
        focal = shot.header.focal and shot.header.focal * math.hypot(width, height)
        lens = lenses[shot.header.size, shot.header.device]
        return {"name": shot.name, "size": shot.header.size, "small": (width, height), "lens": lens, "focal": focal}

    pictures = []
    for start in range(0, len(shots), batch_size := 8 * thread_count()):
        report(Progress("prepare", start / len(shots)))
        pictures += map_on_threads(prepare, range(len(shots))[start : start + batch_size])
    threads = min(thread_count(), _MAX_THREADS, max(usable_memory() // _BYTES_PER_THREAD, 1))
    job = {"pictures": pictures, "threads": threads}
    (work / "job.json").write_text(json.dumps(job), encoding="ascii")
    _run(work, report)
    return work / "model" if (work / "model").is_dir() else None


def stored_mask(shot: Shot, size: Size) -> NDArray[np.uint8] | None:
    """A shot's mask in the orientation of its stored pixels. People draw masks on what they see, which is upright."""
    return None if shot.mask is None else read_mask(shot.mask, size, Orientation(shot.header.tag), upright=True)


def _write_small(shot: Shot, size: Size, work: Path, name: str, masked: bool) -> None:
    """Write a shrunken shot and its mask. What is hidden is painted grey, or features at its edge would describe it."""
    rgba = read_rgba(shot.path, size, Orientation(shot.header.tag))
    mask = stored_mask(shot, size)
    kept = Image.fromarray(rgba[..., 3] if mask is None else np.minimum(rgba[..., 3], mask))
    picture = Image.composite(Image.fromarray(rgba).convert("RGB"), Image.new("RGB", size, "grey"), kept)
    picture.save(work / "images" / name, compress_level=0)
    if masked:
        (work / "masks").mkdir(exist_ok=True)
        kept.point(lambda level: 255 * (level >= KEEP_THRESHOLD)).save(work / "masks" / f"{name}.png", compress_level=1)


def _run(work: Path, report: Report) -> None:
    command, log = [sys.executable, "-P", "-m", f"{__package__}.colmap_worker", str(work)], work / "log.txt"
    pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with log.open("wb") as errors, subprocess.Popen(command, stderr=errors, **pipes) as child:
        try:
            for line in child.stdout or ():
                if line.startswith(b"{"):
                    report(Progress(**json.loads(line)))
            child.wait()
        finally:
            child.kill()
    if child.returncode:
        last = log.read_text("utf-8", "replace").strip().splitlines()[-1:] or [f"status {child.returncode}"]
        raise PoseError(
            f"finding the poses failed: {last[0]}", "Check that memory is free, and that pycolmap can be imported."
        )
