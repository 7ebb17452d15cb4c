"""The most that a capture may hold. Anything past these is a damaged file or a mistake, and is refused at once."""

from pathlib import Path

from bakelight.errors import CaptureError

PHOTO_PIXELS, PHOTO_SIDE = 400_000_000, 32_768
PHOTO_BYTES, POSE_FILE_BYTES, VIDEO_BYTES = 4e9, 8e9, 500e9
POSED_PHOTOS, UNPOSED_PHOTOS = 100_000, 10_000
VIDEO_FRAMES, VIDEO_PIXELS = 500_000, 140_000_000


def require_at_most(place: Path, count: float, most: float, what: str, remedy: str) -> None:
    if count > most:
        raise CaptureError(f"{place}: has {count:,.0f} {what}, and the limit is {most:,.0f}.", remedy)


def require_size(path: Path, most: float) -> None:
    require_at_most(path, path.stat().st_size, most, "bytes", "Check that it is the right file.")
