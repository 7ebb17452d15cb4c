"""MERF's stages: find the surfaces with a continuous field, train the stored planes and grid, and bake them."""

import math
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from bakelight.config import with_overrides
from bakelight.errors import SettingError, TrainingError
from bakelight.events import Note
from bakelight.geometry.camera import face_one_way
from bakelight.merf.bake import seconds_to_survey, survey, trimmed
from bakelight.merf.config import MerfConfig
from bakelight.merf.edit.cropping import clear_outside
from bakelight.merf.edit.gating import photos_for
from bakelight.merf.field.framing import Framing, frame
from bakelight.merf.field.priors import cells_in_view, open_air
from bakelight.merf.field.trainer import HashFieldTrainer
from bakelight.merf.grid import deferred
from bakelight.merf.grid.scene import Merf, TrainedGrid
from bakelight.merf.paper import stages as paper
from bakelight.merf.paper.field import VirtualGrid, read_virtual
from bakelight.merf.train.sizes import Sizes, field_fraction, sizes_for
from bakelight.merf.train.supervision import Supervision
from bakelight.merf.train.tuner import GridTuner
from bakelight.scene.container import Arrays, Manifest
from bakelight.scene.metadata import About
from bakelight.scene.scene import Scene
from bakelight.settings import Settings
from bakelight.training.data.crop_fill import with_score_of
from bakelight.training.data.images import TrainingImages
from bakelight.training.init.pose_check import require_cameras
from bakelight.training.init.stereo import PointCloud, find_points
from bakelight.training.loop import better_validated, train
from bakelight.training.refinement.alignment import FieldTraining
from bakelight.training.refinement.calibration import Calibration
from bakelight.training.stage import Context, Cost, Plan, Stage, Task, seconds_to_write
from bakelight.training.state import StateDict, scene_from_state, scene_state

_MIN_TRAINING_SECONDS = 0.5
_MAX_IMPORTED_POINTS = 2000  # those that came with the poses are surer than ours, but crowd where there is most texture
_SURVEY_MARGIN = 1.3  # for filtering and trimming, which follow the renders that are timed


def plan(task: Task) -> Plan:
    """The stages that train a place, or train an earlier field further, and then bake it."""
    if task.settings.published:
        return paper.plan(task if task.earlier else replace(task, about=Place(task).about))
    earlier = task.earlier
    if isinstance(earlier, Merf):
        cost = Cost(task.steps, 1, fixed_seconds=lambda _: _seconds_to_write(earlier), min_seconds=_min_seconds)
        training: list[Stage[Any, Any]] = [
            Stage("tune", lambda _, context: _retune(earlier.with_about(task.about), task, context), cost)
        ]
    else:
        training = Place(task).stages()

    def seconds_to_bake(surfaces: Any) -> float:
        scene = earlier or surfaces.scene
        assert isinstance(scene, Merf)
        return _SURVEY_MARGIN * seconds_to_survey(scene, _config(task.settings).bake.rays_per_cell) + _seconds_to_write(
            scene
        )

    baking: Stage[Any, Merf] = Stage(
        "bake", lambda field, context: bake(field, task.settings, context), Cost(fixed_seconds=seconds_to_bake)
    )
    return Plan(training, [baking])


def bake(field: TrainedGrid | VirtualGrid, settings: Settings, context: Context) -> Merf:
    """Keep what the training cameras see. Training ends on the scene's own bytes, so nothing is left to tune."""
    require_cameras(field.about)
    if isinstance(field, VirtualGrid):
        return paper.bake(field, context)
    if settings.published:
        raise SettingError(
            "MERF's own baking needs the network that its own recipe trains, and this field has none.",
            "Leave out --preset, or train with --preset paper.",
        )
    config = _config(settings).bake
    return trimmed(field, survey(field, config.min_weight, config.rays_per_cell, partial(context.progress, "bake")))


def tune(scene: Merf, task: Task, context: Context) -> Merf:
    """Tune a baked scene's bytes on photos."""
    if task.settings.published:
        raise SettingError("the paper has no recipe for tuning a MERF scene.", "Leave out --preset.")
    images = photos_for(scene, task.images)
    tuner = _retuner(scene, replace(task, images=images))
    before = scene.scored(tuner.validate())
    train("tune", tuner, context.leaving(_seconds_to_write(scene)))
    tuned = Merf.of(tuner.finished())
    for crop in scene.about.crops:
        clear_outside(tuned, crop.region)
    best = better_validated(tuned, before)
    return best if images is task.images else with_score_of(scene, best)


def read_checkpoint(section: Manifest, arrays: Arrays, about: About) -> Scene:
    """Open either preset's checkpoint."""
    return (read_virtual if section["encoding"] == "virtual" else TrainedGrid.read_plain)(section, arrays, about)


class _Surfaces(NamedTuple):
    """What the field hands on: its values in a grid, and the deferred MLP and the photos as it left them."""

    scene: Merf
    supervision: Supervision


