"""`metrics.jsonl`: a line of JSON for each `Metrics` event."""

import json
import math
from pathlib import Path

from bakelight.events import Metrics
from bakelight.files import writing
from bakelight.pipeline.job.checkpoint import Notes


def append_metrics(path: Path, notes: Notes, metrics: Metrics) -> None:
    """Add a line where the journal says that the log ends, so that steps which a killed job repeats appear once."""
    row = {
        "stage": metrics.stage,
        "step": metrics.step,
        "time": round(metrics.seconds, 3),
        "losses": {name: _number(value) for name, value in metrics.losses.items()},
        "lr": _number(metrics.lr),
        "samples_per_ray": _number(metrics.samples_per_ray),
        "validation_psnr": _number(metrics.validation_psnr),
    }
    with writing(path), path.open("ab") as file:
        file.truncate(min(notes.metrics_bytes, file.tell()))
        file.write(json.dumps(row).encode() + b"\n")
    notes.metrics_bytes = path.stat().st_size


def _number(value: float | None) -> float | None:
    """To six digits. JSON has no NaN."""
    return float(f"{value:.6g}") if value is not None and math.isfinite(value) else None
