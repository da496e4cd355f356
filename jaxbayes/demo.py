"""The optimal classifier against naive Bayes, on two pairs of known Gaussians."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from matplotlib.figure import Figure
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

import jaxbayes as jb
from jaxbayes.plot import plot_boundary

MEANS = [[2.0, 2.0], [-2.0, -2.0]]
POINTS_PER_CLASS = 100
EXTENT = 9.0


class Case(NamedTuple):
    name: str
    seed: int
    covariances: Any

    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        generator = np.random.RandomState(self.seed)
        classes = zip(MEANS, self.covariances, strict=True)
        x = np.vstack([generator.multivariate_normal(m, c, POINTS_PER_CLASS) for m, c in classes])
        return x, np.repeat([0, 1], POINTS_PER_CLASS)

    def models(self) -> tuple[jb.BayesClassifier, jb.BayesClassifier]:
        """The optimal classifier, and naive Bayes fitted to the sample."""
        naive = jb.fit(jb.Gaussian("diagonal"), *self.sample(), num_classes=2)
        return jb.from_gaussians(MEANS, self.covariances), naive

    @property
    def file_name(self) -> str:
        return self.name.replace(" ", "_") + ".png"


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
        optimal, naive = case.models()
        print(f"\n{case.name.capitalize()}, on a {resolution} x {resolution} mesh")
        key = jax.random.key(case.seed)
        for name, (error, standard_error) in (
            ("Bayes error", jb.bayes_error(optimal, key)),
            ("naive Bayes's true error", jb.expected_loss(naive, optimal, key)),
        ):
            print(f"  {name:<25} {error:.5f} +- {standard_error:.5f}")
        for name, model, peer in (
            ("optimal", optimal, QuadraticDiscriminantAnalysis()),
            ("naive Bayes", naive, GaussianNB()),
        ):
            accuracy = np.mean(jb.batch_predict(model, x) == y)
            _seconds(jb.decision_grid, model, axis, axis)  # compiles
            ours = len(mesh) / _seconds(jb.decision_grid, model, axis, axis)
            theirs = len(mesh) / _seconds(peer.fit(x.astype(np.float32), y).predict, mesh)
            print(
                f"  {name:<12} accuracy {accuracy:.3f}  {ours / 1e6:6.0f} million points/s;"
                f" scikit-learn {theirs / 1e6:.1f} ({ours / theirs:.0f}x)"
            )
        draw(case).savefig(case.file_name, dpi=150)
        print(f"  wrote {case.file_name}")


def _seconds(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    jax.block_until_ready(function(*arguments))
    return time.perf_counter() - start


def draw(case: Case) -> Figure:
    x, y = case.sample()
    optimal, naive = case.models()
    figure = Figure(figsize=(10, 5.8), layout="constrained")
    figure.suptitle(case.name.capitalize(), fontweight="bold")
    window = (-EXTENT, EXTENT)
    left, right = figure.subplots(1, 2, subplot_kw={"xlim": window, "ylim": window, "aspect": 1})
    plot = partial(plot_boundary, optimal, x, y, legend="below")
    plot(ax=left, regions=False, lines=False, density=True)
    plot(ax=right, label="optimal", overlay={"naive Bayes": naive})
    left.set_title("Density contours at 1, 2 and 3 deviations")
    right.set_title("Decision boundaries")
    return figure
