"""Joins the viewer's ES modules into one classic script, which unlike a module also runs from file://.

The sources keep to three forms, and any other `import` or `export` is refused:

    import { a, b } from "./module.js";
    import text from "./file.glsl?text";     the file as a string; a .js file is bundled first
    export [async] function|class|const name
"""

import json
import re
from functools import cache
from pathlib import Path

WEB = Path(__file__).parent / "web"

_NAMED_IMPORT = re.compile(r'^import (\{[\w\s,]+\}) from "([^"]+)";', re.MULTILINE)
_TEXT_IMPORT = re.compile(r'^import (\w+) from "([^"]+)\?text";', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|class|const) (\w+))", re.MULTILINE)
_LEFT_OVER = re.compile(r"^(?:import|export)\b.*", re.MULTILINE)
_DOC_COMMENT = re.compile(r"^ */\*\*(?:(?!\*/).)*\*/\n", re.MULTILINE | re.DOTALL)


@cache
def viewer_script() -> str:
    """The script that defines `<bake-light>`. It is ASCII, since a browser may read it in the host page's encoding."""
    return re.sub(r"[^\x00-\x7f]", lambda found: json.dumps(found[0])[1:-1], bundle(WEB / "index.js"))


def bundle(entry: Path) -> str:
    """One script that runs `entry` after the modules that it imports, each in a scope of its own."""
    names: dict[Path, str] = {}
    scopes: list[str] = []

    def include(path: Path) -> str:
        path = path.resolve()
        if path not in names:
            source = _DOC_COMMENT.sub("", path.read_text(encoding="utf-8"))
            exported = ", ".join(name for _, name in _EXPORT.findall(source))
            source = _EXPORT.sub(r"\1", source)
            source = _NAMED_IMPORT.sub(lambda found: f"const {found[1]} = {include(path.parent / found[2])};", source)
            source = _TEXT_IMPORT.sub(lambda found: f"const {found[1]} = {_literal(path.parent / found[2])};", source)
            if unknown := _LEFT_OVER.search(source):
                raise ValueError(f"{path}: the bundler does not know the form `{unknown[0]}`")
            names[path] = f"module{len(names)}"
            scopes.append(f"const {names[path]} = (() => {{\n{source}return {{ {exported} }};\n}})();\n")
        return names[path]

    include(entry)
    return f'(() => {{\n"use strict";\n{"".join(scopes)}}})();\n'


def _literal(path: Path) -> str:
    return json.dumps(bundle(path) if path.suffix == ".js" else path.read_text(encoding="utf-8"))
