"""Changing and following a training run without a fork: config, a loss of one's own, metrics and events."""

import json
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bakelight
from bakelight import BakelightError
from bakelight.config import read_overrides
from bakelight.nn import CustomLoss

QUICK = {"steps": 30, "downscale": 2, "page": False}


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_printed_config_gives_a_reason_for_each_value_and_overrides_nothing(run, preset, tmp_path):
    text = run("config", "--preset", preset).out
    lines = text.splitlines()
    assert all(lines[index - 1].startswith("# ") for index, line in enumerate(lines) if line and line[0] != "#")
    assert set(tomllib.loads(text)) == {"octree", "merf"}
    assert set(tomllib.loads(run("config", "--preset", preset, "--method", "merf").out)) == {"merf"}
    (tmp_path / "all.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    settings = bakelight.settings.Settings(preset=preset, config=tmp_path / "all.toml")
    assert (
        len(read_overrides(tmp_path / "all.toml")) > 40 and bakelight.pipeline.methods.resolved(settings).config is None
    )


def test_set_overrides_a_file_and_the_scene_records_both_and_bakes_by_them(run, capture, tmp_path):
    (tmp_path / "a.toml").write_text("[octree.train]\ntable_lr = 0.5\nlevels = 4\n[octree.extract]\nmax_level = 5")
    flags = "--steps", 30, "--config", tmp_path / "a.toml", "--set", "octree.train.table_lr=4e-2"
    run("train", capture, "-o", tmp_path, *flags)
    recorded = {"octree.train.table_lr": 0.04, "octree.train.levels": 4, "octree.extract.max_level": 5}
    assert (
        bakelight.info(tmp_path)["settings"]["config"] == recorded and len(bakelight.info(tmp_path)["resolutions"]) == 4
    )
    rows = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert 0.02 < max(row["lr"] for row in rows) <= 0.04
    scene = bakelight.bake(
        tmp_path, tmp_path / "a.bake", config={"octree": {"extract": {"min_weight": np.float32(0.5)}}}
    )
    assert scene.topology.depth == 5 and scene.about.settings["config"] == recorded | {"octree.extract.min_weight": 0.5}
    scene = bakelight.bake(tmp_path, tmp_path / "b.bake", config={"octree.extract.max_level": 9})  # the default
    assert scene.topology.depth > 5 and "octree.extract.max_level" not in scene.about.settings["config"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--set merf.tune.grid_lrr=1", "The nearest is merf.tune.grid_lr."),
        ("--set colour_lr=1", "The nearest is octree.tune.colour_lr."),
        ("--set merf.tune.grid_lr=1", "a list of 3 numbers"),
        ("--set octree.train.levels=2.5", "a whole number from 1 to 32"),
        ("--set merf.train.log2_table_size=3", "from 4 to 22"),
        ("--set octree.train.table_lr=nan", "a number from 0"),
        ("--set octree.train.table_lr=fast", "is not KEY=VALUE"),
        ("--set merf.train.spherical_contraction=1", "true or false"),
        ("--set merf.bake.min_weight=0.1 --ndc", "merf.bake.min_weight is for a MERF scene, but --ndc"),
        ("--config gone.toml", "gone.toml: cannot be read"),
    ],
)
def test_a_bad_override_is_named_before_any_work(run, capture, tmp_path, flags, words):
    assert words in run("make", capture, "-o", tmp_path / "out", *flags.split(), status=2).err
    assert not list(tmp_path.iterdir())


STAGES = {"object": ["train", "tune"], "place": ["train", "grow", "tune"]}


@pytest.mark.parametrize(("folder", "stages"), [("made", STAGES["object"]), ("made_place", STAGES["place"])])
def test_the_log_has_each_stage_with_its_losses_rates_and_scores(request, folder, stages):
    rows = [json.loads(line) for line in (request.getfixturevalue(folder) / "metrics.jsonl").read_text().splitlines()]
    assert list(dict.fromkeys(row["stage"] for row in rows)) == stages
    assert sorted(row["time"] for row in rows) == [row["time"] for row in rows]
    first = [row for row in rows if row["stage"] == "train"]
    scores = [row["validation_psnr"] for row in first if row["validation_psnr"]]
    assert scores[-1] > scores[0] + 2 and first[-1]["losses"]["photometric"] < first[0]["losses"]["photometric"] / 2
    assert all(row["lr"] > 0 and row["samples_per_ray"] > 0 and row["step"] > 0 for row in rows)


@pytest.mark.parametrize(("photos", "stages"), [("capture", STAGES["object"]), ("garden", STAGES["place"])])
def test_a_loss_of_ones_own_shapes_every_stage(request, photos, stages, tmp_path):
    """In place of the built-in loss, it asks for a red scene."""
    events = []

    def red(batch):
        wanted = batch.colour.new_tensor([1, 0, 0])
        return ((batch.colour - wanted).square().sum(1) * batch.target_alpha.nan_to_num(1)).mean() / 2

    options = QUICK | {"steps": 80, "loss": CustomLoss(red, photometric=0), "report": events.append}
    scene = bakelight.make(request.getfixturevalue(photos), tmp_path, **options)
    frame = scene.render(scene.about.cameras[0])
    assert (np.median(frame.rgb[frame.alpha > 0.5], axis=0) * [1, -1, -1] > [0.7, -0.3, -0.3]).all()
    assert {e.stage for e in events if isinstance(e, bakelight.Metrics) and "custom" in e.losses} == set(stages)
    assert scene.about.settings["loss"].endswith("red with photometric=0")


def test_another_thread_stops_a_job_which_then_resumes(capture, tmp_path):
    stop, halfway, stopped = threading.Event(), threading.Event(), threading.Event()

    def report(event):
        if event.stage == "train" and event.fraction >= 0.5:
            halfway.set()
            stopped.wait()

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(bakelight.make, capture, tmp_path, stop=stop, report=report, **QUICK)
        halfway.wait(600), stop.set(), stopped.set()
        assert isinstance(job.exception(), bakelight.Stopped)
    events = []
    bakelight.make(capture, tmp_path, report=events.append, **QUICK)
    assert next(event.fraction for event in events if event.stage == "train") == 16 / 30


def test_progress_as_json_has_events_warnings_and_errors_with_their_codes(run, capture, tmp_path):
    command = "make", capture, "-o", tmp_path, "--downscale", 2, "--no-page", "--frames", 9, "--progress", "json"
    printed = run(*command, "--steps", 30)
    events = [json.loads(line) for line in printed.err.splitlines()]
    assert printed.out == f"{tmp_path / 'scene.bake'}\n"
    assert {"warning", "note", "progress", "metrics", "stage_finished"} < {event["event"] for event in events}
    assert [event["stage"] for event in events if event["event"] == "stage_started"] == ["train", "extract", "tune"]
    assert events[-1]["event"] == "file_written" and events[-1]["bytes"] == (tmp_path / "scene.bake").stat().st_size
    error = json.loads(run(*command, "--steps", 3, status=2).err.splitlines()[-1])
    assert (error["event"], error["code"]) == ("error", "output_refused")
    assert "made with --steps 30" in error["cause"] and "--force" in error["remedy"]
    with pytest.raises(BakelightError) as refusal:
        bakelight.make(capture, tmp_path, time="soon")
    assert (refusal.value.code, refusal.value.remedy) == ("bad_setting", "Write it as 90s, 10m or 1h30m.")
