"""The command line, which parses, calls the Python interface and prints."""

import io
import sys
import warnings

import typer

from bakelight.cli import making, sharing, using
from bakelight.cli.printing import print_problem
from bakelight.errors import BakelightError, OutOfMemory, is_out_of_memory
from bakelight.version import __version__

app = typer.Typer(
    help="Photos in, a real-time 3D scene out. Try `bakelight demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (making.demo, making.make, making.poses, making.train, making.bake, making.tune):
    app.command()(_command)
app.command()(sharing.view)
app.command()(sharing.edit)
app.command()(sharing.compress)
app.command()(sharing.export)
app.command()(using.render)
app.command("eval")(using.evaluate)
app.command()(using.bench)
app.command()(using.info)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"bakelight {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Print the version."),
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name need not be valid text
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print_problem("warning", str(message))
        try:
            app(prog_name="bakelight")
        except Exception as error:
            if (message := _message_for(error)) is None:
                raise
            print_problem("error", message)
            sys.exit(2)


def _message_for(error: Exception) -> str | None:
    """None for a fault of Bakelight's own, whose traceback is worth having."""
    if isinstance(error, BakelightError):
        return str(error)
    if is_out_of_memory(error):  # while a command's libraries load
        return str(OutOfMemory())
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}.\nCheck the path and its permissions."
    return None
