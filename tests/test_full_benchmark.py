import csv

import full
import pytest


def test_it_finds_scenes_goes_past_a_bad_one_and_repeats_nothing(capture, garden, tmp_path, monkeypatch):
    data = tmp_path / "data"
    (data / "synthetic/drums").mkdir(parents=True)
    (data / "synthetic/Lego").symlink_to(capture)
    (data / "room").symlink_to(garden)
    arguments = [str(data), "--out", str(tmp_path), "--steps", "80", "--no-lpips"]
    with pytest.raises(SystemExit, match="failed: drums"):
        full.main(arguments)
    rows = list(csv.DictReader((tmp_path / "results.csv").read_text().splitlines()))
    assert [(row["scene"], row["test_views"]) for row in rows] == [("lego", "5"), ("room", "5")]
    assert all(float(row["psnr"]) > 18 for row in rows)

    (data / "synthetic/drums").rmdir()
    monkeypatch.setattr(full, "measure", None)
    full.main(arguments)
