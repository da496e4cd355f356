"""A legend that keeps clear of the picture, and shows names as they are written."""

from typing import Any, Literal

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.transforms import ScaledTranslation

Place = Literal["right", "below", "inside"]

_MAX_ROWS = 14
_MAX_COLUMNS = 4


def literal(text: Text) -> None:
    """Keep Matplotlib from reading a name's dollar signs as mathematics."""
    text.set(parse_math=False, usetex=False)


def extend_legend(ax: Axes, entries: list[tuple[str, Artist]], place: Place | None) -> None:
    """Add `entries` to the legend that the axes have, if any."""
    if (old := ax.get_legend()) is not None:
        names = [text.get_text() for text in old.get_texts()]
        kept = [(n, h) for n, h in zip(names, old.legend_handles, strict=True) if h is not None]
        entries = kept + [entry for entry in entries if entry[0] not in names]
    if not entries:
        return
    if place is None:  # only a layout engine makes room outside the axes
        place = "inside" if ax.figure.figure.get_layout_engine() is None else "right"
    columns = -(-len(entries) // _MAX_ROWS)
    below = ax.transAxes + _points_down(ax, 34)  # clears the ticks and the label
    options: dict[Place, dict[str, Any]] = {
        "inside": {"loc": "best", "ncols": columns},
        "right": {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": columns},
        "below": {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "bbox_transform": below,
            "ncols": min(len(entries), _MAX_COLUMNS),
            "columnspacing": 1.0,
        },
    }
    handles = [handle for _, handle in entries]
    # Names go in afterwards, since Matplotlib has dropped those that start with an underscore.
    legend = ax.legend(handles, [""] * len(entries), frameon=place == "inside", **options[place])
    for text, (name, _) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(name)
        literal(text)


def _points_down(ax: Axes, points: float) -> ScaledTranslation:
    return ScaledTranslation(0, -points / 72, ax.figure.dpi_scale_trans)
