"""The report as one HTML file, with no scripts."""

import io
from base64 import b64encode
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from bakelight.compute import map_on_threads
from bakelight.export.pictures import HEAT
from bakelight.export.report.comparison import FULL_ERROR, Comparison
from bakelight.export.report.grades import GRADES
from bakelight.export.report.measurements import public_name
from bakelight.files import atomic_write
from bakelight.formatting import format_bytes, format_duration
from bakelight.version import __version__


def write_page(path: Path, shown: list[Comparison], **facts: Any) -> None:
    """Fill in report.html and write it. `shown` are the views to picture, and `facts` the template's other values."""
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.filters.update(size=format_bytes, time=format_duration, public=public_name)
    pictures = map_on_threads(lambda view: {kind: _inline(p) for kind, p in view.pictures().items()}, shown)
    page = environment.get_template("report.html").render(
        shown=zip(shown, pictures, strict=True),
        grades=GRADES,
        heat=HEAT,
        full_error=FULL_ERROR,
        version=__version__,
        **facts,
    )
    with atomic_write(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")  # a file's name need not be valid text


def _inline(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "WEBP", quality=82, method=1)
    return f"data:image/webp;base64,{b64encode(file.getvalue()).decode()}"
