"""A method and an exporter are each added by one entry in a table."""

import json
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import bakelight
from bakelight.config import option, with_overrides
from bakelight.pipeline import formats, methods
from bakelight.scene.frame import Framebuffer
from bakelight.scene.metadata import About
from bakelight.scene.scene import Scene
from bakelight.training.loop import StepMetrics, train
from bakelight.training.stage import Cost, Plan, Stage


@dataclass(frozen=True)
class FlatConfig:
    """One colour for everything."""

    lr: float = option(0.5, "How far a step moves towards the photos' mean.")


@dataclass(frozen=True, eq=False)
class Flat(Scene):
    method = "flat"
    colour: np.ndarray
    about: About

    def draw_rays(self, origins, directions):
        target = Framebuffer.blank(np.size(directions) // 3, self.about.background)
        target.pixels[:], target.depth[:] = (*self.colour, 1), 1
        return target

    def contents(self):
        return {}, {"colour": self.colour}


class FlatField(Flat):
    kind = "checkpoint"


class FlatTrainer:
    def __init__(self, task):
        self.lr, self.about = with_overrides(FlatConfig(), task.settings.overrides, "flat.").lr, task.about
        self.colour, self.target = np.zeros(3, np.float32), task.images.picture(0)[..., :3].mean(axis=(0, 1)) / 255

    def step(self, progress):
        self.colour += self.lr * (self.target - self.colour)

    def validate(self):
        return 10.0

    def metrics(self):
        return StepMetrics({}, self.lr)

    def snapshot(self):
        return FlatField(self.colour, self.about)

    def state_dict(self):
        return {"colour": self.colour}

    def load_state_dict(self, state):
        self.colour = state["colour"]


def plan(task):
    def fit(_, context):
        train("train", trainer := FlatTrainer(task), context)
        return trainer.snapshot()

    return Plan([Stage("train", fit, Cost(task.steps, 1))], [Stage("bake", lambda f, _: Flat(f.colour, f.about))])


FLAT = methods.Method(
    "flat",
    "a flat colour",
    api=lambda: SimpleNamespace(read_scene=lambda _, arrays, about: Flat(arrays["colour"], about)),
    stages=lambda: SimpleNamespace(
        plan=plan, read_checkpoint=lambda _, arrays, about: FlatField(arrays["colour"], about)
    ),
    config=lambda published: FlatConfig(),
)


def test_a_toy_method_is_made_resumed_configured_loaded_and_scored(run, garden, tmp_path, monkeypatch):
    monkeypatch.setattr(methods, "METHODS", [*methods.METHODS, FLAT])
    assert "lr = 0.5" in run("config", "--method", "flat").out

    def stop_halfway(event):
        if event.stage == "train" and event.fraction == 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bakelight.make(garden, tmp_path, steps=4, config={"flat.lr": 0.25}, page=False, report=stop_halfway)
    assert "Resuming" in run("make", garden, "-o", tmp_path, "--set", "flat.lr=0.25", "--no-page").err
    mean = bakelight.read_capture(garden).photos[0].read()[..., :3].mean(axis=(0, 1)) / 255
    assert bakelight.load(tmp_path).colour == pytest.approx(mean * (1 - 0.75**4))
    assert json.loads(run("eval", tmp_path, garden, "--json").out)["psnr"] > 8


def test_a_toy_exporter_gets_its_checks_and_the_rule_for_files(run, made, tmp_path, monkeypatch):
    def write(export):
        export.path.write_text(f"{export.title} at {export.resolution}")

    exporter = formats.Exporter("title", write, suffix=".txt", options=("resolution",))
    monkeypatch.setattr(formats, "EXPORTERS", [*formats.EXPORTERS, exporter])
    command = "export", made, "--format", "title", "--title", "Orrery", "-o"
    run(*command, tmp_path / "a.txt", "--resolution", 3)
    assert (tmp_path / "a.txt").read_text() == "Orrery at 3"
    assert "--force" in run(*command, tmp_path / "a.txt", status=2).err
    assert "ends in .txt" in run(*command, tmp_path / "a.md", status=2).err
    assert "only to --format mesh" in run(*command, tmp_path / "b.txt", "--triangles", 9, status=2).err
