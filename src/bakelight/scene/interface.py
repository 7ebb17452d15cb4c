"""The interface of a scene, whatever its method."""

import copy
import io
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import asdict, astuple, dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import IO, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from bakelight.compute import (
    Buffer,
    clamp,
    device_empty,
    element,
    kernel,
    load,
    map_on_threads,
    maximum,
    store,
    to_host,
)
from bakelight.errors import BakelightError
from bakelight.files import atomic_write
from bakelight.geometry.camera import Camera
from bakelight.geometry.compositing import background_channels, with_alpha
from bakelight.geometry.normals import normals_from_depth
from bakelight.geometry.rays import camera_rays
from bakelight.provenance import Origin, Seal, digest_of
from bakelight.scene.container import Arrays, Manifest, checked, raw_bytes, write_container

Triple = tuple[float, float, float]
WHITE = (1.0, 1.0, 1.0)


def triple(values: ArrayLike) -> Triple:
    x, y, z = checked(np.asarray(values, np.float64), "a vector", np.float64, 3).tolist()
    return x, y, z


@dataclass(frozen=True)
class View:
    """Where a viewer opens. `fov` is in degrees, across the shorter side of the picture."""

    position: Triple
    target: Triple
    up: Triple
    fov: float

    def camera(self, width: int, height: int | None = None) -> Camera:
        """Square, unless a height is given."""
        side = min(width, height := height or width)
        square = Camera.looking_at(self.position, self.target, self.up, self.fov, side, side)
        return replace(square, width=width, height=height, cx=width / 2, cy=height / 2)


class Region(NamedTuple):
    """The world points p for which `low ≤ axes·p ≤ high`. The rows of `axes` are unit vectors at right angles."""

    low: NDArray[np.float64]
    high: NDArray[np.float64]
    axes: NDArray[np.float64] = np.eye(3)

    @property
    def centre(self) -> NDArray[np.float64]:
        return np.asarray((self.low + self.high) / 2 @ self.axes)

    @property
    def radius(self) -> float:
        return float(np.linalg.norm(self.high - self.low)) / 2

    def holds(self, points: ArrayLike, margin: ArrayLike = 0) -> NDArray[np.bool_]:
        """For points of shape (…, 3). `margin` moves the walls outwards, and may differ by point and by axis."""
        along = np.asarray(points) @ self.axes.T
        return np.asarray((np.maximum(self.low - along, along - self.high) <= np.asarray(margin)).all(axis=-1))


@dataclass(frozen=True)
class Crop:
    """A `Region` that a scene was cut to, in plain numbers, as the manifest holds it."""

    low: Triple
    high: Triple
    axes: tuple[Triple, Triple, Triple]

    @classmethod
    def of(cls, low: ArrayLike, high: ArrayLike, axes: ArrayLike) -> "Crop":
        first, second, third = map(triple, np.asarray(axes))
        return cls(triple(low), triple(high), (first, second, third))

    @property
    def region(self) -> Region:
        return Region(np.array(self.low), np.array(self.high), np.array(self.axes))


class Extent(NamedTuple):
    """Where a scene has its detail."""

    region: Region
    cell: float  # the side of its finest cells, in world units
    typical_cell: float  # and the length along a ray of those that the photos mostly show
    hardened: "Scene"  # a version whose depths are as near to the first surface as the method can tell


@dataclass(frozen=True)
class Correction:
    """What training found to be off in a photo."""

    gains: Triple = (1.0, 1.0, 1.0)  # bring its red, green and blue to the scene's exposure
    turn: Triple = (0.0, 0.0, 0.0)  # a rotation vector in radians, in the given camera's axes
    shift: Triple = (0.0, 0.0, 0.0)  # in world units, along those axes

    @property
    def moves(self) -> bool:
        return any(self.turn) or any(self.shift)

    def applied_to(self, camera: Camera) -> Camera:
        if not self.moves:
            return camera
        from scipy.spatial.transform import Rotation  # slow to import, and viewing does not need it

        motion = np.column_stack([Rotation.from_rotvec(self.turn).as_matrix(), self.shift])
        return replace(camera, pose=camera.pose @ np.vstack([motion, [0, 0, 0, 1]]))


def _file_name(name: str) -> str:
    return name.rpartition("/")[2]


def recorded_name(name: str) -> str:
    """A photo's name as a scene keeps it. A path that leaves the capture's folder would tell of the user's disk."""
    return _file_name(name) if re.match(r"\.\./|/|[A-Za-z]:/", name) else name


@dataclass(frozen=True)
class TrainingView:
    name: str
    fingerprint: str  # of the photo's content
    camera: Camera  # as it was trained with, so after the correction
    correction: Correction = Correction()

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", recorded_name(self.name))

    @classmethod
    def from_manifest(cls, view: Manifest) -> "TrainingView":
        correction = Correction(**{part: triple(values) for part, values in view.get("correction", {}).items()})
        return cls(view["name"], view["fingerprint"], Camera(**view["camera"]), correction)

    def corrected(self, correction: Correction) -> "TrainingView":
        return replace(self, camera=correction.applied_to(self.camera), correction=correction)


