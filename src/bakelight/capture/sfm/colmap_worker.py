"""Structure from motion with pycolmap, as a program of its own: on macOS, it and PyTorch cannot share a process.

It takes a folder with `job.json`, `images/N.png` and perhaps `masks/N.png.png`, and prints progress as JSON lines.
"""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pycolmap

from bakelight.capture.sfm.pairs import choose_pairs

_MAX_FEATURES = 2048
_SMALL_SIDE = 1000  # smaller pictures are doubled, to find enough features
_MIN_CONTRAST = 0.002  # a third of COLMAP's, for plain walls and soft video
_PICTURES_PER_REPORT, _PAIRS_PER_REPORT = 32, 200
_ENOUGH_PLACED = 0.9  # of the pictures placed, for no harder attempt to be made
_NEVER = 10**9
_MAPPING = {
    "ba_global_frames_ratio": 1.4,
    "ba_global_points_ratio": 1.4,
    "ba_global_frames_freq": _NEVER,  # adjusting everything at fixed intervals would take quadratic time
    "ba_global_points_freq": _NEVER,
    "ba_global_max_refinements": 2,
    "ba_local_max_refinements": 1,
    "ba_global_function_tolerance": 1e-5,
    "ba_local_function_tolerance": 1e-4,
    "init_num_trials": 40,
    "max_num_models": 12,
    "min_model_size": 3,
    "random_seed": 0,
}


class _SfmRun:
    """One job's pictures, and the attempts to reconstruct them."""

    def __init__(self, folder: Path) -> None:
        job = json.loads((folder / "job.json").read_text(encoding="ascii"))
        self.folder, self.pictures, self.threads = folder, job["pictures"], job["threads"]
        self.names = [f"{number}.png" for number in range(len(self.pictures))]

    def attempt(self, effort: int) -> Any:
        """Extract, match and map with `effort` times the features and pairs. Returns the largest model, or None."""
        database = self.folder / f"{effort}.db"
        self._extract(database, effort)
        self._match(database, effort)
        placed = iter(range(3, sys.maxsize))
        models = pycolmap.incremental_mapping(
            database,
            self.folder / "images",
            self.folder / f"models-{effort}",
            pycolmap.IncrementalPipelineOptions(_MAPPING | {"num_threads": self.threads}),
            next_image_callback=lambda: _report("place", min(next(placed) / len(self.names), 1)),
        )
        return max(models.values(), key=_placed_count, default=None)

    def _extract(self, database: Path, effort: int) -> None:
        pycolmap.Database.open(database).close()
        lenses: dict[int, list[int]] = {}
        for number, picture in enumerate(self.pictures):
            lenses.setdefault(picture["lens"], []).append(number)
        for numbers in lenses.values():
            first, options = self.pictures[numbers[0]], pycolmap.ImageReaderOptions()
            if first["focal"]:
                options.camera_params = f"{first['focal']},{first['small'][0] / 2},{first['small'][1] / 2},0"
            names = [self.names[number] for number in numbers]
            pycolmap.import_images(database, self.folder / "images", pycolmap.CameraMode.SINGLE, names, options)
        small = max(max(picture["small"]) for picture in self.pictures) < _SMALL_SIDE
        sift = {"max_num_features": _MAX_FEATURES * effort, "peak_threshold": _MIN_CONTRAST}
        sift["first_octave"] = -1 if small or effort > 1 else 0
        masks = {"mask_path": self.folder / "masks"} if (self.folder / "masks").is_dir() else {}
        for names in _in_batches("features", self.names, max(_PICTURES_PER_REPORT, 4 * self.threads)):
            pycolmap.extract_features(
                database,
                self.folder / "images",
                names,
                reader_options=pycolmap.ImageReaderOptions(masks),
                extraction_options=pycolmap.FeatureExtractionOptions({"num_threads": self.threads, "sift": sift}),
                device=pycolmap.Device.cpu,
            )

    def _match(self, database: Path, effort: int) -> None:
        with pycolmap.Database.open(database) as opened:
            numbers = {image.name: image.image_id for image in opened.read_all_images()}
            pairs = choose_pairs(
                len(self.names), lambda n: opened.read_descriptors(numbers[self.names[n]]).data, effort
            )
        listing = self.folder / "pairs.txt"
        for batch in _in_batches("match", pairs, _PAIRS_PER_REPORT * self.threads):
            listing.write_text("".join(f"{self.names[first]} {self.names[second]}\n" for first, second in batch))
            pycolmap.match_image_pairs(
                database,
                pycolmap.FeatureMatchingOptions({"num_threads": self.threads}),
                pycolmap.ImportedPairingOptions({"match_list_path": listing}),
                pycolmap.TwoViewGeometryOptions({"ransac": {"random_seed": 0}}),
                device=pycolmap.Device.cpu,
            )

    def write(self, model: Any, folder: Path) -> None:
        """Write the model with the photos' original names and sizes."""
        sizes = {}
        for image in model.images.values():
            picture = self.pictures[int(Path(image.name).stem)]
            image.name, sizes[image.camera_id] = os.fsencode(picture["name"]), picture["size"]
            if picture["size"] != picture["small"]:
                scale = [full / small for full, small in zip(picture["size"], picture["small"], strict=True)]
                for point in image.points2D:
                    point.xy = point.xy * scale
        for number, size in sizes.items():
            model.cameras[number].rescale(*size)
        folder.mkdir()
        model.write_binary(folder)


def _placed_count(model: Any) -> int:
    return int(model.num_reg_images()) if model else 0


def _in_batches(stage: str, items: list[Any], size: int) -> Iterator[list[Any]]:
    for start in range(0, len(items), size):
        _report(stage, start / len(items))
        yield items[start : start + size]


def _report(stage: str, fraction: float, note: str | None = None) -> None:
    print(json.dumps({"stage": stage, "fraction": fraction, "note": note}), flush=True)


def main(folder: Path) -> None:
    pycolmap.logging.minloglevel = 2
    pycolmap.logging.logtostderr = True
    job = _SfmRun(folder)
    model = job.attempt(effort=1)
    if _placed_count(model) < _ENOUGH_PLACED * len(job.names):
        _report(
            "place", 1, f"Only {_placed_count(model)} of {len(job.names)} fit together so far. Looking more closely."
        )
        model = max(model, job.attempt(effort=2), key=_placed_count)
    if model:
        job.write(model, folder / "model")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
