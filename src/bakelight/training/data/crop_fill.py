"""Training images for a cropped scene, in which its own renders cover whatever was cut away.

A photo shows the whole subject. Where that was cut away, training would paint it onto what is left, or grow it
again. Such pixels are replaced and not ignored, so that the scene's outline and cut faces are held as they are.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bakelight.capture.capture import Picture
from bakelight.errors import warn
from bakelight.geometry.camera import Camera, sample_indices
from bakelight.geometry.rays import camera_rays
from bakelight.scene.frame import Frame
from bakelight.scene.scene import Scene
from bakelight.training.data.images import BLOCK, TrainingImages

_SceneType = TypeVar("_SceneType", bound=Scene)

_SAMPLED_VIEWS, _SAMPLED_SIDE = 16, 200
_EMPTY_ALPHA, _SOLID_ALPHA = 0.02, 0.95
_MAX_MISSING = 0.001  # of what a photo shows, in a quarter of them. A well-trained whole scene lacks nothing
_SCORE_MARGIN = 1.5  # on the mean square error, since the score was taken on other pixels
_MIN_CONTRAST = 0.15  # with the background, for a photo without a mask to show something. Soft shadows have less
_BACKGROUND_NOISE = 0.045  # a backdrop that counts as white is within this of it
_WINDOW = 5  # pixels, over which differences are averaged, so that fine detail that is still to learn counts little
_TOLERANCE = 3.5  # × the lower quartile of those differences, which holds even if most of the scene was hidden
_MIN_TOLERANCE, _MAX_TOLERANCE = 0.04, 0.16
_VOTING_WINDOW, _MAX_DISSENT = 13, 0.25  # amid pixels that differ, one that matches does so by chance
_CUT_FACE = 0.01  # a surface within this fraction of its distance from where a ray enters the box was made by the cut
_MIN_VALIDATION_BLOCKS = 32


def lacks_part_of(scene: Scene, images: TrainingImages, psnr: float | None = None) -> bool:
    """Whether the scene is empty where the photos are not, as after a crop that it has no record of.

    So is one whose background is no longer that of its unmasked photos. If it still scores about
    `psnr`, as it did when it was made, its gaps were always there and do not count.
    """
    from scipy.ndimage import binary_erosion  # slow to import, and viewing does not need it

    missing, errors = [], []
    for view in sample_indices(images.training_views, _SAMPLED_VIEWS):
        camera = images.cameras[view].within_side(_SAMPLED_SIDE)
        photo, frame = _photo(images, view, camera), scene.render(camera)
        usable, empty = _usable(images, view, camera), frame.alpha < _EMPTY_ALPHA
        shown, off_background = (photo[..., 3] > _SOLID_ALPHA) & usable, photo[..., :3] - frame.background
        if not images.stored.masked[view]:
            contrast = np.abs(off_background).max(axis=-1)
            same_background = (contrast[empty] < _BACKGROUND_NOISE).sum() > empty.sum() / 2
            shown &= contrast > (_MIN_CONTRAST if same_background else _BACKGROUND_NOISE)
        missing.append(binary_erosion(shown & empty).sum() / max(shown.sum(), 1))
        difference = frame.background + off_background * photo[..., 3:] - frame.rgb
        errors.append(np.square(difference[usable]).sum() / max(3 * usable.sum(), 1))
    always_there = psnr is not None and np.mean(errors) < _SCORE_MARGIN * 10 ** (-psnr / 10)
    return bool(np.quantile(missing, 0.75) > _MAX_MISSING and not always_there)


def retouched(scene: Scene, images: TrainingImages) -> TrainingImages:
    """The photos where they show what the scene has kept, and its renders elsewhere.

    Only blocks that are mostly photo are left to validate on, so that validation still measures the fit to the photos.
    """
    tolerance, trusted_blocks = _tolerance(scene, images), {}

    def picture(view: int) -> Picture:
        camera = images.cameras[view]
        photo, frame = _photo(images, view, camera), scene.render(camera)
        trusted = _matching(photo, frame, tolerance) & ~_on_cut_face(scene, camera, frame) | (photo[..., 3] == 0)
        trusted_blocks[view] = _block_means(trusted) > 0.5, _block_means(trusted & (frame.alpha > 0)) > 0
        rendered = np.asarray(frame.image(transparent=True))
        return Picture(np.where(trusted[..., None], (255 * photo + 0.5).astype(np.uint8), rendered))

    result = TrainingImages.of(images.cameras, picture, images.training_views, images.bounds)
    trusted, showing = np.hstack([trusted_blocks[view] for view in range(len(images.cameras))])
    validation, informative = images.validation & trusted, trusted & showing
    spare = np.random.default_rng(0).permutation(np.flatnonzero(images.training & informative))
    if not len(spare):
        warn("no photo clearly shows what this scene holds, so it learns nothing from them")
        return replace(result, training=images.training, validation=images.validation)
    wanted = _MIN_VALIDATION_BLOCKS - np.count_nonzero(validation & informative)
    validation[spare[: np.clip(wanted, 0, len(spare) // 10 + 1)]] = (
        True  # a small crop holds few of the held-out blocks
    )
    return replace(result, training=images.training & ~validation, validation=validation)


def with_score_of(original: Scene, tuned: _SceneType) -> _SceneType:
    """`tuned` with the validation PSNR of `original`, since retouched photos leave out a scene's worst pixels.

    Compression budgets by the score, so the one from whole photos stays.
    """
    psnr = original.about.settings.get("validation_psnr")
    return tuned if psnr is None else tuned.with_about(tuned.about.scored(psnr))


def _photo(images: TrainingImages, view: int, camera: Camera) -> NDArray[np.float32]:
    """Straight RGBA in [0, 1] at the scene's exposure, as large as this camera's picture."""
    rgba = Image.fromarray(images.picture(view)).resize((camera.width, camera.height), Image.Resampling.BOX)
    scale = (np.append(images.gains[view], 1) / 255).astype(np.float32)
    return np.asarray(np.minimum(np.asarray(rgba) * scale, 1), np.float32)


def _usable(images: TrainingImages, view: int, camera: Camera) -> NDArray[np.bool_]:
    blocks = Image.fromarray(images.of_view(view, images.training))
    return np.asarray(blocks.resize((camera.width, camera.height), Image.Resampling.NEAREST))


def _differences(photo: NDArray[np.float32], frame: Frame) -> NDArray[np.float32]:
    """The root mean square difference round each pixel, over those that the scene fills."""
    from scipy.ndimage import uniform_filter

    solid = (frame.alpha > _SOLID_ALPHA).astype(np.float32)
    difference = photo[..., :3] - frame.rgb
    squares = np.einsum("yxc,yxc->yx", difference, difference) * solid / 3
    mean = uniform_filter(squares, _WINDOW) / np.maximum(uniform_filter(solid, _WINDOW), 1e-3)
    return np.asarray(np.sqrt(np.maximum(mean, 0)))


def _tolerance(scene: Scene, images: TrainingImages) -> float:
    """The most that the scene differs from a photo of the same surface."""
    found = []
    for view in sample_indices(images.training_views, _SAMPLED_VIEWS):
        camera = images.cameras[view]
        frame = scene.render(camera)
        solid = (frame.alpha > _SOLID_ALPHA) & _usable(images, view, camera)
        found.append(_differences(_photo(images, view, camera), frame)[solid])
    differences = np.concatenate(found)
    typical = np.quantile(differences, 0.25) if len(differences) else 0
    return float(np.clip(_TOLERANCE * typical, _MIN_TOLERANCE, _MAX_TOLERANCE))


def _matching(photo: NDArray[np.float32], frame: Frame, tolerance: float) -> NDArray[np.bool_]:
    """Pixels in which the scene is solid, so that nothing behind it shows, and nothing seems to stand before it."""
    from scipy.ndimage import uniform_filter

    solid = frame.alpha > _SOLID_ALPHA
    differing = solid & (_differences(photo, frame) > tolerance)
    dissent, voters = (uniform_filter(flags.astype(np.float32), _VOTING_WINDOW) for flags in (differing, solid))
    return np.asarray(solid & ~differing & (dissent <= _MAX_DISSENT * voters))


def _on_cut_face(scene: Scene, camera: Camera, frame: Frame) -> NDArray[np.bool_]:
    """Pixels that show the inside of something that a wall of a box cuts through, as no photo can."""
    (origin, directions), met = camera_rays(camera), frame.alpha > _SOLID_ALPHA
    just_before = origin + directions[met] * ((1 - _CUT_FACE) * frame.depth[met, None])
    cut = np.zeros_like(met)
    for crop in scene.about.crops:
        cut[met] |= ~crop.region.contains(just_before)
    return cut


def _block_means(flags: NDArray[np.bool_]) -> NDArray[np.float64]:
    padded = np.pad(flags, [(0, -length % BLOCK) for length in flags.shape], mode="edge")
    return np.asarray(padded.reshape(len(padded) // BLOCK, BLOCK, -1, BLOCK).mean(axis=(1, 3)).ravel())
