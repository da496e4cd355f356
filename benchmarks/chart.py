"""Every row's ratio in one picture: a panel for each operation, a strip for each model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from benchmarks.harness import Result

_COLOURS = {
    "model": "#0072b2",
    "model-numpy": "#56b4e9",
    "batch": "#e69f00",
    "estimator": "#009e73",
    "grid": "#cc79a7",
}
_MARKERS = {"float32": "o", "float64": "s", "uint16": "^"}
_PANELS = {
    "fit": ["fit"],
    "predict": ["predict"],
    "predict_proba": ["predict_proba"],
    "predict under a loss": ["loss"],
    "figures and cross-validation": ["figure", "cross_val_score"],
}


def _mark(colour: str, marker: str, *, is_hollow: bool = False) -> Line2D:
    fill = "none" if is_hollow else colour
    return Line2D([], [], color=colour, marker=marker, markerfacecolor=fill, ls="", ms=5, alpha=0.8)


def _draw_panel(ax: Axes, title: str, results: Sequence[Result], models: list[str]) -> None:
    lanes = dict(zip(_COLOURS, np.linspace(-0.3, 0.3, len(_COLOURS)), strict=True))
    for result in results:
        key = result.key
        is_missed = result.verdict == "missed"
        mark = _mark(_COLOURS[key.interface], _MARKERS[key.dtype], is_hollow=is_missed)
        mark.set_data([result.ratio or np.nan], [models.index(key.model) + lanes[key.interface]])
        ax.add_line(mark)
    for strip in range(0, len(models), 2):
        ax.axhspan(strip - 0.5, strip + 0.5, color="0.95", zorder=0)
    ax.axvline(1, color="0.2", linewidth=1, zorder=1)
    ax.axvline(2, color="0.2", linewidth=1, zorder=1, linestyle=":")
    ax.set(title=title, xscale="log", ylim=(len(models) - 0.5, -0.5))
    ax.set_yticks(range(len(models)), models)
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}x"))
    ax.xaxis.set_minor_formatter(NullFormatter())


def write(path: Path, results: Sequence[Result]) -> None:
    """Rows without a ratio are left out. If there are none, so is any older chart."""
    ratios = [result.ratio for result in results if result.ratio]
    if not ratios:
        path.unlink(missing_ok=True)
        return
    rated = [result for result in results if result.ratio]
    panels = {
        title: members
        for title, operations in _PANELS.items()
        if (members := [result for result in rated if result.key.operation in operations])
    }
    models = list(dict.fromkeys(result.key.model for result in rated))

    size = max(1.5 + 3 * len(panels), 9), 2 + 0.55 * len(models)
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for ax, (title, members) in zip(axes, panels.items(), strict=True):
        _draw_panel(ax, title, members, models)
        ax.set_xlim(min(*ratios, 1) / 1.5, max(*ratios, 10) * 1.5)
    interfaces, dtypes = {r.key.interface for r in rated}, {r.key.dtype for r in rated}
    legend = {name: _mark(c, "o") for name, c in _COLOURS.items() if name in interfaces}
    legend |= {name: _mark("0.3", m) for name, m in _MARKERS.items() if name in dtypes}
    legend["target missed"] = _mark("0.3", "o", is_hollow=True)
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=5, frameon=False)
    figure.suptitle("Speed as a multiple of the fastest peer's, with lines at 1x and 2x")
    figure.savefig(path, dpi=120)
