import re
import runpy
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.stem)
def test_it_runs_as_its_docstring_says(example, request, tmp_path, monkeypatch, capsys):
    words = re.search(rf"python examples/{example.name} (.*)", example.read_text(encoding="utf-8"))[1].split()
    fixtures = {"CAPTURE": "capture", "SCENE": "made_place" if "place" in example.name else "made", "OUT": "tmp_path"}
    monkeypatch.setattr(sys, "argv", [example.name, *(str(request.getfixturevalue(fixtures[word])) for word in words)])
    runpy.run_path(str(example))  # PyTorch inspects `__file__`, which must be text
    printed = capsys.readouterr().out
    assert printed and any(path.is_file() for path in tmp_path.rglob("*"))
    if scores := [float(score) for score in re.findall(r"([\d.]+) dB", printed)]:
        assert scores[-1] > 20
    if losses := re.findall(r"loss ([\d.]+)", printed):
        assert float(losses[-1]) < float(losses[0]) / 4
    if "ablate" in example.name:
        assert scores[-1] > scores[0] + 1
    if "depth" in example.name:
        unsupervised, supervised = map(float, re.findall(r"error of ([\d.]+)", printed))
        assert supervised < 0.8 * unsupervised
    if "tensorboard" in example.name:
        logs = EventAccumulator(str(tmp_path / "logs")).Reload()
        first, *_, last = logs.Scalars("train/loss/photometric")
        assert last.value < first.value / 2 and logs.Scalars("tune/psnr") and logs.Images("opening view")
