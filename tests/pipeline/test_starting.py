"""How a job starts, by what its folder holds. Nothing is trained."""

import json
from dataclasses import asdict

import numpy as np
import pytest

from bakelight import BakelightError
from bakelight.pipeline.job.checkpoint import Journal
from bakelight.pipeline.job.start import Request, how_to_start
from bakelight.scene.container import write_container
from bakelight.settings import Settings

JOB = asdict(Settings(steps=100)) | {"photos": "abc", "command": "make", "version": "1"}


def result(name, **changes):
    def write(folder):
        with (folder / name).open("wb") as file:
            write_container(file, {"settings": JOB | changes}, {"values": np.arange(999, dtype=np.int32)}, False)

    return write


def unfinished(*passed, worked=True, without=None, **changes):
    def write(folder):
        journal = Journal(folder)
        journal.begin({name: value for name, value in (JOB | changes).items() if name != without})
        for name in passed:
            journal.finish_result(name, 1)
        if worked:
            journal.finish_stage(0, {"values": np.arange(9999)}, 2)
            journal.save(3, {"trainer": {"values": np.arange(9999)}})

    return write


def flipped(name):
    def flip(folder):
        content = bytearray((folder / name).read_bytes())
        content[len(content) // 2] ^= 0xFF
        (folder / name).write_bytes(content)

    return flip


def rewritten(change):
    def rewrite(folder):
        with np.load(folder / "unfinished.npz") as file:
            arrays = dict(file)
        notes = json.loads(arrays["header"].item())
        change(notes, arrays)
        np.savez(folder / "unfinished.npz", **arrays | {"header": json.dumps(notes)})

    return rewrite


def text(name):
    return lambda folder: (folder / name).write_text("mine")


SCENE, FIELD = result("scene.bake"), result("field.ckpt")
# What is there, what is asked for, what follows (a start, or words of the refusal), and what follows with --force.
TABLE = {
    "empty": ([], {}, "new", "new"),
    "a user's file": ([text("scene.bake")], {}, "already there", "new"),
    "a page that is not asked for": ([text("scene.html")], {}, "new", "new"),
    "finished": ([SCENE, FIELD], {}, "finished", "new"),
    "finished, no budget given": ([SCENE, FIELD], {"steps": None}, "finished", "new"),
    "finished, longer": ([SCENE, FIELD], {"steps": 200}, "extended", "new"),
    "finished, shorter": ([SCENE, FIELD], {"steps": 50}, "made with --steps 100", "new"),
    "finished, other photos": ([SCENE, FIELD], {"photos": "x"}, "other photos", "new"),
    "longer, other seed": ([SCENE, FIELD], {"steps": 200, "seed": 1}, "made with", "new"),
    "longer, no field": ([SCENE], {"steps": 200}, "field.ckpt: is missing", "new"),
    "longer, damaged field": ([SCENE, FIELD, flipped("field.ckpt")], {"steps": 200}, "damaged", "new"),
    "unfinished": ([unfinished()], {}, "resumed", "resumed"),
    "another machine": ([unfinished(device="cuda", version="0")], {}, "resumed", "resumed"),
    "a setting that it did not know": ([unfinished(without="seed")], {}, "resumed", "resumed"),
    "the same, not at its default": ([unfinished(without="seed")], {"seed": 2}, "with --seed 0", "new"),
    "a setting that has gone": ([unfinished(gone=1)], {}, "resumed", "resumed"),
    "settings with no effect": ([unfinished()], {"frames": 50, "holdout": 8}, "resumed", "resumed"),
    "a holdout that has one": ([unfinished(holdout=4)], {"photos": "x"}, "with --holdout 4", "new"),
    "another command": ([unfinished(command="train")], {}, "with `train`", "new"),
    "another job that had not begun": ([unfinished(worked=False, seed=1)], {}, "new", "new"),
    "trained": ([unfinished("field.ckpt"), FIELD], {}, "resumed", "resumed"),
    "trained, no field": ([unfinished("field.ckpt")], {}, "field.ckpt: is missing", "new"),
    "trained, another field": ([unfinished("field.ckpt"), result("field.ckpt", seed=1)], {}, "another job's", "new"),
    "trained, damaged field": ([unfinished("field.ckpt"), FIELD, flipped("field.ckpt")], {}, "damaged", "new"),
    "made, no scene": ([unfinished("field.ckpt", "scene.bake"), FIELD], {}, "scene.bake: is missing", "new"),
    "extending, no field": ([unfinished(done=50), SCENE], {}, "field.ckpt: is missing", "new"),
    "damaged": ([unfinished(), flipped("unfinished.npz")], {}, "unfinished.npz: is damaged", "new"),
    "a stage's output damaged": ([unfinished(), flipped("unfinished.1.npz")], {}, "1.npz: is damaged", "new"),
    "a stage's output lost": ([unfinished(), lambda f: (f / "unfinished.1.npz").unlink()], {}, "or missing", "new"),
    "other constants": ([unfinished(config={"a.b": 1})], {}, "with --set a.b=1", "new"),
    "another loss": ([unfinished(loss="mine")], {"loss": None}, "with the loss mine", "new"),
    "not a journal": ([text("unfinished.npz")], {}, "is damaged", "new"),
    "a user's arrays": ([lambda folder: np.savez(folder / "unfinished.npz", notes=[1])], {}, "is damaged", "new"),
    "another version": ([unfinished(), rewritten(lambda notes, _: notes.update(version=0))], {}, "version", "new"),
    "an array lost": ([unfinished(), rewritten(lambda _, arrays: arrays.pop("trainer/values"))], {}, "damaged", "new"),
}


@pytest.mark.parametrize("case", TABLE)
def test_how_a_job_starts(case, tmp_path):
    there, asked, unforced, forced = TABLE[case]
    for write in there:
        write(tmp_path)
    request = Request(JOB | asked, ("scene.bake", "field.ckpt"))
    if unforced in ("new", "resumed", "extended", "finished"):
        assert how_to_start(tmp_path, request).how == unforced
    else:
        with pytest.raises(BakelightError, match=unforced):
            how_to_start(tmp_path, request)
    assert how_to_start(tmp_path, request._replace(force=True)).how == forced
