"""A classifier's decisions on a mesh, and the lines between them."""

from jaxbayes.grid.decision import decision_grid
from jaxbayes.grid.lines import BoundaryLine, boundary_lines

__all__ = ["BoundaryLine", "boundary_lines", "decision_grid"]
