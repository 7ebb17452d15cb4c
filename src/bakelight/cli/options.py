"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Input = Annotated[Path, Argument(metavar="INPUT", help="A posed data set, in the Blender or NSVF layout.")]
SceneFile = Annotated[Path, Argument(metavar="SCENE", help="A .bake file, or an svox or volrend .npz file.")]
Cameras = Annotated[Path, Option("--cameras", metavar="INPUT", help="The data set whose cameras to use.")]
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
Method = Annotated[str, Option(metavar="auto|octree", help="The kind of scene.")]
Device = Annotated[str, Option(metavar="auto|cpu", help="Where to compute.")]
Preset = Annotated[str, Option(metavar="default", help="The recipe.")]
Basis = Annotated[str, Option(metavar="sh1|sh4|sh9|sh16|sh25", help="Spherical harmonics for each colour channel.")]
Resolution = Annotated[
    int | None,
    Option(metavar="32…1024", help="Cells a side at extraction. By default 512, or less for small photos or budgets."),
]
Force = Annotated[bool, Option("--force", help="Replace a result that is already there.")]
Split = Annotated[str, Option(metavar="test|train|val|all", help="Which views.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
