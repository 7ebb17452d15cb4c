"""`bench`: how long a frame takes."""

import statistics
import time
from dataclasses import dataclass

from bakelight.capture.reader import CaptureLike
from bakelight.compute import on_device, thread_count
from bakelight.errors import SettingError
from bakelight.pipeline.load import SceneLike
from bakelight.pipeline.render import open_scene_and_capture
from bakelight.public import public


@dataclass(frozen=True)
class Speed:
    """The result of `bench`."""

    ms_per_frame: float
    views: int
    resolution: tuple[int, int]
    threads: int
    device: str


@public
def bench(
    scene: SceneLike,
    cameras: CaptureLike,
    *,
    views: int = 8,
    holdout: int | None = None,
    downscale: int = 1,
    device: str = "auto",
) -> Speed:
    """Time the Python renderer, and return a `Speed` whose `ms_per_frame` is the median time of a frame.

    It renders `views` evenly spaced test views of the data set `cameras`, or any views if it has none. `holdout` and
    `downscale` are as for `read_capture`.
    """
    if views < 1:
        raise SettingError(f"{views} views cannot be timed.", "Use 1 or more.")
    loaded, capture = open_scene_and_capture(scene, cameras, holdout, downscale, device)
    photos = capture.within("test") or capture.within("all")
    chosen = [photos[index].camera for index in sorted({view * len(photos) // views for view in range(views)})]
    seconds, size = [], (chosen[0].width, chosen[0].height)
    with on_device(device) as used:
        loaded.render(chosen[0].resized(8, 8))  # loads the kernel and builds the lookup structure
        for camera in chosen:
            start = time.perf_counter()
            loaded.render(camera)
            seconds.append(time.perf_counter() - start)
    return Speed(1e3 * statistics.median(seconds), len(chosen), size, thread_count(), used.description)
