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
    """Set how progress, warnings and errors are printed: as "text" or "json"."""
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
    """Formats an event's PSNR and time left. Where a stage does not know the time left, its pace so far tells."""

    def __init__(self) -> None:
        self._stage, self._start = "", 0.0

    def __call__(self, event: Progress) -> str:
        if event.stage != self._stage:
            self._stage, self._start = event.stage, time.monotonic()
        left = event.seconds_left
        if left is None and event.fraction > 0.1:
            left = (time.monotonic() - self._start) * (1 / event.fraction - 1)
        parts = [f"{event.psnr:.2f} dB"] if event.psnr is not None else []
        return ", ".join(parts + ([f"{format_duration(left)} left"] if left else []))


@contextmanager
def showing_progress() -> Iterator[Report]:
    """Yield a `report` callback: a live bar on a terminal, a line now and then in a log, or JSON if chosen."""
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
        task, describe = bar.add_task("start", total=1, details=""), _Details()

        def report(event: Progress) -> None:
            if event.note:
                terminal.print(event.note, soft_wrap=True)
            bar.update(task, description=event.stage, completed=min(event.fraction, 0.999), details=describe(event))

        yield report


class _Lines:
    """Reports progress to a log: every note, and a line every few seconds."""

    def __init__(self) -> None:
        self._last, self._describe = time.monotonic(), _Details()

    def __call__(self, event: Progress) -> None:
        details = self._describe(event)
        if event.note:
            print(event.note, file=sys.stderr)
        elif time.monotonic() - self._last >= _SECONDS_BETWEEN_LINES:
            self._last = time.monotonic()
            print(f"{event.stage} {event.fraction:4.0%}  {details}".rstrip(), file=sys.stderr)


class _JsonLines:
    """Reports every event as a line of JSON. Plain progress comes with each step, so it is thinned to one a percent."""

    def __init__(self) -> None:
        self._last = "", -1

    def __call__(self, event: Progress) -> None:
        position = event.stage, int(100 * event.fraction)
        if type(event) is not Progress or position != self._last:
            _print_json(event.to_json())
        self._last = position
