"""Comparing photos with a scene's own pictures: how alike they are, and where their features lie in the scene."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.capture.capture import Photo
from bakelight.capture.images import on_background
from bakelight.compute import map_on_threads
from bakelight.geometry.camera import Camera, sample_indices
from bakelight.geometry.rays import camera_rays, project_points
from bakelight.geometry.similarity import Matches, Similarity, fit_to_cameras, fit_to_rays, resect
from bakelight.scene.frame import Frame
from bakelight.scene.metadata import About, Correction, View, triple
from bakelight.scene.scene import Scene
from bakelight.scene.viewpoints import cameras_around, viewpoints

_COMPARED_PHOTOS, _COMPARED_SIDE = 12, 96  # small, so that a blurred scene still has the detail that is compared
_DETAIL = 3  # pixels. Anything broader, such as sky above and ground below, is alike from any viewpoint
_MIN_SHARPNESS = 0.25  # dividing by less would make chance look like a fit
_MIN_COVER = 0.005  # of a picture, for the scene to count as in it
_MATCHED_PHOTOS, _MATCHED_VIEWS, _MATCHED_SIDE = 8, 24, 400
_BEST_VIEWS = 3  # for each photo. The others add more wrong matches than right ones
_RATIO = 0.8  # Lowe's, of the distances to the best and the second best descriptor
_TOLERANCE = 3  # pixels
_MIN_INLIERS = 12  # chance gives the three that were drawn, and a few more
_OPAQUE = 0.9  # only there is a depth that of a surface
_REFINED_SIDE, _REFINED_POINTS = 256, 4000
_BLURS, _STEPS_PER_BLUR = (3, 1.5, 0.7), 4  # in pixels: the first reaches far, and the last is exact
_DAMPING = 1e-4  # a turn and a sideways shift look much alike, so their difference is taken slowly
_MIN_REFINED = 0.4  # the correlation below which the scene is too poor there to say where the photo belongs

Grey = NDArray[np.float32]


def photo_correlation(scene: Scene, photos: Sequence[Photo]) -> float:
    """The typical correlation between the photos' detail and that of the scene from their cameras: 0 if unrelated.

    Only what the scene covers counts, so neither a crop, a background nor an exposure changes it. A blurred scene
    can explain only part of the detail, so the correlation is divided by that part, and a fit still gives about 1.
    """

    def correlation(photo: Photo, frame: Frame) -> float | None:
        taken, rendered, weights = _details(photo, frame, scene.about)
        if weights.mean() < _MIN_COVER:
            return None
        sharpness = np.sqrt(np.sum(weights * rendered**2) / (np.sum(weights * taken**2) + 1e-9))
        return _correlation(taken, rendered, weights) / float(np.clip(sharpness, _MIN_SHARPNESS, 1))

    small = [_shrunk(photos[index], _COMPARED_SIDE) for index in sample_indices(len(photos), _COMPARED_PHOTOS)]
    pairs = [(photo, scene.render(photo.camera)) for photo in small]
    found = [value for value in map_on_threads(lambda pair: correlation(*pair), pairs) if value is not None]
    return float(np.median(found)) if found else 0.0


def locate(scene: Scene, photos: Sequence[Photo]) -> Similarity | None:
    """The similarity that takes the photos' cameras into the scene's frame, by SIFT features. None if too few match.

    Each of a few photos is resected against renders, whose depths put features in the scene. That gives a rough
    answer, and renders from the photos' own places then give an exact one.
    """
    small = [_shrunk(photos[index], _MATCHED_SIDE) for index in sample_indices(len(photos), _MATCHED_PHOTOS)]
    taken = map_on_threads(lambda photo: _features(*_grey_of(photo, scene.about), photo.camera), small)
    rendered = _rendered_features(scene, viewpoints(scene.about, _MATCHED_VIEWS, _opening_and_around))
    tolerance = _TOLERANCE / float(np.median([photo.camera.fx for photo in small]))

    cameras, resected = [], []
    for features in taken:
        pairs = sorted((_matches(features, view) for view in rendered), key=lambda pair: -len(pair[1]))[:_BEST_VIEWS]
        parts, distances = zip(*pairs, strict=True)
        if len((matches := Matches.joined(parts)).points) >= _MIN_INLIERS:
            motion, inliers = resect(matches, np.concatenate(distances), tolerance)
            if len(np.unique(matches.directions[inliers], axis=0)) >= _MIN_INLIERS:
                cameras.append(features.camera)
                resected.append(motion.camera(features.camera))
    if (rough := fit_to_cameras(cameras, resected)) is None:
        return None
    rendered = _rendered_features(scene, [rough.camera(features.camera) for features in taken])
    matches = Matches.joined([_matches(features, view)[0] for features, view in zip(taken, rendered, strict=True)])
    return fit_to_rays(rough, matches, tolerance / 3) if len(matches.points) >= _MIN_INLIERS else rough


def refined_camera(scene: Scene, photo: Photo) -> Camera:
    """The photo's camera, moved by a few pixels' worth if its picture then clearly lies better on the scene's.

    These are Gauss–Newton steps on the difference in detail, at points that one render's depth gives.
    """
    from scipy.ndimage import gaussian_filter, map_coordinates

    small = _shrunk(photo, _REFINED_SIDE)
    frame, (eye, directions) = scene.render(small.camera), camera_rays(small.camera)
    taken, rendered, weights = _details(small, frame, scene.about)
    if (solid := weights > _OPAQUE).mean() < _MIN_COVER:
        return photo.camera
    solid.flat[np.random.default_rng(0).permutation(np.flatnonzero(solid))[_REFINED_POINTS:]] = False
    points, units = eye + frame.depth[solid, None] * directions[solid], np.repeat([1, np.median(frame.depth[solid])], 3)

    def moved(camera: Camera, motion: NDArray[np.float64]) -> Camera:
        return Correction(turn=triple((motion * units)[:3]), shift=triple((motion * units)[3:])).applied_to(camera)

    def sampled(picture: NDArray[np.float32], motion: NDArray[np.float64]) -> NDArray[np.float64]:
        coordinates = project_points(moved(small.camera, motion), points)[:, ::-1].T - 0.5
        return np.asarray(map_coordinates(picture, coordinates, np.float64, 1, "nearest"))

    motion, nudges = np.zeros(6), np.eye(6) * 0.5 / small.camera.fx  # half a pixel
    for blur in _BLURS:
        first, second = (gaussian_filter(picture, blur) for picture in (taken, rendered))
        jacobian = np.column_stack([sampled(second, nudge) - sampled(second, -nudge) for nudge in nudges]) / 2
        for _ in range(_STEPS_PER_BLUR):
            seen, wanted = sampled(first, motion), second[solid]
            errors = seen * (wanted.std() / (seen.std() + 1e-9)) - wanted
            weighted = jacobian.T / (1 + np.square(errors / (2 * np.median(np.abs(errors)) + 1e-9)))  # Cauchy's weights
            hessian = weighted @ jacobian
            damping = (_DAMPING * hessian.trace() + 1e-12) * np.eye(6)
            motion -= np.linalg.solve(hessian + damping, weighted @ errors) @ nudges
    before, after = (_correlation(sampled(taken, at), rendered[solid], weights[solid]) for at in (0 * motion, motion))
    return moved(photo.camera, motion) if after > max(before, _MIN_REFINED) else photo.camera


def pixel_matches(scene: Scene, camera: Camera, target: Camera) -> Matches:
    """A photo's rays from one camera, and what the scene shows at the same pixels from the camera that it knows."""
    small = target.within_side(_COMPARED_SIDE // 4)
    frame, (eye, target_directions) = scene.render(small), camera_rays(small)
    origin, directions = camera_rays(camera.resized(small.width, small.height))
    points = (eye + frame.depth[..., None] * target_directions)[solid := frame.alpha > _OPAQUE]
    return Matches(np.broadcast_to(origin, points.shape), directions[solid].astype(np.float64), points)


class _Features(NamedTuple):
    """The features of one picture."""

    camera: Camera
    descriptors: NDArray[np.float32]  # unit vectors
    directions: NDArray[np.float64]
    distances: NDArray[np.float64]  # along those, in a render


def _shrunk(photo: Photo, side: int) -> Photo:
    return replace(photo, camera=photo.camera.within_side(side))


def _grey_of(photo: Photo, about: About) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """A photo in grey on the scene's background, and the pixels that are not ignored."""
    rgba, ignored = photo.read_masked()
    grey = on_background(rgba, about.background).mean(axis=2)
    return grey, np.ones(grey.shape, np.bool_) if ignored is None else ~ignored


def _details(photo: Photo, frame: Frame, about: About) -> tuple[Grey, Grey, Grey]:
    """A photo and a render, each less its blur, and the weight of each pixel: how much the scene covers it."""
    from scipy.ndimage import gaussian_filter  # slow to import, and viewing does not need it

    grey, kept = _grey_of(photo, about)
    around = gaussian_filter(weights := frame.alpha * kept, _DETAIL) + 1e-6
    taken, rendered = (g - gaussian_filter(g * weights, _DETAIL) / around for g in (grey, frame.rgb.mean(axis=2)))
    return taken, rendered, weights


def _correlation(first: NDArray[np.floating], second: NDArray[np.floating], weights: Grey) -> float:
    norm = np.sqrt(np.sum(weights * first**2) * np.sum(weights * second**2))
    return float(np.sum(weights * first * second) / (norm + 1e-9))


def _opening_and_around(view: View, count: int) -> list[Camera]:
    return [view.camera(_MATCHED_SIDE), *cameras_around(view, count, _MATCHED_SIDE)]


def _rendered_features(scene: Scene, cameras: Sequence[Camera]) -> list[_Features]:
    def features(camera: Camera, frame: Frame) -> _Features:
        return _features(frame.rgb.mean(axis=2), frame.alpha > _OPAQUE, camera, frame.depth)

    small = [camera.within_side(_MATCHED_SIDE) for camera in cameras]
    return map_on_threads(lambda pair: features(*pair), [(camera, scene.render(camera)) for camera in small])


def _features(
    grey: NDArray[np.float32], kept: NDArray[np.bool_], camera: Camera, depth: NDArray[np.float32] | None = None
) -> _Features:
    """Detect RootSIFT features within `kept`, each with its ray and, for a render, its depth."""
    from scipy.ndimage import map_coordinates
    from skimage.feature import SIFT

    sift = SIFT(upsampling=2 if max(grey.shape) < _MATCHED_SIDE / 2 else 1, c_dog=0.005)
    try:
        sift.detect_and_extract(grey)
    except (RuntimeError, IndexError):  # its answers to a picture with no features, and to a tiny one
        return _Features(camera, np.zeros((0, 128), np.float32), np.zeros((0, 3)), np.zeros(0))
    wanted = map_coordinates(kept, sift.positions.T, order=0, mode="nearest")
    layers = (*np.moveaxis(camera_rays(camera)[1], 2, 0), np.zeros_like(grey) if depth is None else depth)
    *directions, distances = (map_coordinates(v, sift.positions[wanted].T, np.float64, 1, "nearest") for v in layers)
    descriptors = sift.descriptors[wanted].astype(np.float32)
    roots = np.sqrt(descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True), 1))  # RootSIFT
    return _Features(camera, roots, np.column_stack(directions), distances)


def _matches(photo: _Features, render: _Features) -> tuple[Matches, NDArray[np.float64]]:
    """The photo's rays with the render's points, and how far those are from the render's camera."""
    in_photo = in_render = np.zeros(0, np.intp)
    if len(photo.descriptors) and len(render.descriptors) > 1:
        squares = 2 - 2 * photo.descriptors @ render.descriptors.T
        best, second = np.partition(squares, 1, axis=1)[:, :2].T
        in_photo = np.flatnonzero(best < _RATIO**2 * second)
        in_render = squares[in_photo].argmin(axis=1)
    points = render.camera.position + render.distances[in_render, None] * render.directions[in_render]
    origins = np.broadcast_to(photo.camera.position, points.shape)
    return Matches(origins, photo.directions[in_photo], points), render.distances[in_render]
