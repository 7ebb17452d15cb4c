"""A capture that has no poses yet: a video, or a folder of photos or of videos."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from bakelight.capture import limits
from bakelight.capture.folders import files_in, folders_under, sizes_of
from bakelight.capture.images import DEVELOP, LINEAR_SUFFIXES, SUFFIXES
from bakelight.capture.masks import SHARED_MASK, mask_folders
from bakelight.errors import BakelightError, warn

VIDEO_SUFFIXES = (
    ".mp4",
    ".mov",
    ".m4v",
    ".mkv",
    ".webm",
    ".avi",
    ".mts",
    ".m2ts",
    ".ts",
    ".mpg",
    ".mpeg",
    ".3gp",
    ".wmv",
)
LEAST_PHOTOS = 3
RECORD = "source.json"  # marks a data set as ours, and tells what it was made from

_VIDEO_MASK = ".mask.png"
_SAMPLED_BYTES = 1 << 16


@dataclass(frozen=True)
class Footage:
    path: Path  # as it was given
    root: Path  # names are relative to this
    photos: tuple[Path, ...] = ()
    videos: tuple[Path, ...] = ()

    def name_of(self, file: Path) -> str:
        return file.relative_to(self.root).as_posix()

    def mask_of(self, video: Path) -> Path | None:
        """One for all its frames."""
        places = [video.with_suffix(_VIDEO_MASK), *[self.path / SHARED_MASK] * self.path.is_dir()]
        return next((place for place in places if place.is_file()), None)

    def fingerprint(self) -> str:
        """Changes with the files and their masks, and not when they are moved or copied."""
        masks = [self.path / SHARED_MASK, *filter(None, map(self.mask_of, self.videos))]
        masks += [path for top in mask_folders(self.path) for folder in folders_under(top) for path in files_in(folder)]
        digest = hashlib.sha256()
        for path in (*self.photos, *self.videos, *filter(Path.is_file, masks)):
            with path.open("rb") as file:
                size = path.stat().st_size
                digest.update(f"{path.name!a} {size}".encode() + file.read(_SAMPLED_BYTES))
                file.seek(size // 2)
                digest.update(file.read(_SAMPLED_BYTES))
        return digest.hexdigest()[:16]


def find_footage(path: Path) -> Footage:
    if path.is_file():
        if path.suffix.lower() in (*SUFFIXES, *LINEAR_SUFFIXES):
            raise BakelightError(f"{path}: is one photo.\nGive the folder that holds them all.")
        if path.suffix.lower() not in VIDEO_SUFFIXES:
            raise BakelightError(
                f"{path}: is not a capture.\nGive a folder, or a video: {' '.join(VIDEO_SUFFIXES)}."
            )
        return Footage(path, path.parent, videos=(path,))
    root, photos = _photos_under(path, SUFFIXES)
    videos = files_in(path, VIDEO_SUFFIXES)
    if videos and (len(photos) < LEAST_PHOTOS or root != path or photos[0].parent != path):
        return Footage(path, path, videos=tuple(videos))
    if len(photos) < LEAST_PHOTOS:
        if raw := _photos_under(path, LINEAR_SUFFIXES)[1]:
            raise BakelightError(f"{raw[0]}: is a raw or high-dynamic-range image.\n{DEVELOP}")
        raise BakelightError(
            f"{path}: is not a capture: it has no poses, no video and {len(photos) or 'no'} photos.\n"
            f"Give a video, {LEAST_PHOTOS} photos or more, or a COLMAP, transforms.json, LLFF or NSVF data set."
        )
    # A phone saves a clip beside each live photo, under the same name.
    stems = {photo.stem for photo in photos}
    if unused := [video for video in videos if video.stem not in stems]:
        warn(f"{path}: using its {len(photos)} photos, and not {unused[0].name}. Give a video's own path to use it")
    limits.require_at_most(path, len(photos), limits.UNPOSED_PHOTOS, "photos", "Use a part of them.")
    return Footage(path, root, photos=tuple(photos))


def _photos_under(top: Path, suffixes: Collection[str]) -> tuple[Path, list[Path]]:
    """The folder's own. If it has too few, those under `images`, or else under any folder but masks and results."""

    def photos_in(folder: Path) -> list[Path]:
        return [p for p in files_in(folder, suffixes) if p.name != SHARED_MASK and not p.name.endswith(_VIDEO_MASK)]

    if len(own := photos_in(top)) >= LEAST_PHOTOS:
        return top, own
    root = next(iter(sizes_of(top / "images")), top)
    folders = list(folders_under(root))
    others = [*mask_folders(top), *(folder for folder in folders if (folder / RECORD).is_file())]
    return root, [p for folder in folders if not any(map(folder.is_relative_to, others)) for p in photos_in(folder)]
