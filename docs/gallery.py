"""Draw the pictures of boundaries.md: `python docs/gallery.py`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_wine

import jaxbayes as jb
from jaxbayes import demo
from jaxbayes.plot import plot_boundary


def five_classes() -> Figure:
    means = np.array([[-3.0, 2.0], [2.5, 3.0], [3.5, -2.0], [-2.0, -3.0], [0.0, 0.0]])
    covariances = [
        [[1.6, 0.6], [0.6, 1.0]],
        [[1.8, -0.5], [-0.5, 0.9]],
        [[0.9, 0.3], [0.3, 1.7]],
        [[2.0, -0.4], [-0.4, 0.9]],
        [[0.7, 0.0], [0.0, 0.7]],
    ]
    rng = np.random.default_rng(0)
    classes = zip(means, covariances, strict=True)
    x = np.vstack([rng.multivariate_normal(m, c, 50, method="cholesky") for m, c in classes])
    loss = np.column_stack([1 - np.eye(5), np.full(5, 0.15)])
    model = jb.from_gaussians(means, covariances).with_loss(loss)

    figure = Figure(figsize=(7.2, 5.4), layout="constrained")
    ax = plot_boundary(model, x, np.repeat(range(5), 50), ax=figure.add_subplot(aspect=1))
    ax.set_title("Five classes, rejecting where no posterior reaches 0.85")
    return figure


def wine() -> Figure:
    data = load_wine()
    model = jb.fit(jb.Gaussian("full"), data.data, data.target, num_classes=3)
    figure = Figure(figsize=(10, 5), layout="constrained")
    figure.suptitle("QDA on the 13 features of the wine data", fontweight="bold")
    views = {
        "Marginal model of two features": ("alcohol", "flavanoids"),
        "Discriminant plane": "discriminant",
    }
    for ax, (title, features) in zip(figure.subplots(1, 2), views.items(), strict=True):
        plot_boundary(
            model,
            data.data,
            data.target,
            ax=ax,
            features=features,
            shade=True,
            class_names=["cultivar 1", "cultivar 2", "cultivar 3"],
            feature_names=data.feature_names,
            legend="below",
        )
        ax.set_title(title)
    return figure


def pictures() -> Iterator[tuple[str, Figure]]:
    for case in demo.CASES:
        yield case.file_name, demo.draw(case)
    yield "reject.png", five_classes()
    yield "wine.png", wine()


if __name__ == "__main__":
    for name, figure in pictures():
        figure.savefig(Path(__file__).parent / "images" / name, dpi=100)
