"""Feeds damaged .bake files to the viewer in Chromium. Each must be drawn, or refused with a clear message.

    python benchmarks/fuzz_browser.py [--seconds 60] [--seed 0] [--keep DIR]

A crash, a hang, an uncaught exception, an `internal` or `webgl` error, or a giant allocation is a finding.
Case n of a seed is always the same file.
"""

import argparse
import copy
import io
import itertools
import json
import math
import sys
import time
import zipfile
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
import psutil
from browser import chromium
from playwright.sync_api import Browser, Error, Page

from bakelight.geometry.basis import even_directions
from bakelight.scene.container import MANIFEST
from bakelight.scene.metadata import View
from bakelight.viewer.bundle import viewer_script

ORIGINALS = Path(__file__).parents[1] / "tests" / "data"
HANG_SECONDS = 30
MOST_ARRAY_BYTES = 128 << 20  # the originals are a thousandth of that
MOST_PROCESS_BYTES = 3 << 30
CLEAR_OUTCOMES = ("drawn", "damaged", "unsupported")

ODD_NUMBERS = [0, -1, 1, 2, 7, 8, 0.5, 255, 4096, 2**24, 2**31, 2**32 + 1, 2**53, 1e-30, 1e-320, 1e30, -1e30, 1e308]
ODD_VALUES = [None, True, "", "8", "abc", "constructor", [], [[]], {}, {"length": 3}, {"toString": 0}, [1e9] * 3]

# The decoder is a worker made from a blob, so that is where its allocations can be watched.
WATCH_ALLOCATIONS = """(most) => {
  const watch = (most) => {
    for (const name of ["Uint8", "Uint8Clamped", "Int8", "Uint16", "Int16", "Uint32", "Int32", "Float32"]) {
      const construct = (type, given) => {
        if (typeof given[0] === "number" && given[0] * type.BYTES_PER_ELEMENT > most) {
          postMessage({ failure: { code: "giant allocation", message: `${given[0]} of ${name}` } });
          throw new RangeError();
        }
        return new type(...given);
      };
      self[`${name}Array`] = new Proxy(self[`${name}Array`], { construct });
    }
  };
  const construct = (type, [parts, options]) =>
    new type(options?.type === "text/javascript" ? [`(${watch})(${most});`, ...parts] : parts, options);
  window.Blob = new Proxy(Blob, { construct });
}"""

LOAD = """(base64) => {
  const viewer = document.querySelector("bake-light");
  window.outcome = null;
  viewer.onload = () => (outcome = ["drawn", ""]);
  viewer.onerror = ({ detail }) => (outcome = [detail.code, detail.message]);
  viewer.load(new Blob([Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0))]));
}"""


class Case(NamedTuple):
    story: str
    data: bytes


class Result(NamedTuple):
    case: Case
    outcome: str
    message: str


class Parts:
    """A file taken apart, so that what is changed gets past the checksums."""

    def __init__(self, data: bytes) -> None:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            self.manifest = json.loads(archive.read(MANIFEST)) | {"trained_on": [], "settings": {}}
            self.arrays = {
                name: np.frombuffer(archive.read(f"{name}.bin"), entry["dtype"]).reshape(entry["shape"]).copy()
                for name, entry in self.manifest["arrays"].items()
            }

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            with archive.open(MANIFEST, "w") as entry:
                entry.write(json.dumps(self.manifest).encode())
            for name, array in self.arrays.items():
                with archive.open(f"{name}.bin", "w") as entry:
                    entry.write(array.tobytes())
        return file.getvalue()


def flip_bytes(data: bytes, random: Random) -> tuple[str, bytes]:
    changed = bytearray(data)
    for _ in range(count := random.choice([1, 2, 16])):
        changed[random.randrange(len(data))] ^= 1 << random.randrange(8)
    return f"{count} bits flipped", bytes(changed)


def truncate(data: bytes, random: Random) -> tuple[str, bytes]:
    length = random.choice([random.randrange(len(data)), random.randrange(64), len(data) - random.randrange(1, 64)])
    return f"cut to {length} bytes", data[:length]


def edit_directory(data: bytes, random: Random) -> tuple[str, bytes]:
    """The zip's own sizes and offsets, which no checksum covers."""
    entries = [at for at in range(max(len(data) - 2048, 0), len(data)) if data.startswith(b"PK\1\2", at)]
    at = random.choice(entries) + random.choice([10, 20, 24, 24, 28, 30, 42])
    value = random.choice([0, 1, 2**16 - 1, 2**30, 2**31, 2**32 - 1, random.randrange(len(data))])
    return f"zip field at {at} = {value}", data[:at] + value.to_bytes(4, "little") + data[at + 4 :]


def edit_manifest(data: bytes, random: Random) -> tuple[str, bytes]:
    parts, stories = Parts(data), []
    for _ in range(random.choice([1, 1, 2])):
        places = list(_places_in(parts.manifest))
        # The list of arrays is the longest part, and the method's own section the most delicate.
        section = random.choice([None, "view", "octree", "merf"])
        path, holder, key = random.choice([place for place in places if place[0][0] == section] or places)
        if random.random() < 0.1:
            del holder[key]
            stories.append(f"{path} deleted")
            continue
        if isinstance(old := holder[key], int | float) and random.random() < 0.7:
            holder[key] = random.choice([*ODD_NUMBERS, -old, old + 1, old + 8, 2 * old, old / 2, 1e6 * old, 1e-6 * old])
        else:
            holder[key] = copy.deepcopy(random.choice(ODD_VALUES))
        stories.append(f"{path} = {holder[key]!r}")
    return ", ".join(stories), parts.to_bytes()


