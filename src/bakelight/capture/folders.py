"""Finding files as they are after copying: with litter beside them, and under slightly different names."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from pathlib import Path, PurePosixPath

from bakelight.capture.images import LINEAR_SUFFIXES, SUFFIXES


def _visible(folder: Path) -> list[Path]:
    entries = folder.iterdir() if folder.is_dir() else ()
    return sorted(path for path in entries if not path.name.startswith((".", "__MACOSX", "@eaDir")))


def files_in(folder: Path, suffixes: Collection[str] = SUFFIXES) -> list[Path]:
    """The photos in a folder, by sorted name."""
    return [path for path in _visible(folder) if path.suffix.lower() in suffixes and path.is_file()]


def folders_in(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.is_dir()]


def folders_under(folder: Path, depth: int = 3, skip: Callable[[Path], bool] = lambda _: False) -> Iterator[Path]:
    """The folder itself and those below it. The depth also ends a loop of links."""
    yield folder
    for inner in folders_in(folder) if depth else ():
        if not skip(inner):
            yield from folders_under(inner, depth - 1, skip)


def sizes_of(folder: Path) -> list[Path]:
    """A folder such as `images` and its shrunken copies `images_N`, as far as they exist, with the largest first."""
    pattern = re.compile(rf"{re.escape(folder.name)}(?:_(\d+))?", re.IGNORECASE)
    matches = [(pattern.fullmatch(path.name), path) for path in folders_in(folder.parent)]
    return [path for _, path in sorted((int(match[1] or 0), path) for match, path in matches if match)]


def folded(name: str) -> str:
    """The same for names that macOS or Windows takes as one."""
    return unicodedata.normalize("NFC", name).casefold()


def forward_slashes(written: str) -> str:
    return written.replace("\\", "/")


class Finder:
    """Finds the images that a pose file names."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._listings: dict[Path, dict[str, Path]] = {}

    def __call__(self, written: str) -> Path | None:
        path = PurePosixPath(forward_slashes(written))
        places = [self._root / path]
        if re.match("/|[A-Za-z]:/", str(path)):  # written on another machine
            places += [self._root.joinpath(*path.parts[start:]) for start in range(1, len(path.parts))]
        return next(filter(None, map(self._near, places)), None)

    def _near(self, path: Path) -> Path | None:
        """Blender's exporters leave the suffix off, and shrinking or converting photos changes it."""
        if path.is_file():
            return path
        if path.parent not in self._listings:
            self._listings[path.parent] = _listing(path.parent)
        listing, has_suffix = self._listings[path.parent], path.suffix.lower() in (*SUFFIXES, *LINEAR_SUFFIXES)
        return listing.get(folded(path.name)) or (listing.get(folded(path.stem)) if has_suffix else None)


def _listing(folder: Path) -> dict[str, Path]:
    """By folded name and by folded stem, where the earlier of the suffixes wins."""
    suffixes = (*SUFFIXES, *LINEAR_SUFFIXES)
    paths = files_in(folder, suffixes)
    if not paths and not re.search(r"_\d+$", folder.name):
        paths = next(filter(None, (files_in(copy, suffixes) for copy in sizes_of(folder))), [])
    paths.sort(key=lambda path: -suffixes.index(path.suffix.lower()))
    return {folded(path.stem): path for path in paths} | {folded(path.name): path for path in paths}
