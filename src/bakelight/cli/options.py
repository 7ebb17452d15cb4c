"""Arguments and options that several commands share."""

from collections.abc import Callable
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

Input = Annotated[Path, Argument(metavar="INPUT", help="A video, a folder of photos, or a posed data set.")]
Posed = Annotated[Path, Argument(metavar="INPUT", help="A posed data set, such as the DIR/capture that make leaves.")]
SceneFile = Annotated[
    Path, Argument(metavar="SCENE", help="A .bake file, an svox or volrend .npz file, or a MERF folder.")
]
CAMERAS = Option("--cameras", metavar="INPUT", help="The data set whose cameras to use.")
Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write into.")]
File = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")]

Time = Annotated[
    str | None,
    Option(metavar="10m", help="The wall-clock budget, such as 90s or 10m. By default it suits the capture."),
]
Steps = Annotated[int | None, Option(metavar="N", help="Run for N steps instead. With a seed, this repeats exactly.")]
Seed = Annotated[int, Option(metavar="N", help="Seeds every random choice.")]
Holdout = Annotated[
    int | None, Option(metavar="N", help="Make every Nth photo a test view, if the data set has no test split.")
]
Downscale = Annotated[int, Option(metavar="N", help="Shrink the photos N times.")]
FittingDownscale = Annotated[
    int | None, Option(metavar="N", help="Shrink the photos N times. By default, only as far as memory needs.")
]
Frames = Annotated[
    int | None, Option(metavar="N", help="How many frames to take from a video. By default it suits the motion.")
]
Masks = Annotated[
    str | None, Option(metavar="auto|ignore|empty|off", help="Whether what masks hide is ignored, or is empty space.")
]
Corrections = Annotated[bool, Option(help="Correct exposures and poses, where the photos prove to need it.")]
Method = Annotated[str, Option(metavar="auto|octree|merf", help="An octree for an object, or MERF for a place.")]
Device = Annotated[
    str, Option(metavar="auto|cpu|cuda", help="Where to compute. By default, an NVIDIA GPU if there is one.")
]
Preset = Annotated[
    str,
    Option(
        metavar="NAME",
        help="default; medium, small or tiny for an octree; paper for the published recipe; or paper-small and so on.",
    ),
]
Basis = Annotated[
    str,
    Option(
        metavar="sh16", help="An octree's spherical harmonics (sh1, sh4, sh9, sh16, sh25) or learned Gaussians (sg25…)."
    ),
]
Resolution = Annotated[
    int | None,
    Option(metavar="32…1024", help="An octree's cells a side. By default 512, or less for small photos or budgets."),
]
Planes = Annotated[
    int | None, Option(metavar="N", help="MERF's plane resolution; 0 for none. By default it suits photos and budget.")
]
Grid = Annotated[
    int | None, Option(metavar="N", help="MERF's grid resolution; 0 for none. By default half that, up to 512.")
]
Object = Annotated[bool, Option("--object", help="Cut out the object that the cameras look at, and make that alone.")]
ObjectAt = Annotated[
    str | None, Option(metavar="PHOTO:X,Y", help="Cut out the object at this pixel, or in PHOTO:LEFT,TOP,RIGHT,BOTTOM.")
]
Weights = Annotated[
    Path | None, Option(metavar="DIR", help="A folder with the pretrained model, in place of the Hugging Face Hub.")
]
Ndc = Annotated[bool, Option("--ndc", help="Make an octree of a forward-facing capture, in NDC.")]
QuantisationAware = Annotated[bool, Option(help="Train MERF on the bytes that it will store, and not on floats.")]
Force = Annotated[bool, Option("--force", help="Replace a result that is already there.")]
Split = Annotated[str, Option(metavar="test|train|val|all", help="Which views.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

# The fields of `Settings` and their defaults. That class is too slow to import for `--help`.
SETTINGS: dict[str, tuple[Any, object]] = {
    "time": (Time, None),
    "steps": (Steps, None),
    "holdout": (Holdout, None),
    "downscale": (FittingDownscale, None),
    "frames": (Frames, None),
    "masks": (Masks, None),
    "object": (Object, False),
    "object_at": (ObjectAt, None),
    "corrections": (Corrections, True),
    "method": (Method, "auto"),
    "device": (Device, "auto"),
    "preset": (Preset, "default"),
    "basis": (Basis, "sh16"),
    "resolution": (Resolution, None),
    "ndc": (Ndc, False),
    "planes": (Planes, None),
    "grid": (Grid, None),
    "quantisation_aware": (QuantisationAware, True),
    "seed": (Seed, 0),
}

Command = TypeVar("Command", bound=Callable[..., None])


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Show Typer an option for each of these `SETTINGS`, in place of a command's `**settings`."""
    added = [
        Parameter(name, Parameter.KEYWORD_ONLY, annotation=SETTINGS[name][0], default=SETTINGS[name][1])
        for name in names
    ]

    def decorate(command: Command) -> Command:
        own = signature(command)
        named = [*added, *(each for each in own.parameters.values() if each.kind != each.VAR_KEYWORD)]
        vars(command)["__signature__"] = own.replace(parameters=sorted(named, key=lambda each: each.kind))
        return command

    return decorate
