import json
from dataclasses import asdict

import numpy as np
import pytest
import torch

import bakelight
from bakelight import BakelightError


def test_numpys_numbers_are_numbers(capture, tmp_path):
    field = bakelight.train(capture, tmp_path, steps=np.int64(2), seed=np.uint8(1), downscale=4.0, ndc=np.False_)
    assert [field.about.settings[name] for name in ("steps", "seed", "downscale")] == [2, 1, 4]
    json.dumps(asdict(bakelight.evaluate(field, capture, downscale=np.int32(8))))


@pytest.mark.parametrize(
    ("call", "keywords", "words"),
    [
        (bakelight.make, {"step": 3}, "step is not a setting.\nThe nearest is steps"),
        (bakelight.train, {"steps": "3"}, "steps cannot be '3'"),
        (bakelight.make, {"steps": 2.5}, "steps cannot be 2.5"),
        (bakelight.make, {"time": [1]}, "time cannot be"),
        (bakelight.compress, {"sized": 3}, "The nearest is size"),
    ],
)
def test_a_wrong_keyword_is_named_before_any_work(call, keywords, words, capture, tmp_path):
    with pytest.raises(BakelightError, match=words):
        call(capture, tmp_path / "out", **keywords)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("allocate", [np.empty, torch.empty])
def test_running_out_of_memory_is_one_message(run, made, capture, monkeypatch, allocate):
    monkeypatch.setattr(bakelight.Scene, "render", lambda *_: allocate(1 << 58))
    assert run("eval", made, capture, status=2).err.startswith("error: there is not enough memory")
    with pytest.raises(MemoryError):
        bakelight.bench(made, capture)


def test_merf_refuses_a_paper_preset_that_it_cannot_follow(made_place, garden, tmp_path):
    with pytest.raises(BakelightError, match="train with --preset paper"):
        bakelight.bake(made_place, tmp_path / "a.bake", preset="paper")
    with pytest.raises(BakelightError, match="no recipe for tuning"):
        bakelight.tune(made_place, garden, tmp_path / "a.bake", preset="paper", steps=1)
