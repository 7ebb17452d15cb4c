"""Formatting times, sizes and lists for messages."""

from collections.abc import Sequence


def format_list(names: Sequence[str], max_names: int = 4) -> str:
    """Join names with commas, and count those beyond `max_names`: "a, b, c, d and 3 more"."""
    return ", ".join(names[:max_names]) + f" and {len(names) - max_names} more" * (len(names) > max_names)


def format_duration(seconds: float) -> str:
    """Format a duration in whole seconds: "2 min 5 s"."""
    minutes, rest = divmod(round(seconds), 60)
    return " ".join([f"{minutes} min"] * bool(minutes) + [f"{rest} s"] * bool(rest or not minutes))


def format_timestamp(seconds: float) -> str:
    """Format a time as a video player shows it: "1:05.3"."""
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def format_bytes(size: float) -> str:
    """Format a size in decimal units: "12.3 MB"."""
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    return f"{size / 1e6:.1f} MB" if size >= 999_500 else f"{size / 1e3:.3g} kB"
