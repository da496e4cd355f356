"""Decision boundaries as polylines.

A mesh of labels shows which cells a boundary passes through. There, the margin between each two
actions is contoured, and the vertices are moved onto its exact zero. The stretches on which a
third action wins are then cut away.
"""

from collections.abc import Iterator
from itertools import combinations, product
from typing import Any, NamedTuple

import contourpy
import numpy as np

from jaxbayes.classifier import BayesClassifier
from jaxbayes.grid.crossings import Window
from jaxbayes.grid.decision import decision_grid, require_memory
from jaxbayes.grid.precision import widened
from jaxbayes.grid.views import view_of
from jaxbayes.inputs import as_parameter, eagerly, is_traced

_CORNERS = np.array(list(product(range(2), repeat=2)))
# The corners of a cell's neighbours too, since rounding can put a tie on either side of a node.
_SURROUNDINGS = np.array(list(product(range(-1, 3), repeat=2)))
# In cells: how closely a line's end is searched for, and how near ends must be to count as one.
_END_TOLERANCE = 1e-4
_JUNCTION_RADIUS = 0.03
# A cell must hold enough float64 numbers to tell one side of a line from the other.
_MIN_CELL_SPACINGS = 8


class BoundaryLine(NamedTuple):
    """A stretch of the boundary between two classes, or under a loss matrix, two actions.

    Attributes:
        classes: (a, b) with a < b. Going along the line, a is on the left.
        vertices: (m, 2), float64. A closed line ends on its first vertex.
    """

    classes: tuple[int, int]
    vertices: np.ndarray


class _Vertices(NamedTuple):
    """The vertices of every contour, one after another."""

    contour: np.ndarray  # (m,), which contour each is on
    pairs: np.ndarray  # (m, 2)
    points: np.ndarray  # (m, 2)
    sides: np.ndarray  # (m, 2), the decisions on either side
    is_inserted: np.ndarray  # (m,), whether it was added in the search for an end


def boundary_lines(
    model: BayesClassifier,
    xlim: Any,
    ylim: Any,
    *,
    features: Any = None,
    at: Any = None,
    resolution: int = 512,
) -> list[BoundaryLine]:
    """The lines on which the decision changes, each once. Lines that meet share an end exactly.

    Args:
        xlim, ylim: the window, each as (low, high).
        features, at: as for `decision_grid`.
        resolution: points along each side of the mesh that is searched. It sets the spacing of the
            vertices, not their accuracy. A region that fits between those points can be missed.

    >>> import jaxbayes as jb
    >>> model = jb.from_gaussians([[0.0, 0.0], [2.0, 0.0]], [[1.0, 0.0], [0.0, 1.0]])
    >>> (line,) = jb.boundary_lines(model, xlim=(-3, 3), ylim=(-2, 2))
    >>> line.classes, line.vertices[[0, -1]].round(6).tolist()
    ((0, 1), [[1.0, -2.0], [1.0, 2.0]])
    """
    if is_traced((model, xlim, ylim, at)):
        raise TypeError("boundary_lines runs on the host; under jit or vmap, use decision_grid")
    low, high = np.transpose([as_limits(xlim, "xlim"), as_limits(ylim, "ylim")])
    resolution = as_resolution(resolution)
    cell = (high - low) / (resolution - 1)
    if (cell < _MIN_CELL_SPACINGS * np.spacing(np.maximum(abs(low), abs(high)))).any():
        raise ValueError(
            f"the window from {low.tolist()} to {high.tolist()} is too narrow for float64 to "
            f"divide into {resolution} steps"
        )
    with eagerly(x64=True):
        view = view_of(widened(model), 2, features, at)
        window = Window(view, low, cell)
        labels = np.asarray(decision_grid(view, *np.linspace(low, high, resolution).T))
        contours = [
            (pair, *brackets)
            for pair, cells in _contested_cells(window, labels)
            for brackets in _contours(window, pair, cells, resolution)
        ]
        if not contours:
            return []
        pairs, starts, ends = zip(*contours, strict=True)
        contour = np.repeat(np.arange(len(pairs)), list(map(len, starts)))
        vertex_pairs = np.array(pairs)[contour]
        found = window.crossings(vertex_pairs, np.concatenate(starts), np.concatenate(ends))
        vertices = _Vertices(contour, vertex_pairs, *found, np.zeros(len(contour), bool))
        stretches = list(_stretches(_with_ends(window, vertices)))
    return [
        BoundaryLine(pair, np.clip(window.coordinates(points), low, high))
        for pair, points in _joined(stretches)
    ]


def as_limits(limits: Any, name: str) -> np.ndarray:
    """Two different finite numbers, in increasing order."""
    values = np.asarray(as_parameter(limits, name))
    if values.shape != (2,) or not np.isfinite(values).all() or values[0] == values[1]:
        raise ValueError(f"{name} is {limits!r}; it must be two different finite numbers")
    return np.sort(values)


def as_resolution(resolution: Any) -> int:
    if not isinstance(resolution, int | np.integer) or resolution < 2:
        raise ValueError(f"resolution is {resolution!r}; it must be an integer, 2 or more")
    resolution = int(resolution)
    require_memory((resolution, resolution), np.dtype(np.float64))
    return resolution


