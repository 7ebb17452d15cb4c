"""The perceived error that compression adds: in luma and in chroma, over the pixels that show the scene."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bakelight.geometry.camera import Camera, sample_indices, unit, within_pixels
from bakelight.geometry.rays import camera_rays
from bakelight.scene.scene import Scene

# Root mean squares, in 255ths. Noise of this size in luma passes for texture. A stain on grey shows far sooner.
MAX_LUMA_ERROR, MAX_CHROMA_ERROR = 5.0, 1.0
_YCBCR = 255 * np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]])  # JPEG's
_CHROMA_MASKING = 0.045  # as in CIE94: a change of colour shows less on what is colourful already
_VIEWS, _PIXELS_PER_VIEW, _PATCHES = 32, 64**2, 4096
_SHOWN_ALPHA = 0.5
# The eye resolves colour coarsely, so chroma is averaged over a patch: 4×4 rays that span 1/80 of the image.
_PATCH_OFFSETS = (np.array(list(np.ndindex(4, 4))) - 1.5) / 320


class Errors(NamedTuple):
    """Root mean square errors, in 8-bit levels."""

    rgb: float
    luma: float
    chroma: float

    @property
    def excess(self) -> float:
        """The mean square error, as a multiple of the most that passes unnoticed."""
        return max(self.luma / MAX_LUMA_ERROR, self.chroma / MAX_CHROMA_ERROR) ** 2


class VisibleError:
    """Measures other versions of a scene against it, in image patches from these cameras and its opening view."""

    def __init__(self, scene: Scene, cameras: Sequence[Camera]) -> None:
        chosen = [scene.about.view.camera(64), *(cameras[view] for view in sample_indices(len(cameras), _VIEWS))]
        origins, directions = np.concatenate([_patches_showing(scene, camera) for camera in chosen], axis=1)
        kept = sample_indices(len(origins), _PATCHES)
        self._rays = origins[kept], directions[kept]
        self._reference = self._colours(scene)
        self._chroma_tolerance = 1 + _CHROMA_MASKING * _mean_chroma(self._reference)

    def of(self, other: Scene) -> Errors:
        if not len(self._reference):
            return Errors(0, 0, 0)
        difference = self._colours(other) - self._reference
        parts = 255 * difference, difference @ _YCBCR[0], _mean_chroma(difference) / self._chroma_tolerance
        return Errors(*(float(np.sqrt(np.square(part).mean())) for part in parts))

    def _colours(self, scene: Scene) -> NDArray[np.float32]:
        return scene.render_rays(*self._rays).rgb if len(self._rays[0]) else np.zeros((0, 1, 3), np.float32)


def _mean_chroma(patches: NDArray[np.float32]) -> NDArray[np.float64]:
    return np.asarray(np.linalg.norm(patches.mean(axis=1) @ _YCBCR[1:].T, axis=-1))


def _patches_showing(scene: Scene, camera: Camera) -> NDArray[np.float64]:
    """The ray origins and directions, as (2, patches, rays, 3), of patches in which the camera sees the scene."""
    (camera,) = within_pixels([camera], _PIXELS_PER_VIEW)
    origin, directions = camera_rays(camera)
    centres = directions[scene.render(camera).alpha > _SHOWN_ALPHA]
    spread = _PATCH_OFFSETS @ camera.pose[:3, :2].T * min(camera.width / camera.fx, camera.height / camera.fy)
    return np.stack(np.broadcast_arrays(origin, unit(centres[:, None] + spread)))
