"""Optional extras, and the pretrained weights that they need."""

from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement

from bakelight.errors import Unavailable


def install_command(extra: str, *modules: str) -> str:
    """The pip command for an extra's packages. It names them, because "bakelight" on PyPI is not this project.

    A source tree that was never installed has no metadata, and then the `modules` that were looked for are named.
    """
    try:
        requirements = [Requirement(line) for line in metadata.requires("bakelight") or ()]
    except metadata.PackageNotFoundError:
        requirements = []
    packages = []
    for requirement in requirements:
        marker, requirement.marker = requirement.marker, None
        if marker and marker.evaluate({"extra": extra}) and not marker.evaluate({"extra": ""}):
            packages.append(f'"{requirement}"')  # double quotes work in every shell
    return f"pip install {' '.join(packages or modules)}"


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raise `Unavailable`, with the command that installs the extra, unless all the `modules` are installed."""
    if not all(map(find_spec, modules)):
        raise Unavailable(f"{purpose} needs more packages.", f"Run `{install_command(extra, *modules)}`.")


def model_file(model: str, name: str, folder: Path | None) -> Path:
    """The path of a pretrained model's file: in `folder` if one is given, or else from the Hugging Face Hub."""
    if folder is not None:
        if not (folder / name).is_file():
            raise Unavailable(f"{folder}: has no {name}.", f"Copy it there from {model} on the Hugging Face Hub.")
        return folder / name
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, name))
    except OSError as error:
        raise Unavailable(
            f"{model}: cannot be fetched from the Hugging Face Hub ({type(error).__name__}).",
            f"Check the connection, or give --weights a folder that holds its {name}.",
        ) from error
