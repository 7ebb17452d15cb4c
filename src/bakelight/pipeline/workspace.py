"""The folder that a job writes into, which one job at a time may use."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from bakelight.errors import BakelightError
from bakelight.files import remove_partials, writing
from bakelight.pipeline.places import CAPTURE_FOLDER, JOURNAL_FILE, LOCK_FILE, OBJECT_FOLDER, RESULTS


@contextmanager
def occupying(folder: Path) -> Iterator[None]:
    if folder.is_file():
        raise BakelightError(f"{folder}: is a file.\nGive a folder for the results.")
    lock = filelock.FileLock(folder / LOCK_FILE, timeout=0)
    with writing(folder / LOCK_FILE):
        try:
            lock.acquire()
        except filelock.Timeout as error:
            raise BakelightError(
                f"{folder}: another Bakelight is working here.\nWait for it to end, or choose another output."
            ) from error
    try:
        for name in (*RESULTS, JOURNAL_FILE, CAPTURE_FOLDER, OBJECT_FOLDER):
            remove_partials(folder / name)
        yield
    finally:
        with suppress(OSError):  # Windows removes it only once it is released
            (folder / LOCK_FILE).unlink()
        lock.release()
