"""`default_config`: the training constants, as TOML."""

from bakelight.config import to_toml
from bakelight.pipeline import methods
from bakelight.public import public
from bakelight.settings import Settings


@public
def default_config(*, method: str = "auto", preset: str = "default") -> str:
    """Return the training constants as TOML text, with the reason for each.

    `method` is "octree" or "merf", or "auto" for both, and `preset` is as for `make`. Saved and edited, the text is a
    file for `--config` or `config=`.
    """
    settings = methods.resolved(Settings.of({"method": method, "preset": preset}))
    chosen = [each for each in methods.METHODS if method in ("auto", each.name)]
    return "\n\n".join(to_toml(each.config(settings.published), each.name) for each in chosen) + "\n"
