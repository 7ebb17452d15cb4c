"""Stopping, resuming and extending a job."""

import errno
import json
import os
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest
from emulation import strictly_emulated

import bakelight
from bakelight import BakelightError, BakelightWarning
from bakelight.pipeline.job import checkpoint
from bakelight.pipeline.photos import capture_digest, training_views


class Killed(BaseException):
    """Nothing handles it, so it leaves what `kill -9` would."""


def at(stage, fraction, action):
    def report(now):
        if now.stage == stage and now.note is None and now.fraction >= fraction:
            action()

    return report


def kill():
    raise Killed


def interrupt(number=signal.SIGINT):
    return lambda: signal.raise_signal(number)


@pytest.fixture(autouse=True)
def in_the_foreground():
    """A shell makes its background jobs ignore Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(params=["octree", "merf"])
def job(request):
    names, steps = (("capture", "made"), 300) if request.param == "octree" else (("garden", "made_place"), 500)
    return *map(request.getfixturevalue, names), steps


def test_a_job_that_is_stopped_in_every_stage_ends_with_the_same_bytes(job, tmp_path, monkeypatch):
    photos, unbroken, steps = job
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0.5)
    between = "extract" if steps == 300 else "bake"
    stops = [
        ("train", 0.3, interrupt()),
        ("train", 0.8, kill),
        ("tune", 0.2, interrupt(signal.SIGTERM)),
        ("tune", 0.7, kill),
    ]
    stops.insert(2 if steps == 300 else 4, (between, 0.2, kill))
    stops[2:2] = [] if steps == 300 else [("grow", 0.5, interrupt())]
    for stop in [*stops, ("compress", 0, kill)]:
        with pytest.raises((Killed, KeyboardInterrupt)):
            bakelight.make(photos, tmp_path, steps=steps, report=at(*stop))
    bakelight.make(photos, tmp_path, steps=steps)
    for name in ("field.ckpt", "scene.bake"):
        assert (tmp_path / name).read_bytes() == (unbroken / name).read_bytes(), name
    rows = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())
    logged = [(["train", "grow", "tune"].index(row["stage"]), row["step"]) for row in rows]
    assert len(logged) > 150 and logged == sorted(set(logged))  # repeated steps are logged once
    assert {path.name for path in tmp_path.glob("[!.]*")} == {
        "field.ckpt",
        "scene.bake",
        "scene.html",
        "report.html",
        "metrics.jsonl",
    }


def test_what_there_is_can_be_baked_and_another_job_is_not_mixed_in(job, tmp_path):
    photos, _, steps = job
    notes, stop = [], at("train", 0.5, interrupt())
    with pytest.raises(KeyboardInterrupt):
        bakelight.make(photos, tmp_path, steps=steps, report=lambda now: (notes.append(now.note), stop(now)))
    assert "same command again" in notes[-1] and "bakelight bake" in notes[-1]
    assert bakelight.evaluate(bakelight.bake(tmp_path, tmp_path / "early.bake"), photos).psnr > 17

    other = shutil.copytree(photos, tmp_path / "other")
    shutil.copy(other / "train/000.png", other / "train/001.png")
    for source, changed, cause in (
        (photos, {"seed": 1}, "--seed 0"),
        (photos, {"steps": 7}, f"--steps {steps}"),
        (other, {}, "other photos"),
    ):
        with pytest.raises(BakelightError, match=f"unfinished job with {cause}"):
            bakelight.make(source, tmp_path, **{"steps": steps} | changed)
    assert bakelight.make(photos, tmp_path, steps=200, force=True, page=False).about.settings["steps"] == 200


def test_a_finished_job_is_left_alone_or_given_more_time(job, tmp_path):
    photos, _, steps = job
    short, written = bakelight.make(photos, tmp_path, steps=80), (tmp_path / "scene.bake").stat().st_mtime_ns
    bakelight.make(photos, tmp_path, steps=80, report=at("train", 0, kill))
    assert (tmp_path / "scene.bake").stat().st_mtime_ns == written

    with pytest.raises(KeyboardInterrupt):
        bakelight.make(photos, tmp_path, steps=240, report=at("train" if steps == 300 else "tune", 0.5, interrupt()))
    with pytest.warns(BakelightWarning, match="does not show this scene"):
        longer = bakelight.make(photos, tmp_path, steps=240, page=False)
    assert bakelight.evaluate(longer, photos).psnr > bakelight.evaluate(short, photos).psnr + 0.3
    assert longer.about.settings["steps"] == 240


def test_a_timed_job_goes_on_from_the_time_that_it_had_used(capture, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        bakelight.train(capture, tmp_path, time=10, report=at("train", 0.5, interrupt()))
    fractions = []
    bakelight.train(capture, tmp_path, report=lambda now: fractions.extend([now.fraction] * (now.stage == "train")))
    assert fractions[0] > 0.4 and bakelight.info(tmp_path)["settings"]["time"] == 10


def test_a_second_job_in_the_folder_is_refused(capture, tmp_path):
    def intrude():
        with pytest.raises(BakelightError, match="another Bakelight is working here"):
            bakelight.make(capture, tmp_path, steps=5, force=True)
        raise Killed

    with pytest.raises(Killed):
        bakelight.make(capture, tmp_path, steps=5, report=at("train", 0, intrude))


def test_a_full_disk_damages_nothing(capture, tmp_path, monkeypatch):
    def fill_disk():
        def half_written(file, **_):
            file.write(b"PK")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        patch.setattr(np, "savez", half_written)

    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    with monkeypatch.context() as patch, pytest.raises(BakelightError, match="No space left"):
        bakelight.train(capture, tmp_path, steps=10, report=at("train", 0.5, fill_disk))
    fractions = []
    bakelight.train(
        capture, tmp_path, steps=10, report=lambda now: fractions.extend([now.fraction] * (now.stage == "train"))
    )
    assert fractions[0] == 0.5 and not list(tmp_path.glob("*.partial"))


def test_settings_that_come_to_the_same_do_not_stop_a_job_from_resuming(capture, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        bakelight.train(capture, tmp_path, steps=6, report=at("train", 0.5, interrupt()))
    with pytest.raises(BakelightError, match="unfinished job with no --masks"):
        bakelight.train(capture, tmp_path, steps=6, masks="ignore")
    with pytest.raises(BakelightError, match="unfinished job with --method auto"):
        bakelight.train(capture, tmp_path, steps=6, method="merf")
    notes, same = [], {"method": "octree", "masks": "empty", "holdout": 8, "downscale": 1}
    bakelight.train(capture, tmp_path, steps=6, report=lambda now: notes.append(now.note or ""), **same)
    assert "Resuming" in "".join(notes)


def test_poses_in_survey_coordinates_tell_captures_apart(capture):
    def digest(*shifts):
        read = bakelight.read_capture(capture)
        photos = []
        for photo, shift in zip(read.photos, shifts, strict=False):
            pose = photo.camera.pose.copy()
            pose[:3, 3] += 5e6 + shift
            photos.append(replace(photo, camera=replace(photo.camera, pose=pose)))
        moved = replace(read, photos=tuple(photos))
        return capture_digest(moved, training_views(moved))

    assert digest(0, 0, 0) == digest(0, 0, 0) != digest(0, 0.001, 0)


def test_an_extension_spares_the_finished_job_and_takes_no_other_jobs_field(capture, tmp_path):
    bakelight.make(capture, tmp_path, steps=40, page=False)
    finished = (tmp_path / "field.ckpt").read_bytes()
    with pytest.raises(KeyboardInterrupt):
        bakelight.make(capture, tmp_path, steps=80, report=at("train", 0.5, interrupt()))
    assert (tmp_path / "field.ckpt").read_bytes() == finished
    with pytest.raises(BakelightError, match=r"delete unfinished\.npz"):
        bakelight.make(capture, tmp_path, steps=40)

    bakelight.train(capture, tmp_path, steps=5, seed=1, force=True)
    with pytest.raises(BakelightError, match="another job's"):
        bakelight.make(capture, tmp_path, steps=80)


def test_a_job_moves_between_a_gpu_and_the_cpu(job, tmp_path):
    photos, made, steps = job
    with strictly_emulated(), pytest.raises(KeyboardInterrupt):
        bakelight.make(photos, tmp_path, steps=steps, report=at("train", 0.1, interrupt()))
    with pytest.raises(KeyboardInterrupt):
        bakelight.make(photos, tmp_path, steps=steps, report=at("tune", 0.9, interrupt()))
    with strictly_emulated():
        bakelight.make(photos, tmp_path, steps=steps, page=False)
    assert bakelight.evaluate(tmp_path, photos).psnr > bakelight.evaluate(made, photos).psnr - 0.7


def test_what_a_killed_process_left_is_cleared_away(capture, tmp_path):
    (tmp_path / ".capture.abc.partial/work").mkdir(parents=True)
    for name in (".scene.bake.abc.partial", ".small.bake.abc.partial"):
        (tmp_path / name).touch()
    bakelight.train(capture, tmp_path, steps=1)
    assert [path.name for path in tmp_path.glob("*.partial")] == [".small.bake.abc.partial"]
