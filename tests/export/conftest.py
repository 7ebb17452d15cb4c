import sys

import pytest

from bakelight.cli import main


@pytest.fixture
def run(monkeypatch, capsys):
    """Run a command, and return what it printed."""

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["bakelight", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed.out + printed.err

    return run