def title_in(manifest: Manifest) -> str | None:
    return title if isinstance(title := manifest.get("title"), str) else None


@dataclass(frozen=True)
class About:
    """What a scene knows besides its contents."""

    view: View
    background: Triple = WHITE
    trained_on: tuple[TrainingView, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    walk_through: bool = False  # whether a viewer opens flying, and not orbiting
    title: str | None = None
    crops: tuple[Crop, ...] = ()  # the scene holds only what lies inside them all
    seal: str | None = None  # as text; see `Scene.sealed`

    @classmethod
    def from_manifest(cls, manifest: Manifest) -> "About":
        view = manifest["view"]
        return cls(
            View(triple(view["position"]), triple(view["target"]), triple(view["up"]), float(view["fov"])),
            triple(manifest["background"]),
            tuple(map(TrainingView.from_manifest, manifest["trained_on"])),
            dict(manifest["settings"]),
            bool(manifest.get("walk_through")),
            title_in(manifest),
            tuple(Crop.of(crop["low"], crop["high"], crop["axes"]) for crop in manifest.get("crops", ())),
            str(manifest["seal"]) if manifest.get("seal") else None,
        )

    @property
    def cameras(self) -> list[Camera]:
        return [view.camera for view in self.trained_on]

    def public(self) -> "About":
        """Without the record of the photos, the settings, the crops and the seal."""
        return replace(self, trained_on=(), settings={}, crops=(), seal=None)

    def without_folders(self) -> "About":
        """With the photos' file names alone, for a scene that is meant to be passed on."""
        views = tuple(replace(view, name=_file_name(view.name)) for view in self.trained_on)
        prompt = self.settings.get("object_at")
        settings = self.settings | ({"object_at": _file_name(prompt)} if isinstance(prompt, str) else {})
        return replace(self, trained_on=views, settings=settings)

    def cropped(self, region: Region) -> "About":
        return replace(self, crops=(*self.crops, Crop.of(*region)))

    @property
    def validation_psnr(self) -> float | None:
        return self.settings.get("validation_psnr")

    def scored(self, psnr: float) -> "About":
        return replace(self, settings=self.settings | {"validation_psnr": round(psnr, 2)})

    def corrected(self, corrections: Iterable[Correction]) -> "About":
        views = (view.corrected(correction) for view, correction in zip(self.trained_on, corrections, strict=True))
        return replace(self, trained_on=tuple(views))

    def recognised(self, views: Iterable[TrainingView]) -> list[TrainingView]:
        """Views as they are given, with the corrections that were found for the same photos in the same poses."""
        known = {view.fingerprint: view for view in self.trained_on}

        def recognise(view: TrainingView) -> TrainingView:
            own = known.get(view.fingerprint, view)
            corrected = view.corrected(own.correction)
            return corrected if np.allclose(corrected.camera.pose, own.camera.pose) else view

        return list(map(recognise, views))

    def reading_options(self, **given: Any) -> dict[str, Any]:
        """These options, with the holdout and the meaning of masks that the scene was made with where they are None."""
        own = {option: self.settings.get(option) for option in ("holdout", "masks")}
        return own | {option: value for option, value in given.items() if value is not None}


class Target(NamedTuple):
    """A frame as kernels take it."""

    pixels: NDArray[np.float32]  # (n, 4)
    depth: NDArray[np.float32]
    background: NDArray[np.float32]  # red, green, blue and 0

    @classmethod
    def blank(cls, count: int, background: Triple) -> "Target":
        """On the current device."""
        return cls(device_empty((count, 4)), device_empty((count,)), background_channels(background))

    def with_depth_times(self, unit: float) -> "Target":
        self.depth[...] *= unit
        return self


@dataclass(frozen=True, eq=False)
class Frame:
    """Rendered pixels or rays, as float32 arrays."""

    pixels: NDArray[np.float32]  # (…, 4): `rgb`, then `alpha`
    depth: NDArray[np.float32]  # the mean distance along the ray to what it met, in world units; 0 for a miss
    background: Triple
    camera: Camera | None = None  # that saw it, unless it is of loose rays

    def __post_init__(self) -> None:
        if self.pixels.shape != (*self.depth.shape, 4) or self.pixels.dtype != np.float32:
            raise BakelightError("a frame needs four float32 channels for each depth")

    def flat(self) -> Target:
        return Target(self.pixels.ravel().reshape(-1, 4), self.depth.ravel(), background_channels(self.background))

    @property
    def rgb(self) -> NDArray[np.float32]:
        """Colour in [0, 1], on the scene's background."""
        return self.pixels[..., :3]

    @property
    def alpha(self) -> NDArray[np.float32]:
        return self.pixels[..., 3]

    @cached_property
    def normals(self) -> NDArray[np.float32]:
        """(height, width, 3): unit vectors in the world that face the camera, and 0 for a miss.

        They are estimated from `depth` when first asked for.
        """
        if self.camera is None:
            raise BakelightError(
                "normals come from neighbouring pixels, and these rays are not a camera's picture.",
                "Use `scene.render(camera)`.",
            )
        return normals_from_depth(self.depth, camera_rays(self.camera)[1])

    def image(self, transparent: bool = False) -> Image.Image:
        """An 8-bit picture, on the background or with straight alpha."""
        if self.depth.ndim != 2:
            raise BakelightError(f"rays of shape {self.depth.shape} are not a picture")
        rgba = np.empty(self.pixels.shape, np.uint8)
        _to_bytes(self.depth.size, self.flat(), transparent, rgba)
        return Image.fromarray(rgba).convert("RGBA" if transparent else "RGB")


@kernel(share=1 << 15)
def _to_bytes(pixel: int, frame: Target, transparent: bool, rgba: Buffer) -> None:
    values = load(frame.pixels, 4 * pixel, 4)
    if transparent:
        alpha = element(values, 3)
        values = with_alpha((values - load(frame.background, 0, 4) * (1.0 - alpha)) / maximum(alpha, 1e-4), alpha)
    store(rgba, 4 * pixel, clamp(values, 0.0, 1.0) * 255.0 + 0.5)


class Scene(ABC):
    """Something that renders, in the coordinates of the poses that it was made from."""

    method: ClassVar[str]
    kind: ClassVar[str] = "scene"  # or "checkpoint", for a field that is not baked yet
    to_html: ClassVar[Callable[["Scene"], str]]  # set by the pipeline
    about: About

    def render(self, camera: Camera) -> Frame:
        """The picture that a camera sees, with arrays of shape (height, width, …)."""
        return self._frame(self.draw(camera), (camera.height, camera.width), camera)

    def render_rays(self, origins: ArrayLike, directions: ArrayLike) -> Frame:
        """What rays of shape (…, 3) see. Directions need not be unit vectors."""
        return self._frame(self.draw_rays(origins, directions), np.shape(directions)[:-1])

    def _frame(self, target: Target, shape: tuple[int, ...], camera: Camera | None = None) -> Frame:
        pixels, depth = to_host((target.pixels, target.depth))
        return Frame(pixels.reshape(*shape, 4), depth.reshape(shape), self.about.background, camera)

    def draw(self, camera: Camera) -> Target:
        """As `render`, but flat, and left on the current device."""
        return self.draw_rays(*camera_rays(camera))

    @abstractmethod
    def draw_rays(self, origins: ArrayLike, directions: ArrayLike) -> Target: ...

    @abstractmethod
    def contents(self) -> tuple[Manifest, Arrays]:
        """The method's section of the manifest, and the arrays to store."""

    @property
    def compressed(self) -> bool:
        return False

    def _repr_html_(self) -> str:
        """For Jupyter."""
        return Scene.to_html(self)

    def with_about(self, about: About) -> Self:
        twin = copy.copy(self)
        twin.__dict__["about"] = about
        return twin

    def scored(self, psnr: float) -> Self:
        """The same scene, on record as having this PSNR on its validation pixels."""
        return self.with_about(self.about.scored(psnr))

    def having_seen(self, views: Iterable[TrainingView]) -> Self:
        """The same scene, on record as trained on these views too. What it knows of their faults stays."""
        seen = {view.fingerprint: view for view in (*self.about.trained_on, *self.about.recognised(views))}
        return self.with_about(replace(self.about, trained_on=tuple(seen.values())))

    def fingerprint(self) -> str:
        """Identifies its contents and how they are shown, wherever it was loaded from."""
        about, arrays = self.about, self.contents()[1]
        checksums = map_on_threads(lambda name: zlib.crc32(raw_bytes(arrays[name])), sorted(arrays))
        shown = np.hstack([*astuple(about.view), about.background], dtype=np.float64).tolist()
        return digest_of(ascii([checksums, shown, about.title, about.walk_through]).encode())

    def sealed(self, origin: Origin) -> Self:
        """The same scene, with a record of where it came from. Any later edit breaks that seal."""
        return self.with_about(replace(self.about, seal=Seal(origin, self.fingerprint()).to_text()))

    def is_sealed(self) -> bool:
        """Whether it has a seal, and is unchanged since."""
        seal = Seal.from_text(self.about.seal or "")
        return seal is not None and seal.digest == self.fingerprint()

    def stored(self) -> tuple[Manifest, Arrays]:
        section, arrays = self.contents()
        return {"method": self.method, "kind": self.kind, **asdict(self.about), self.method: section}, arrays

    def save(self, path: str | PathLike[str]) -> None:
        with atomic_write(Path(path)) as temporary, temporary.open("wb") as file:
            self._write(file)

    def to_bytes(self) -> bytes:
        """What `save` would write."""
        file = io.BytesIO()
        self._write(file)
        return file.getvalue()

    def _write(self, file: IO[bytes]) -> None:
        write_container(file, *self.stored(), deflate=self.compressed)
