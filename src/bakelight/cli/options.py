"""Arguments and options that several commands share."""

from collections.abc import Callable
from dataclasses import fields
from functools import update_wrapper
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_type_hints

from typer import Argument, Option

from bakelight.cli import output
from bakelight.config import parse_assignment, read_overrides
from bakelight.settings import Settings

Input = Annotated[Path, Argument(metavar="INPUT", help="A video, a folder of photos, or a posed data set.")]
Posed = Annotated[Path, Argument(metavar="INPUT", help="A posed data set, such as the DIR/capture that make leaves.")]
SceneFile = Annotated[
    Path, Argument(metavar="SCENE", help="A .bake file, an svox or volrend .npz file, or a MERF folder.")
]
CAMERAS = Option("--cameras", metavar="INPUT", help="The data set whose cameras to use.")
Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write into.")]
File = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")]

_SETTINGS = {each.name: each for each in fields(Settings)}
SETTING_NAMES = tuple(_SETTINGS)
_TYPES = get_type_hints(Settings) | {"time": str | None, "config": Path | None}  # as a command line gives them


def _option_for(name: str) -> Any:
    """The Typer annotation for a setting. A flag that is off by default has no --no- form."""
    setting = _SETTINGS[name]
    flags = [f"--{name}"] * (setting.default is False)
    return Annotated[_TYPES[name], Option(*flags, **setting.metadata)]


if TYPE_CHECKING:
    Holdout = int | None
    Masks = str | None
    Device = str
else:
    Holdout, Masks, Device = map(_option_for, ("holdout", "masks", "device"))
Downscale = Annotated[int, Option(metavar="N", help="Shrink the photos N times.")]
Weights = Annotated[
    Path | None, Option(metavar="DIR", help="A folder with the pretrained model, in place of the Hugging Face Hub.")
]
Force = Annotated[bool, Option("--force", help="Replace a result that is already there.")]
Split = Annotated[str, Option(metavar="test|train|val|all", help="Which views.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

_Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override one training constant. It may be repeated.")
]
_Progress = Annotated[
    str,
    Option(metavar="text|json", help="Show progress, warnings and errors as text, or as lines of JSON."),
]

Command = Callable[..., None]


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Give a command an option for each of these `Settings`, which reach it as `**settings`."""
    added = [_keyword(name, _option_for(name), _SETTINGS[name].default) for name in names]
    added += [_keyword("assignments", _Set, None)] * ("config" in names)

    def decorate(command: Command) -> Command:
        def merging(assignments: list[str] | None = None, **arguments: Any) -> None:
            if assignments:
                arguments["config"] = read_overrides(arguments["config"] or {})
                for assignment in assignments:
                    arguments["config"] |= parse_assignment(assignment)
            command(**arguments)

        return _with_options(command, merging, added)

    return decorate


def with_progress(command: Command) -> Command:
    """Give a command the option --progress."""

    def choosing(progress: str, **arguments: Any) -> None:
        output.choose_format(progress)
        command(**arguments)

    return _with_options(command, choosing, [_keyword("progress", _Progress, "text")])


def _keyword(name: str, annotation: Any, default: object) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _with_options(command: Command, wrapper: Command, added: list[Parameter]) -> Command:
    """Make `wrapper` look to Typer like `command` with the `added` options."""
    original = signature(command)
    named = [*added, *(each for each in original.parameters.values() if each.kind != each.VAR_KEYWORD)]
    named.sort(key=lambda each: (each.kind, each.name == "progress"))
    update_wrapper(wrapper, command)
    vars(wrapper)["__signature__"] = original.replace(parameters=named)
    return wrapper
