"""Results as text for people to read."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from bakelight.formatting import format_bytes

if TYPE_CHECKING:
    from bakelight.pipeline.evaluate import Scores, ViewScore


def format_scores(scores: Scores) -> str:
    rows = [(view.file, _format_score(view) + "  trained on" * bool(view.trained_on)) for view in scores.views]
    return _aligned(
        [*rows, ("mean", _format_score(scores) + f"  trained on {scores.trained_on}" * bool(scores.trained_on))]
    )


def format_facts(facts: dict[str, Any]) -> str:
    known = {key: value for key, value in facts.items() if value is not None}
    return _aligned([(key.removesuffix("_bytes").replace("_", " "), _format_value(key, known[key])) for key in known])


def _aligned(rows: list[tuple[str, str]]) -> str:
    width = max(len(name) for name, _ in rows) + 2
    return "\n".join(name.ljust(width) + text.replace("\n", "\n" + " " * width) for name, text in rows)


def _format_score(score: Scores | ViewScore) -> str:
    perceived = "" if score.lpips is None else f"  LPIPS {score.lpips:.4f}"
    return f"{score.psnr:5.2f} dB  SSIM {score.ssim:.4f}{perceived}"


def _format_value(key: str, value: Any) -> str:
    if key.endswith("bytes"):
        return format_bytes(value)
    if key == "problems":
        return "\n".join(value) or "none found"
    if key == "trained_on":
        return f"{len(value)} photos" if value else "not recorded"
    match value:
        case dict():
            known = (f"{name} {_format_value(name, item)}" for name, item in value.items() if item is not None)
            return ", ".join(known) or "none"
        case list() | tuple():
            return " ".join(_format_value("", item) for item in value)
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.6g}"
    return str(value)
