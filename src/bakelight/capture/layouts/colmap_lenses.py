"""Converting COLMAP's lens models to cameras."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bakelight.geometry.camera import Camera, distortion_of

# In the order of their numbers, with their parameters under the names of `DISTORTION`.
MODELS = {
    name: parameters.split()
    for name, parameters in {
        "SIMPLE_PINHOLE": "f cx cy",
        "PINHOLE": "fx fy cx cy",
        "SIMPLE_RADIAL": "f cx cy k1",
        "RADIAL": "f cx cy k1 k2",
        "OPENCV": "fx fy cx cy k1 k2 p1 p2",
        "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
        "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 d1 d2 d3",
        "FOV": "fx fy cx cy omega",
        "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
        "RADIAL_FISHEYE": "f cx cy k1 k2",
        "THIN_PRISM_FISHEYE": "fx fy cx cy k1 k2 p1 p2 k3 k4 sx1 sy1",
        "RAD_TAN_THIN_PRISM_FISHEYE": "fx fy cx cy k1 k2 k3 k4 k5 k6 p2 p1 sx1 sx2 sy1 sy2",
        "SIMPLE_DIVISION": "f cx cy division",
        "DIVISION": "fx fy cx cy division",
        "SIMPLE_FISHEYE": "f cx cy",
        "FISHEYE": "fx fy cx cy",
        "EUCM": "fx fy cx cy alpha beta",
        "EQUIRECTANGULAR": "width height",
    }.items()
}

_FITTED_TERMS = ("omega", "division", "alpha")
_MAX_FIT_ERROR = 1e-4  # of the picture's longer side


def camera_from_model(model: str, width: int, height: int, parameters: Sequence[float]) -> Camera:
    """A camera at the origin, for a COLMAP model's name and parameters."""
    if model not in MODELS:
        raise ValueError(f"the lens model {model} is not supported")
    if len(parameters) != len(MODELS[model]):
        raise ValueError(f"{model} has {len(MODELS[model])} parameters, not {len(parameters)}")
    if model == "EQUIRECTANGULAR":
        return Camera.panorama(width, height, np.eye(4))
    terms = dict(zip(MODELS[model], parameters, strict=True)) | {"chained": model.startswith("RAD_TAN")}
    fx, fy = (terms["f"], terms["f"]) if "f" in terms else (terms["fx"], terms["fy"])
    projection = "fisheye" if model.endswith("FISHEYE") else "perspective"
    camera = Camera(width, height, fx, fy, terms["cx"], terms["cy"], np.eye(4), distortion_of(terms), projection)
    return _as_fisheye(camera, terms) if any(terms.get(name) for name in _FITTED_TERMS) else camera


def _as_fisheye(camera: Camera, terms: dict[str, float]) -> Camera:
    """Fit a fisheye polynomial to a FOV, DIVISION or EUCM lens, which only relate a radius to an angle."""
    half_width = max(camera.cx, camera.width - camera.cx) / camera.fx
    radii = np.linspace(1e-3, 1, 200) * np.hypot(half_width, max(camera.cy, camera.height - camera.cy) / camera.fy)
    with np.errstate(invalid="ignore"):
        angles = _angles(radii, terms)
    radii, angles = radii[np.isfinite(angles)], angles[np.isfinite(angles)]
    powers = angles[:, None] ** np.arange(1, 14, 2)
    scale, *higher = fit = np.linalg.lstsq(powers, radii)[0]
    if not np.abs(powers @ fit - radii).max() * camera.fx < _MAX_FIT_ERROR * max(camera.width, camera.height):
        raise ValueError("the lens bends too strongly to be read in this model; use OPENCV_FISHEYE")
    distortion = distortion_of({f"k{power}": term / scale for power, term in enumerate(higher, 1)})
    focals = scale * camera.fx, scale * camera.fy
    return Camera(camera.width, camera.height, *focals, camera.cx, camera.cy, camera.pose, distortion, "fisheye")


def _angles(radii: NDArray[np.float64], terms: dict[str, float]) -> NDArray[np.float64]:
    """The angle from the axis at each normalised radius, in radians."""
    if "omega" in terms:
        scaled = radii * terms["omega"]
        return np.asarray(np.arctan2(np.sin(scaled) / (2 * np.tan(terms["omega"] / 2)), np.cos(scaled)))
    if "division" in terms:
        return np.asarray(np.arctan2(radii, 1 + terms["division"] * radii**2))
    alpha, square = terms["alpha"], terms["beta"] * radii**2
    depth = (1 - alpha**2 * square) / (alpha * np.sqrt(1 - (2 * alpha - 1) * square) + 1 - alpha)
    return np.asarray(np.arctan2(radii, depth))
