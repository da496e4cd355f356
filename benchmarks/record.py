"""Results as JSON, with what it takes to repeat them."""

import json
import os
import platform
from collections.abc import Iterable
from dataclasses import asdict
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import jax
import psutil

from benchmarks.harness import Result

_PACKAGES = {"jaxbayes", "jax", "jaxlib", "numpy", "scipy", "scikit-learn", "onnxruntime", "torch"}


def environment() -> dict[str, Any]:
    installed = {d.name: d.version for d in distributions() if d.name in _PACKAGES}
    machine = {
        "device": jax.devices()[0].device_kind,
        "platform": platform.platform(),
        "cores": os.cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
    }
    versions = {"python": platform.python_version(), **dict(sorted(installed.items()))}
    return {"machine": machine, "versions": versions}


def _entry(result: Result) -> dict[str, Any]:
    measured = {name: value for name, value in asdict(result).items() if name != "key"}
    return {
        **result.key._asdict(),
        **measured,
        "target": result.target and result.target._asdict(),
        "fastest_peer": result.fastest_peer,
        "ratio": result.ratio,
        "verdict": result.verdict,
    }


def write(path: Path, about: dict[str, Any], results: Iterable[Result]) -> None:
    """Replace the file in one step, so that an interruption leaves it whole."""
    draft = path.with_suffix(".partial")
    draft.write_text(json.dumps({**about, "rows": [_entry(r) for r in results]}, indent=1))
    draft.replace(path)