def _contested_cells(
    window: Window, labels: np.ndarray
) -> Iterator[tuple[tuple[int, int], np.ndarray]]:
    """Pairs of actions, and the cells (m, 2) in which they may meet.

    An action may win inside a cell but at none of its corners, as a thin reject region does. It
    is ruled out only if one corner's winner is at least as good at all four.
    """
    first = labels[:-1, :-1]
    is_mixed = (first != labels[1:, :-1]) | (first != labels[:-1, 1:]) | (first != labels[1:, 1:])
    cells = np.stack(np.divmod(np.flatnonzero(is_mixed), len(is_mixed))[::-1], axis=1)
    if not len(cells):
        return
    corners = _CORNERS[:, None] + cells
    merits = window.merits(corners.reshape(-1, 2).astype(float)).reshape(4, len(cells), -1)
    winners, index = merits.argmax(axis=2), np.arange(len(cells))
    may_win = np.ones(merits.shape[1:], bool)
    for winner in winners:
        may_win &= (merits > merits[:, index, winner, None]).any(axis=0)
    # On a tie, rounding can make the labels and the merits name different winners.
    may_win[index, winners] = True
    may_win[index, np.maximum(labels[corners[..., 1], corners[..., 0]], 0)] = True
    groups = {tuple(np.flatnonzero(row).tolist()) for row in _distinct_rows(may_win)}
    for a, b in sorted({pair for group in groups for pair in combinations(group, 2)}):
        yield (a, b), cells[may_win[:, a] & may_win[:, b]]


def _distinct_rows(flags: np.ndarray) -> Iterator[np.ndarray]:
    return (np.frombuffer(row, bool) for row in set(map(bytes, flags)))


def _contours(
    window: Window, pair: tuple[int, int], cells: np.ndarray, resolution: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each zero contour of the pair's margin, both ends of the mesh edges that it crosses."""
    nodes = np.clip(_SURROUNDINGS[:, None] + cells, 0, resolution - 1).reshape(-1, 2)
    corner = nodes.min(axis=0)
    is_near = np.zeros(nodes.max(axis=0)[::-1] - corner[::-1] + 1, bool)
    is_near[tuple((nodes - corner).T[::-1])] = True
    rows, columns = np.divmod(np.flatnonzero(is_near), is_near.shape[1])
    merits = window.merits((np.stack([columns, rows], axis=1) + corner).astype(float))
    margins = merits[:, pair[0]] - merits[:, pair[1]]
    # Bounded both ways, so that each vertex falls clearly inside one edge.
    heights = np.zeros(is_near.shape)
    heights[rows, columns] = np.where(margins > 0, 1, -1) * np.clip(np.abs(margins), 1e-4, 1e2)

    masked = np.ma.array(heights, mask=~is_near)
    generator = contourpy.contour_generator(z=masked, corner_mask=False, line_type="Separate")
    for line in map(np.asarray, generator.lines(0)):
        below, above = np.floor(line + 1e-9), np.ceil(line - 1e-9)
        favours_a = heights[tuple(below.astype(int).T[::-1])][:, None] > 0
        yield corner + np.where(favours_a, below, above), corner + np.where(favours_a, above, below)


def _with_ends(window: Window, vertices: _Vertices) -> _Vertices:
    """Halve each segment along which the winners change, until the change is pinned down."""
    most = 4 * len(vertices.points) + 100  # more changes than this are rounding, and multiply
    while True:
        contour, pairs, points, sides, _ = vertices
        steps = np.diff(points, axis=0)
        is_open = (np.diff(contour) == 0) & np.diff(sides, axis=0).any(axis=1)
        (index,) = np.nonzero(is_open & (np.hypot(*steps.T) > _END_TOLERANCE))
        if not 0 < len(index) < most:
            return vertices
        # No further aside than half the segment's length, so the new segments are always shorter.
        middles, left = points[index] + steps[index] / 2, steps[index, ::-1] * [-0.5, 0.5]
        found = window.crossings(pairs[index], middles + left, middles - left)
        added = _Vertices(contour[index], pairs[index], *found, np.ones(len(index), bool))
        vertices = _Vertices(
            *(np.insert(old, index + 1, new, 0) for old, new in zip(vertices, added, strict=True))
        )


def _stretches(vertices: _Vertices) -> Iterator[tuple[tuple[int, int], np.ndarray]]:
    """The runs of vertices that lie on a boundary."""
    breaks = np.flatnonzero(np.diff(vertices.contour)) + 1
    for index in np.split(np.arange(len(vertices.contour)), breaks):
        pair = vertices.pairs[index[0]]
        is_boundary = (vertices.sides[index] == pair).all(axis=1)
        if np.array_equal(*vertices.points[index[[0, -1]]]) and not is_boundary.all():
            start = is_boundary.argmin()  # open a loop where it is cut anyway
            index, is_boundary = np.roll(index[:-1], -start), np.roll(is_boundary[:-1], -start)
        edges = np.flatnonzero(np.diff(is_boundary, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2):
            run = index[start:stop]
            is_kept = ~vertices.is_inserted[run]
            is_kept[[0, -1]] = True
            yield (int(pair[0]), int(pair[1])), vertices.points[run[is_kept]]


def _joined(
    stretches: list[tuple[tuple[int, int], np.ndarray]],
) -> Iterator[tuple[tuple[int, int], np.ndarray]]:
    """The stretches, with ends that nearly meet made equal, and without repeated vertices."""
    ends = np.reshape([points[[0, -1]] for _, points in stretches], (-1, 2))
    for end in ends:
        ends[np.hypot(*(ends - end).T) < _JUNCTION_RADIUS] = end
    for (pair, points), (first, last) in zip(stretches, ends.reshape(-1, 2, 2), strict=True):
        inner = points[1:-1]
        is_kept = np.hypot(*np.diff(points[:-1], axis=0).T) > _END_TOLERANCE
        for end in (first, last):
            is_kept &= np.hypot(*(inner - end).T) >= _JUNCTION_RADIUS
        if is_kept.any() or not np.array_equal(first, last):
            yield pair, np.vstack([first, inner[is_kept], last])