def edit_array(data: bytes, random: Random) -> tuple[str, bytes]:
    parts = Parts(data)
    name = random.choice([name for name, array in parts.arrays.items() if array.size])
    values = parts.arrays[name].reshape(-1)
    if values.dtype.kind == "f":
        value = random.choice([math.nan, math.inf, -math.inf, 0, -1, np.finfo(values.dtype).max])
    else:
        limits = np.iinfo(values.dtype)
        value = random.choice([0, 1, limits.min, limits.max, random.randint(limits.min, limits.max)])
    start, count = random.choice([0, random.randrange(len(values))]), random.choice([1, 16, len(values)])
    values[start : start + count] = value
    return f"{name}[{start}:{start + count}] = {value}", parts.to_bytes()


def resize_array(data: bytes, random: Random) -> tuple[str, bytes]:
    """With the manifest to match, so that only the other arrays can tell."""
    parts = Parts(data)
    name = random.choice(list(parts.arrays))
    shape = list(parts.arrays[name].shape)
    axis = random.randrange(len(shape))
    shape[axis] = random.choice([0, 1, max(shape[axis] - 1, 0), shape[axis] + 1, 8 * shape[axis]])
    parts.arrays[name], parts.manifest["arrays"][name]["shape"] = np.resize(parts.arrays[name], shape), shape
    return f"{name} resized to {shape}", parts.to_bytes()


MUTATIONS = {flip_bytes: 1, truncate: 1, edit_directory: 2, edit_manifest: 8, edit_array: 4, resize_array: 2}


def _places_in(holder: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any, Any]]:
    for key in holder if isinstance(holder, dict) else range(len(holder)) if isinstance(holder, list) else ():
        yield (*path, key), holder, key
        yield from _places_in(holder[key], (*path, key))


def _in_ndc_with_gaussians(data: bytes) -> bytes:
    """A plain octree, with the parts that format version 2 added."""
    parts = Parts(data)
    size, view = parts.arrays["coefficients"].shape[-1], parts.manifest["view"]
    parts.arrays["gaussians"] = np.column_stack([np.arange(size), even_directions(size)]).astype(np.float32)
    parts.manifest["arrays"]["gaussians"] = {"dtype": "float32", "shape": [size, 4]}
    rotation = View(**view).camera(1).pose[:3, :3].T.tolist()
    ndc = {"rotation": rotation, "centre": view["position"], "near": 1, "focal": [2, 2]}
    parts.manifest |= {"version": 2, "octree": parts.manifest["octree"] | {"basis": f"sg{size}", "ndc": ndc}}
    return parts.to_bytes()


def cases(seed: int) -> Iterator[Case]:
    originals = {path.name: path.read_bytes() for path in sorted(ORIGINALS.glob("*.bake"))}
    originals["version_1.bake in NDC"] = _in_ndc_with_gaussians(originals["version_1.bake"])
    for number in itertools.count():
        random = Random(f"{seed} {number}")
        name = random.choice(list(originals))
        (mutate,) = random.choices(list(MUTATIONS), list(MUTATIONS.values()))
        story, data = mutate(originals[name], random)
        yield Case(f"case {number}: {name}, {story}", data)


def results(browser: Browser, files: Iterable[Case]) -> Iterator[Result]:
    """What the viewer makes of each file. A tab serves until something is found in it."""
    page, uncaught = None, []
    try:
        for case in files:
            page = page or _open_viewer(browser, uncaught)
            try:
                page.evaluate(LOAD, b64encode(case.data).decode())
                outcome, message = page.wait_for_function("outcome", timeout=1000 * HANG_SECONDS).json_value()
            except Error as error:
                outcome, message = "hang or crash", error.message
            if uncaught:
                outcome, message = "uncaught", str(uncaught.pop())
            yield Result(case, outcome, message)
            if outcome not in CLEAR_OUTCOMES:
                page.close()
                page = None
    finally:
        if page:
            page.close()


def _open_viewer(browser: Browser, uncaught: list[Error]) -> Page:
    page = browser.new_page(viewport={"width": 48, "height": 32})
    page.on("pageerror", lambda error: uncaught.append(error))
    page.set_content('<bake-light controls="none"></bake-light>')
    page.evaluate(WATCH_ALLOCATIONS, MOST_ARRAY_BYTES)
    page.add_script_tag(content=viewer_script())
    if hasattr(psutil, "RLIMIT_DATA"):
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if "--type=renderer" in " ".join(process.cmdline()):
                    process.rlimit(psutil.RLIMIT_DATA, (MOST_PROCESS_BYTES, MOST_PROCESS_BYTES))
    return page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the files behind any findings")
    args = parser.parse_args()
    counts: Counter[str] = Counter()
    with chromium() as browser:
        end = time.monotonic() + args.seconds
        files = itertools.takewhile(lambda _: time.monotonic() < end, cases(args.seed))
        for number, (case, outcome, message) in enumerate(results(browser, files)):
            counts[outcome] += 1
            if outcome not in CLEAR_OUTCOMES:
                print(f"{case.story}\n    {outcome}: {message}", flush=True)
                if args.keep:
                    args.keep.mkdir(parents=True, exist_ok=True)
                    (args.keep / f"{args.seed}-{number}.bake").write_bytes(case.data)
    print(json.dumps({"files": counts.total(), **counts}))
    sys.exit(bool(counts.keys() - CLEAR_OUTCOMES))


if __name__ == "__main__":
    main()
