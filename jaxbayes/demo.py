"""The optimal classifier against naive Bayes, on two pairs of known Gaussians."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

import jaxbayes as jb

MEANS = [[2.0, 2.0], [-2.0, -2.0]]
POINTS_PER_CLASS = 100
EXTENT = 8.0
COLOURS = ["#0072B2", "#E69F00"]


class Case(NamedTuple):
    name: str
    seed: int
    covariances: Any

    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        generator = np.random.RandomState(self.seed)
        classes = zip(MEANS, self.covariances, strict=True)
        x = np.vstack([generator.multivariate_normal(m, c, POINTS_PER_CLASS) for m, c in classes])
        return x, np.repeat([0, 1], POINTS_PER_CLASS)


CASES = [
    Case("strong covariance", 3, [[[5, -4], [-4, 5]], [[3.5, 3], [3, 3.5]]]),
    Case("zero covariance", 2, [5 * np.eye(2), 3 * np.eye(2)]),
]


def run(resolution: int = 4096) -> None:
    print(f"Device: {jax.devices()[0].device_kind}")
    axis = np.linspace(-EXTENT, EXTENT, resolution, dtype=np.float32)
    mesh = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    for case in CASES:
        x, y = case.sample()
        optimal = jb.from_gaussians(MEANS, case.covariances)
        naive = jb.fit(jb.Gaussian("diagonal"), x, y, num_classes=2)
        print(f"\n{case.name.capitalize()}, on a {resolution} x {resolution} mesh")
        for name, model, peer in (
            ("optimal", optimal, QuadraticDiscriminantAnalysis()),
            ("naive Bayes", naive, GaussianNB()),
        ):
            accuracy = np.mean(jb.batch_predict(model, x) == y)
            jb.batch_predict(model, mesh)  # compiles
            ours = len(mesh) / _seconds(jb.batch_predict, model, mesh)
            theirs = len(mesh) / _seconds(peer.fit(x.astype(np.float32), y).predict, mesh)
            print(
                f"  {name:<12} accuracy {accuracy:.3f}  {ours / 1e6:6.0f} million points/s;"
                f" scikit-learn {theirs / 1e6:.1f} ({ours / theirs:.0f}x)"
            )
        path = Path(case.name.replace(" ", "_") + ".png")
        _draw(case, optimal, naive).savefig(path, dpi=150)
        print(f"  wrote {path}")


def _seconds(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def _draw(case: Case, optimal: jb.BayesClassifier, naive: jb.BayesClassifier) -> Figure:
    x, y = case.sample()
    axis = np.linspace(-EXTENT, EXTENT, 512, dtype=np.float32)
    mesh = np.stack(np.meshgrid(axis, axis), axis=-1)
    figure = Figure(figsize=(10, 5.4), layout="constrained")
    figure.suptitle(case.name.capitalize())
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)

    distances = np.sqrt(optimal.squared_mahalanobis(mesh))
    for k, colour in enumerate(COLOURS):
        left.contour(axis, axis, distances[..., k], [1, 2, 3], colors=colour, linewidths=1)
        for axes in (left, right):
            axes.scatter(*x[y == k].T, s=14, color=colour, edgecolors="white", linewidths=0.4)
    left.set(title="Points, and density contours at 1, 2 and 3 deviations", aspect="equal")
    left.legend([Line2D([], [], color=c, marker="o") for c in COLOURS], ["class 0", "class 1"])

    styles = {"optimal": (optimal, "solid"), "naive Bayes": (naive, "dashed")}
    for model, style in styles.values():
        margin = np.diff(model.joint_log_prob(mesh))[..., 0]
        right.contour(axis, axis, margin, [0], colors="black", linestyles=style)
    right.set(title="Decision boundaries", aspect="equal")
    right.legend([Line2D([], [], color="black", ls=s) for _, s in styles.values()], list(styles))
    return figure
