"""Progress and problems, on standard error."""

import json
import sys
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bakelight.errors import BakelightError, choose
from bakelight.events import Progress, Report
from bakelight.formatting import format_duration

_SECONDS_BETWEEN_LINES = 10


_chosen = {"format": "text"}


def choose_format(name: str) -> None:
    choose("form of progress", name, ("text", "json"))
    _chosen["format"] = name


def print_error(error: BakelightError) -> None:
    _print_problem("error", str(error), {"code": error.code, "cause": error.cause, "remedy": error.remedy})


def print_warning(message: str) -> None:
    _print_problem("warning", message, {"message": message})


def _print_problem(label: str, message: str, fields: dict[str, str]) -> None:
    if _chosen["format"] == "json":
        _print_json({"event": label} | fields)
    else:
        indent = " " * (len(label) + 2)
        print(f"{label}: {textwrap.indent(message, indent).lstrip()}", file=sys.stderr)


def _print_json(content: dict[str, Any]) -> None:
    plain = json.loads(json.dumps(content), parse_constant=lambda _: None)  # JSON has no NaN
    print(json.dumps(plain), file=sys.stderr, flush=True)


class _Details:
    """Words for a report. Where a stage does not know the time left, its own pace so far has to tell."""

    def __init__(self) -> None:
        self._stage, self._start = "", 0.0

    def __call__(self, now: Progress) -> str:
        if now.stage != self._stage:
            self._stage, self._start = now.stage, time.monotonic()
        left = now.seconds_left
        if left is None and now.fraction > 0.1:
            left = (time.monotonic() - self._start) * (1 / now.fraction - 1)
        parts = [f"{now.psnr:.2f} dB"] if now.psnr is not None else []
        return ", ".join(parts + ([f"{format_duration(left)} left"] if left else []))


@contextmanager
def showing_progress() -> Iterator[Report]:
    """A live bar on a terminal, a line now and then in a log, or JSON if that was chosen."""
    if _chosen["format"] == "json":
        yield _JsonLines()
        return
    if not sys.stderr.isatty():
        yield _Lines()
        return
    from rich import console, progress  # here, to keep `--help` quick

    stage, details = progress.TextColumn("{task.description:<10}"), progress.TextColumn("{task.fields[details]}")
    columns = progress.SpinnerColumn(), stage, progress.BarColumn(), progress.TaskProgressColumn(), details
    terminal = console.Console(stderr=True, markup=False, highlight=False, emoji=False)
    with progress.Progress(
        *columns, console=terminal, transient=True, refresh_per_second=4, redirect_stdout=False
    ) as bar:
        task, words = bar.add_task("start", total=1, details=""), _Details()

        def report(now: Progress) -> None:
            if now.note:
                terminal.print(now.note, soft_wrap=True)
            bar.update(task, description=now.stage, completed=min(now.fraction, 0.999), details=words(now))

        yield report


class _Lines:
    def __init__(self) -> None:
        self._last, self._words = time.monotonic(), _Details()

    def __call__(self, now: Progress) -> None:
        details = self._words(now)
        if now.note:
            print(now.note, file=sys.stderr)
        elif time.monotonic() - self._last >= _SECONDS_BETWEEN_LINES:
            self._last = time.monotonic()
            print(f"{now.stage} {now.fraction:4.0%}  {details}".rstrip(), file=sys.stderr)


class _JsonLines:
    """Every event, but for plain progress, which comes with each step: that only once for each percent of a stage."""

    def __init__(self) -> None:
        self._last = "", -1

    def __call__(self, now: Progress) -> None:
        position = now.stage, int(100 * now.fraction)
        if type(now) is not Progress or position != self._last:
            _print_json(now.to_json())
        self._last = position
