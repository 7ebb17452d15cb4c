"""The cameras by which editing and compression judge a MERF scene."""

from bakelight.geometry.camera import Camera
from bakelight.merf.grid.scene import Merf
from bakelight.scene.viewpoints import cameras_on_ring, viewpoints

_MAX_VIEWS = 400


def merf_viewpoints(scene: Merf) -> list[Camera]:
    """The scene's training cameras or, if it records none, a ring of cameras that face in and out."""
    return viewpoints(scene.about, _MAX_VIEWS, cameras_on_ring)