class Place:
    """A capture that is framed as a place, and the stages that train it from scratch."""

    def __init__(self, task: Task) -> None:
        self._task, self._config = task, _config(task.settings)

    def stages(self) -> list[Stage[Any, Any]]:
        """The field's stages, then the triplane grid's."""
        task, fraction = self._task, field_fraction(self._task.settings, self._config)
        steps = task.steps and math.ceil(fraction * task.steps), task.steps and math.floor((1 - fraction) * task.steps)
        field = FieldTraining(
            lambda: Calibration(task.images, task.settings.corrections),
            self.new_trainer,
            self._surfaces_of,
            Cost(steps[0], fraction, min_seconds=_min_seconds),
            self._config.align,
            self._save,
            self._load,
        )
        cost = Cost(
            steps[1], 1, fixed_seconds=lambda surfaces: _seconds_to_write(surfaces.scene), min_seconds=_min_seconds
        )
        return [*field.stages(), Stage("tune", self._train_grid, cost)]

    @cached_property
    def framing(self) -> Framing:
        images = self._task.images
        cloud = (
            self._stereo_points.joined(images.cloud.some(_MAX_IMPORTED_POINTS)) if images.cloud else self._stereo_points
        )
        return frame(images.training_cameras, cloud, np.array(self._task.about.view.up))

    @cached_property
    def about(self) -> About:
        about, framing = self._task.about, self.framing
        background = self._task.images.background(about.background)
        return replace(about, view=framing.view, walk_through=framing.walk_through, background=background)

    def new_trainer(
        self, images: TrainingImages, calibration: Calibration, context: Context, aligning: bool
    ) -> HashFieldTrainer:
        """A trainer for the continuous field, confined by the priors and seeded with the sparse points."""
        framing, cloud = self.framing, self._stereo_points.joined(self._task.images.cloud)
        supervision = self._supervision(images, calibration)
        # The field that only aligns the poses is sized for its own short budget, whatever the scene is to have.
        config = (
            sizes_for(framing, Settings(), self._config, context.effort) if aligning else self._sizes
        ).config.train
        points, cameras = framing.transform.points(cloud.points), supervision.cameras[: images.training_views]
        allowed = cells_in_view(cameras, config.occupancy_level)
        if face_one_way(cameras) and not framing.walk_through:  # else real walls too are near, and seen by few
            allowed &= ~open_air(cameras, points, cloud.views, config.occupancy_level)
        trainer = HashFieldTrainer(
            supervision, allowed, framing, self._sizes.grid, config, self._task.settings.seed, self.about
        )
        if len(points):
            trainer.start_from(points, cloud.views)
        return trainer

    @cached_property
    def _stereo_points(self) -> PointCloud:
        return find_points(self._task.images.training_cameras, self._task.images.grey)[0]

    @cached_property
    def _sizes(self) -> Sizes:
        return sizes_for(self.framing, self._task.settings, self._config, self._task.effort)

    def _supervision(self, images: TrainingImages, calibration: Calibration) -> Supervision:
        seed, transform, background = self._task.settings.seed, self.framing.transform, self.about.background
        matte, config = deferred.matte_weights(seed), self._config.train
        return Supervision(
            images, transform, background, matte, seed, config.validation_rays, calibration, self._task.loss
        )

    def _surfaces_of(self, trainer: HashFieldTrainer) -> _Surfaces:
        scene = trainer.as_scene(self._sizes.planes, self._sizes.step).with_about(self.about)
        if not scene.occupied.any():
            raise TrainingError(
                "training found no surface, so the scene is empty.", "Train for longer, and check the poses."
            )
        return _Surfaces(scene, trainer.supervision)

    def _save(self, surfaces: _Surfaces) -> StateDict:
        return {"scene": scene_state(surfaces.scene), "lessons": surfaces.supervision.state_dict()}

    def _load(self, state: StateDict) -> _Surfaces:
        calibration = Calibration(self._task.images, self._task.settings.corrections)
        calibration.load_state_dict(state["lessons"]["batches"]["calibration"])
        supervision = self._supervision(calibration.images(), calibration)
        supervision.load_state_dict(state["lessons"])
        return _Surfaces(scene_from_state(state["scene"], TrainedGrid.read_plain), supervision)

    def _train_grid(self, surfaces: _Surfaces, context: Context) -> TrainedGrid:
        context.emit(Note("tune", 0, note=f"The scene has {surfaces.scene.parts()}."))
        tuner = GridTuner(*surfaces, self._sizes.config.tune, self._task.settings.quantisation_aware)
        train("tune", tuner, context)
        return tuner.finished()


def _config(settings: Settings) -> MerfConfig:
    return with_overrides(MerfConfig(), settings.overrides, "merf.")


def _retuner(scene: Merf, task: Task) -> GridTuner:
    """A tuner for a grid that has already converged, which starts at lower learning rates."""
    config, settings = _config(task.settings).tune, task.settings
    config = replace(config, first_lr_scale=config.retune_lr_scale)
    supervision = Supervision(
        task.images,
        scene.transform,
        scene.about.background,
        scene.deferred,
        settings.seed,
        config.validation_rays,
        loss=task.loss,
    )
    return GridTuner(scene, supervision, config, settings.quantisation_aware)


def _retune(field: Merf, task: Task, context: Context) -> TrainedGrid:
    tuner = _retuner(field, replace(task, images=task.images.corrected_as(field.about)))
    train("tune", tuner, context)
    return tuner.finished()


def _seconds_to_write(scene: Merf) -> float:
    """The time to save a scene. Rounding and copying its values take about as long again as writing them."""
    return 1.7 * seconds_to_write(scene.triplanes.planes.nbytes + scene.triplanes.blocks.nbytes)


def _min_seconds(_: object) -> float:
    return _MIN_TRAINING_SECONDS
