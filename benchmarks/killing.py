"""Kills `make` at random moments, and checks that nothing is lost. Needs Linux or macOS.

    python benchmarks/killing.py INPUT [--kills 20] [make's options, with --steps]

After each `kill -9` every result in the folder must be whole, and the same command runs again. Each stage is hit in
turn. When a run gets to finish, its scene must equal an unbroken run's, and the kills go on in an empty folder.
"""

import argparse
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np

import bakelight
from bakelight.provenance import read_seal

# The command line, which also prints each stage as it begins.
COMMAND = """
import contextlib
from bakelight.cli import main, make

@contextlib.contextmanager
def naming_stages():
    stages = [None]
    yield lambda now: now.stage == stages[-1] or (stages.append(now.stage), print(now.stage, flush=True))

make.showing_progress = naming_stages
main()
"""


def start(folder, arguments):
    return subprocess.Popen(
        [sys.executable, "-c", COMMAND, "make", *arguments, "-o", folder], stdout=subprocess.PIPE, text=True
    )


def timed_stages(folder, arguments):
    """How long each stage of an unbroken run lasts."""
    with start(folder, arguments) as process:
        begun = [(line.strip(), time.monotonic()) for line in process.stdout]
    assert process.returncode == 0
    return [(stage, end - then) for (stage, then), (_, end) in itertools.pairwise(begun)]


def require_whole(folder):
    for path in folder.glob("[!.]*"):
        if path.suffix in (".bake", ".ckpt"):
            bakelight.load(path)
        elif path.suffix == ".npz":
            assert zipfile.ZipFile(path).testzip() is None, path
        elif path.suffix == ".html":
            assert read_seal(path), path


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=20)
    options, arguments = parser.parse_known_args()
    random, hits, repeated, finished = np.random.default_rng(0), Counter(), [], 0
    with tempfile.TemporaryDirectory() as scratch:
        unbroken, folder = Path(scratch, "unbroken"), Path(scratch, "killed")
        lengths = Counter()
        for stage, seconds in timed_stages(unbroken, arguments):
            lengths[stage] += seconds
        stages, turn = [stage for stage, seconds in lengths.items() if seconds > 0.05], 0
        while True:
            target = stages[turn] if hits.total() < options.kills and turn < len(stages) else None
            began, turn = time.time(), turn + 1
            with start(folder, arguments) as process:
                if any(line.strip() == target for line in process.stdout):
                    time.sleep(random.random() * lengths[target] * 0.9)
                    process.kill()
            require_whole(folder)
            if process.returncode:
                assert process.returncode == -9, "a rerun failed"
                hits[target] += 1
                saved = max((path.stat().st_mtime for path in folder.glob("[!.]*")), default=began)
                repeated.append(time.time() - max(saved, began))
                continue
            assert (folder / "scene.bake").read_bytes() == (unbroken / "scene.bake").read_bytes(), "the scenes differ"
            shutil.rmtree(folder)
            finished, turn = finished + 1, 0
            if hits.total() >= options.kills:
                break
    print(json.dumps({"kills": hits, "finished_and_equal": finished, "most_seconds_repeated": round(max(repeated), 1)}))


if __name__ == "__main__":
    main()
