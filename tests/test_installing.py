import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    builder = pytest.importorskip("hatchling.builders.wheel").WheelBuilder(str(ROOT))
    (wheel,) = builder.build(directory=str(tmp_path), versions=["standard"])
    sources = [path for path in (ROOT / "src/bakelight").rglob("*.*") if "__pycache__" not in path.parts]
    expected = {path.relative_to(ROOT / "src").as_posix() for path in sources if not path.name.startswith(".")}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if name.startswith("bakelight/")} == expected
    assert {Path(name).suffix for name in expected} >= {".js", ".glsl", ".html", ".css"}
