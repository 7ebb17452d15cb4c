"""The one rule for replacing files.

Without `force`, a command replaces only a file that Bakelight wrote, that is unchanged since, and that this command
would make again from the same source. With `force` it replaces the files that it writes, and no others. It never
replaces one of its inputs.
"""

import zipfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from bakelight.errors import BakelightError, OutputRefused, warn
from bakelight.files import move, require_writable, unused_name, writing
from bakelight.pipeline.load import load
from bakelight.provenance import Origin, Seal, file_digest, read_seal
from bakelight.scene.container import read_manifest


class Outputs:
    """What one command may write. `inputs` are the files that it reads."""

    def __init__(self, force: bool, *inputs: Iterable[Path]) -> None:
        self._force, self._inputs = force, inputs
        self._writable: set[Path] = set()

    def claim(self, path: Path, origin: Origin | None = None, sealed_in: Path | None = None) -> None:
        """Make sure, before any long work, that a file can be written and will replace nothing unasked.

        `origin` is the one that the new file will have, if any. `sealed_in` names the file whose companion it is.
        """
        if path.is_dir():
            raise OutputRefused(f"{path}: is a folder.", "Give the name of a file.")
        if path.exists():
            if _identity(path) in self._input_identities:
                raise OutputRefused(f"{path}: is one of this command's inputs.", "Choose another output.")
            if not self._force and not (origin and is_remakeable(path, origin, sealed_in)):
                cause = "is already there" + ", and has been changed or was made from something else" * bool(origin)
                raise OutputRefused(f"{path}: {cause}.", "Choose another output, or replace it with --force.")
        if path.parent not in self._writable:
            require_writable(path)
            self._writable.add(path.parent)

    def make_way(self, path: Path, origin: Origin) -> None:
        """For when it is too late to refuse: a file that may not be replaced is kept under another name."""
        if path.exists() and not self._force and not is_remakeable(path, origin):
            kept = unused_name(path)
            with writing(kept):
                move(path, kept)
            warn(f"{path}: may have been changed since it was made, so it is kept as {kept}")

    @cached_property
    def _input_identities(self) -> set[tuple[int, int]]:
        return {_identity(path) for group in self._inputs for path in group if path.is_file()}


def is_remakeable(path: Path, origin: Origin, sealed_in: Path | None = None) -> bool:
    """Whether Bakelight made this file from the same source, and it is unchanged since."""
    seal = intact_seal(sealed_in or path)
    if seal is None or not seal.origin.matches(origin):
        return False
    return sealed_in in (None, path) or seal.companions.get(path.name) == file_digest(path)


def intact_seal(path: Path) -> Seal | None:
    if not zipfile.is_zipfile(path):
        return read_seal(path)
    with suppress(BakelightError):
        if (seal := Seal.from_text(read_manifest(path).get("seal") or "")) and load(path).is_sealed():
            # A copy of a scene can be made from that scene, too.
            return seal._replace(origin=Origin(seal.origin.kind, (*seal.origin.sources, seal.digest)))
    return None


def _identity(path: Path) -> tuple[int, int]:
    """The same under every name of a file: through links, and in another case."""
    status = path.stat()
    return status.st_dev, status.st_ino
