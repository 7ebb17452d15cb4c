import sys

import pytest
from hypothesis import settings

import bakelight
from bakelight.cli import main
from bakelight.demo.capture import write_demo_capture

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def on_the_cpu():
    """Also on a machine with a GPU, which benchmarks/gpu.py tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield


@pytest.fixture(scope="session")
def capture(tmp_path_factory):
    """A small data set in the Blender layout: 40 training and 5 test views of the demo's object."""
    return write_demo_capture(tmp_path_factory.mktemp("secret-client") / "orrery", size=96, views=40)


@pytest.fixture(scope="session")
def made(capture, tmp_path_factory):
    """The folder that `make` leaves."""
    folder = tmp_path_factory.mktemp("made")
    bakelight.make(capture, folder, steps=300)
    return folder


@pytest.fixture(scope="session")
def garden(tmp_path_factory):
    """As `capture`, but of the demo's place, with no masks."""
    return write_demo_capture(tmp_path_factory.mktemp("place") / "garden", size=64, views=40, outdoors=True)


@pytest.fixture(scope="session")
def made_place(garden, tmp_path_factory):
    folder = tmp_path_factory.mktemp("made-place")
    bakelight.make(garden, folder, steps=500)
    return folder


@pytest.fixture
def run(monkeypatch, capsys):
    """Run a command, and return what it printed."""

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["bakelight", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return run
