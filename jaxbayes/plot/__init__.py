"""Pictures of classifiers, with Matplotlib."""

from jaxbayes.plot.boundary import plot_boundary

__all__ = ["plot_boundary"]
