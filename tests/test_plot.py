import io
import runpy
from itertools import combinations
from pathlib import Path

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import MultinomialNB

import jaxbayes as jb
from jaxbayes import sklearn as estimators
from jaxbayes.plot import plot_boundary
from jaxbayes.plot.colours import action_colours
from tests.problems import assert_labels, problem
from tests.test_grid import RADIUS, REJECT, RINGS, Laplace, marginal_of

P = problem("full", 2, 3)
X, Y = P.sample(90)


@pytest.fixture
def ax():
    return FigureCanvasAgg(Figure(layout="constrained")).figure.add_subplot()


def colours_at(ax, points):
    ax.figure.canvas.draw()
    columns, rows = ax.transData.transform(points).astype(int).T
    return np.asarray(ax.figure.canvas.buffer_rgba())[::-1][rows, columns, :3].astype(int)


def vertices_of(line):
    return line.get_xydata()[np.isfinite(line.get_xdata())]


def names_in(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def assert_ties(scores, tolerance=1e-3):
    assert len(scores)
    assert np.diff(np.sort(scores)[:, -2:]).max() < tolerance


@pytest.mark.parametrize("setting", [{}, {"xlim": (4, 0.1), "ylim": (4, 0.1)}, {"xscale": "log"}])
def test_rendered_regions_are_the_decisions(ax, setting):
    ax.set(**{"xlim": (0.1, 4), "ylim": (0.1, 4), **setting})
    before = ax.get_xlim()
    p = P._replace(means=P.means / 2 + 2, covariances=P.covariances / 4)
    plot_boundary(p.model().with_loss(REJECT), ax=ax, lines=False, colors=["red", "lime", "blue"])
    points = np.random.default_rng(0).uniform(0.2, 3.8, (500, 2))
    shown = colours_at(ax, points)
    labels = np.where(np.ptp(shown, axis=1) == 0, 3, shown.argmax(axis=1))
    assert_labels(labels, -p.proba(points) @ REJECT, margin=0.03)
    assert set(labels) == {0, 1, 2, 3}
    assert ax.get_xlim() == before
    assert names_in(ax) == ["class 0", "class 1", "class 2", "reject"]


def test_nothing_is_painted_beyond_the_window(ax):
    plot_boundary(RINGS.model(), ax=ax, xlim=(-1, 1), ylim=(-1, 1)).set(xlim=(-3, 3), ylim=(-2, 2))
    is_white = (colours_at(ax, [[0, 0], [1.2, 0], [0, -1.2]]) == 255).all(axis=1)
    assert is_white.tolist() == [False, True, True]


def test_shading_deepens_with_the_posterior(ax):
    plot_boundary(RINGS.model(), ax=ax, shade=True, lines=False)
    lightness = colours_at(ax, [[RADIUS + step, 0] for step in (0.1, 0.6, 1.2, 3)]).sum(axis=1)
    assert (np.diff(lightness) < 0).all()


def test_lines_contours_and_points(ax):
    assert plot_boundary(P.model(), X, Y, ax=ax, density=True) is ax
    assert_ties(P.joint(vertices_of(ax.lines[0])))
    contours, *points = ax.collections
    for index, ring in enumerate(contours.get_segments()):
        gaps = ring - P.means[index // 3]
        squares = np.sum(gaps @ np.linalg.inv(P.covariances[index // 3]) * gaps, axis=1)
        assert_allclose(squares, (index % 3 + 1) ** 2, rtol=1e-5)
    for k in range(3):
        assert_array_equal(points[k].get_offsets(), X[np.equal(Y, k)])


def test_extent_follows_the_data_or_else_the_model(ax):
    x = 7 + 0.004 * np.random.default_rng(0).uniform(size=(50, 2))
    plot_boundary(P.model(), np.r_[x, [[np.nan, 0]]], ax=ax)
    assert 0.8 < np.ptp(x[:, 0]) / np.ptp(ax.get_xlim()) < 1
    ax.clear()
    plot_boundary(RINGS._replace(means=RINGS.means + 1.7e9).model(), ax=ax)
    assert_allclose(np.array(ax.get_ylim()) - 1.7e9, [-6.5, 6.5], atol=0.5)


def test_overlays_in_the_same_call_or_a_later_one(ax):
    others = [P._replace(priors=np.array(q)) for q in ([0.6, 0.2, 0.2], [0.2, 0.2, 0.6])]
    plot_boundary(P.model(), X, Y, ax=ax, label="true", overlay={"first": others[0].model()})
    limits = ax.axis()
    plot_boundary(others[1].model(), ax=ax, regions=False, label="second")
    assert names_in(ax)[3:] == ["true", "first", "second"]
    assert (ax.axis(), len(ax.images)) == (limits, 1)
    assert len({line.get_linestyle() for line in ax.lines}) == 3
    for line, p in zip(ax.lines, [P, *others], strict=True):
        assert_ties(p.joint(vertices_of(line)))


def test_names_stay_text(ax):
    names = ["$5 to $10", r"$\frac$", "_private"]
    frame = pd.DataFrame(X, columns=["cost in $ (US$)", "a_b"])
    plot_boundary(P.model(), frame, np.array(names)[Y], ax=ax, class_names=names)
    svg = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    for name in [*names, *frame.columns]:
        assert f">{name}</text>" in svg.getvalue()


@pytest.mark.parametrize("place", [True, "below"])
def test_the_legend_is_beside_the_picture_and_on_the_page(ax, place):
    plot_boundary(P.model(), X, Y, ax=ax, legend=place).figure.canvas.draw()
    box = ax.get_legend().get_window_extent()
    assert not box.overlaps(ax.bbox)
    assert not box.overlaps(ax.xaxis.label.get_window_extent())
    assert all(ax.figure.bbox.contains(*corner) for corner in box.corners())


def test_twenty_colours_are_distinct_and_only_reject_is_grey():
    colours = action_colours(20, 21, None)
    assert min(np.linalg.norm(a - b) for a, b in combinations(colours, 2)) > 0.2
    assert (np.ptp(colours, axis=1) < 0.2).tolist() == [False] * 20 + [True]


@pytest.mark.parametrize("kind", ["pdf", "svg"])
def test_vector_files_stay_small(ax, kind):
    plot_boundary(P.model(), *P.sample(20_000), ax=ax, density=True)
    ax.figure.savefig(file := io.BytesIO(), format=kind)
    assert file.tell() < 250_000


def test_marginals_and_slices_by_column_name(ax):
    p = problem("full", 6, 3)
    frame = pd.DataFrame(p.sample(90)[0], columns=list("abcdef"))
    plot_boundary(p.model(), frame, ax=ax, features=("e", "b"))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("e", "b")
    assert_ties(marginal_of(p, [4, 1]).joint(vertices_of(ax.lines[0])))

    plot_boundary(p.model(), frame, ax=ax, features=(4, 1), at=frame.mean()[::-1], density=True)
    rows = np.tile(frame.mean(), (len(vertices_of(ax.lines[1])), 1))
    rows[:, [4, 1]] = vertices_of(ax.lines[1])
    assert_ties(p.joint(rows))


def test_discriminant_plane_is_scikit_learns(ax):
    x, y = load_wine(return_X_y=True)
    plot_boundary(jb.fit(jb.Gaussian("full"), x, y, 3), x, ax=ax, features="discriminant")
    ours = np.asarray(ax.collections[0].get_offsets())
    theirs = LinearDiscriminantAnalysis().fit_transform(x, y)
    assert_allclose(np.abs(ours), np.abs(theirs), rtol=0.01, atol=1e-3)
    projected = QuadraticDiscriminantAnalysis().fit(ours, y)
    assert_ties(projected.predict_log_proba(vertices_of(ax.lines[0])), tolerance=0.01)


def test_two_classes_second_direction_is_where_their_spreads_differ(ax):
    model = jb.from_gaussians([[0, 0, 0], [2, 0, 0]], [np.eye(3), np.diag([1, 1, 7])])
    plot_boundary(model, [[1, 5, 0], [2, 0, 0], [1, 0, 2]], ax=ax, features="discriminant")
    assert_allclose(np.abs(ax.collections[0].get_offsets()), [[0, 0], [1, 0], [0, 1]], atol=1e-6)


def test_your_own_likelihood(ax):
    model = jb.BayesClassifier(Laplace(jnp.array([[0.0, 0.0], [2.0, 0.0]])), jnp.zeros(2))
    with pytest.raises(ValueError, match="pass x, or xlim and ylim"):
        plot_boundary(model, ax=ax)
    plot_boundary(model, ax=ax, xlim=(-5, 5), ylim=(-5, 5), density=True)
    assert_allclose(vertices_of(ax.lines[0])[:, 0], 1, atol=1e-6)
    assert_allclose(np.abs(ax.collections[0].get_segments()[1]).sum(axis=1), 2, atol=0.05)


@pytest.mark.parametrize(
    "estimator",
    [
        estimators.QuadraticDiscriminantAnalysis(),
        LinearDiscriminantAnalysis(),
        MultinomialNB(),
    ],
    ids=repr,
)
def test_estimators_supply_their_names(ax, estimator):
    frame, labels = pd.DataFrame(X + 8, columns=["u", "v"]), np.array(["z", "y", "x"])[Y]
    with pytest.raises(NotFittedError):
        plot_boundary(estimator, ax=ax)
    plot_boundary(estimator.fit(frame, labels), frame[["v", "u"]], labels, ax=ax)
    assert (names_in(ax), ax.get_xlabel()) == (["x", "y", "z"], "u")
    assert_array_equal(ax.collections[0].get_offsets(), frame[labels == "x"])
    vertices = pd.DataFrame(vertices_of(ax.lines[0]), columns=frame.columns)
    assert_ties(estimator.predict_log_proba(vertices))


def test_an_optimal_classifier_needs_no_fit(ax):
    plot_boundary(estimators.OptimalBayesClassifier([[0, 0], [2, 0]], np.eye(2)), ax=ax)
    assert_allclose(vertices_of(ax.lines[0])[:, 0], 1, atol=1e-6)


def test_each_category_gets_a_band(ax):
    frame = pd.DataFrame({"size": X[:, 0], "plan": np.array(["$a$", "b", "c"])[Y], "age": X[:, 1]})
    estimator = estimators.MixedNB(alpha=30).fit(frame, Y)
    at = {"size": 0, "plan": "b", "age": 0.5}
    options = {"features": ("size", "plan"), "colors": ["red", "lime", "blue"], "lines": False}
    plot_boundary(estimator, frame, ax=ax, at=at, **options).collections[0].remove()
    assert [text.get_text() for text in ax.get_yticklabels()] == ["$a$", "b", "c"]
    rows = frame.assign(size=0.8 * X[:, 0], age=0.5)
    shown = colours_at(ax, np.c_[rows["size"], Y + 0.3])
    assert_labels(shown.argmax(axis=1), estimator.predict_proba(rows), margin=0.02)


def test_without_axes_it_opens_a_figure():
    plt.switch_backend("agg")
    figure = plot_boundary(P.model()).figure
    assert figure is plt.gcf()
    plt.close(figure)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": X[:, :1]}, r"x has shape \(90, 1\)"),
        ({"y": Y}, "y needs x"),
        ({"x": X, "y": Y[1:]}, "x has 90 rows"),
        ({"x": X, "y": Y + 1}, "y holds 3"),
        ({"class_names": ["a"]}, "1 entries for 3 classes"),
        ({"feature_names": ["a"]}, "1 entries for 2 features"),
        ({"colors": ["red"]}, "1 entries.*3 classes"),
        ({"features": ("a", "b")}, r"names \['a', 'b'\]"),
        ({"features": "pca"}, "'discriminant'"),
        ({"features": "discriminant", "at": [0, 0]}, "takes no at"),
        ({"legend": "left"}, "legend is 'left'"),
        ({"overlay": problem("full", 6, 3).model()}, "length 6"),
    ],
)
def test_bad_arguments_are_named_and_draw_nothing(ax, options, message):
    with pytest.raises(ValueError, match=message):
        plot_boundary(P.model(), ax=ax, **options)
    assert not ax.has_data()


def test_the_gallery_draws_the_pictures_that_the_manual_shows():
    docs = Path(__file__).parent.parent / "docs"
    names = {name for name, _ in runpy.run_path(docs / "gallery.py")["pictures"]()}
    page = (docs / "boundaries.md").read_text("utf-8")
    assert len(names) == 4
    assert all(f"(images/{name})" in page and (docs / "images" / name).exists() for name in names)


def test_a_mixture_gives_its_own_window():
    model = jb.from_mixtures([[[0, 0], [10, 0]], [[5, 0], [5, 20]]], np.eye(2))
    ax = plot_boundary(model, ax=Figure().subplots(), resolution=32)
    assert ax.get_xlim()[0] < -3 < 13 < ax.get_xlim()[1]
    assert ax.get_ylim()[0] < -3 < 23 < ax.get_ylim()[1]
