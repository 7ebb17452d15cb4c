"""Progress and problems, on standard error."""

import sys
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bakelight.progress import Progress, Report, spoken_time

_SECONDS_BETWEEN_LINES = 10


def print_problem(label: str, message: str) -> None:
    indent = " " * (len(label) + 2)
    print(f"{label}: {textwrap.indent(message, indent).lstrip()}", file=sys.stderr)


def _details(progress: Progress) -> str:
    parts = [f"{progress.psnr:.2f} dB"] if progress.psnr is not None else []
    return ", ".join(parts + ([f"{spoken_time(progress.seconds_left)} left"] if progress.seconds_left else []))


@contextmanager
def showing_progress() -> Iterator[Report]:
    """A live bar on a terminal, and a line now and then in a log."""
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
        task = bar.add_task("start", total=1, details="")

        def report(now: Progress) -> None:
            if now.note:
                terminal.print(now.note, soft_wrap=True)
            bar.update(task, description=now.stage, completed=min(now.fraction, 0.999), details=_details(now))

        yield report


class _Lines:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, now: Progress) -> None:
        if now.note:
            print(now.note, file=sys.stderr)
        elif time.monotonic() - self._last >= _SECONDS_BETWEEN_LINES:
            self._last = time.monotonic()
            print(f"{now.stage} {now.fraction:4.0%}  {_details(now)}".rstrip(), file=sys.stderr)
