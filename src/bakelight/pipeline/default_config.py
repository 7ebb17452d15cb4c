"""`default_config`: the training constants, as TOML."""

from bakelight.config import to_toml
from bakelight.pipeline import methods
from bakelight.public import public
from bakelight.settings import Settings


@public
def default_config(*, method: str = "auto", preset: str = "default") -> str:
    """The constants of a method's stages, or of every method's, as TOML with the reason for each.

    Saved and edited, it is a file for `--config` or `config=`.
    """
    settings = methods.resolved(Settings.of({"method": method, "preset": preset}))
    chosen = [each for each in methods.METHODS if method in ("auto", each.name)]
    return "\n\n".join(to_toml(each.config(settings.published), each.name) for each in chosen) + "\n"
