from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree

import jaxbayes as jb
from jaxbayes import demo
from jaxbayes.trees import pytree
from tests.problems import Problem, problem
from tests.test_grid import RADIUS, RINGS, Laplace, mesh

WINDOW = (-4, 4), (-4, 4)


def unit_gaussians(means):
    return jb.from_gaussians(means, [np.eye(2)] * len(means))


def length(line):
    return np.hypot(*np.diff(line.vertices, axis=0).T).sum()


def inner_ends(lines, limit=4):
    ends = [tuple(end) for line in lines for end in line.vertices[[0, -1]]]
    return Counter(end for end in ends if np.abs(end).max() < limit - 1e-6)


@pytest.mark.parametrize("case", demo.CASES, ids=lambda case: case.name)
def test_vertices_lie_on_the_demos_conics(case):
    p = Problem("full", np.array(demo.MEANS), np.array(case.covariances, float), np.full(2, 0.5))
    lines = jb.boundary_lines(p.model(), (-8, 8), (-8, 8))
    assert len(lines) == (2 if case.name == "strong covariance" else 1)
    vertices = np.vstack([line.vertices for line in lines])
    slopes = np.einsum("kij,nkj->nki", np.linalg.inv(p.covariances), vertices[:, None] - p.means)
    distances = np.diff(p.joint(vertices))[:, 0] / np.hypot(*(slopes[:, 0] - slopes[:, 1]).T)
    assert np.abs(distances).max() < 1e-5


def test_a_closed_line_has_the_first_class_on_its_left():
    (line,) = jb.boundary_lines(RINGS.model(), *WINDOW)
    x, y = line.vertices.T
    assert_array_equal(line.vertices[0], line.vertices[-1])
    assert_allclose(np.hypot(x, y), RADIUS, atol=1e-8)
    signed_area = (x[:-1] * y[1:] - x[1:] * y[:-1]).sum() / 2
    assert signed_area == pytest.approx(np.pi * RADIUS**2, rel=1e-4)


def test_three_regions_meet_at_the_circumcentre():
    lines = jb.boundary_lines(unit_gaussians([[0, 0], [2, 0], [0, 3]]), *WINDOW)
    assert [line.classes for line in lines] == [(0, 1), (0, 2), (1, 2)]
    ((junction, count),) = inner_ends(lines).items()
    assert count == 3
    assert_allclose(junction, [1, 1.5], atol=1e-5)


@pytest.mark.parametrize("resolution", [512, 33])  # 33 puts the lines on the mesh's own
def test_four_regions_meet_at_a_point(resolution):
    model = unit_gaussians([[1, 1], [-1, 1], [-1, -1], [1, -1]])
    lines = jb.boundary_lines(model, *WINDOW, resolution=resolution)
    assert [line.classes for line in lines] == [(0, 1), (0, 3), (1, 2), (2, 3)]
    assert_allclose([length(line) for line in lines], 4, atol=1e-4)
    assert list(inner_ends(lines).values()) == [4]


@given(seed=st.integers(0, 1000), has_loss=st.booleans())
def test_lines_are_the_whole_boundary_and_nothing_else(seed, has_loss):
    p = problem("full", 2, 4, seed)
    loss = np.c_[1 - np.eye(4), np.full(4, 0.45)] if has_loss else 1 - np.eye(4)
    lines = jb.boundary_lines(p.model().with_loss(loss if has_loss else None), *WINDOW)
    for line in lines:
        risks = p.proba(line.vertices) @ loss
        assert (risks[:, line.classes] < risks.min(axis=1, keepdims=True) + 1e-3).all()
    assert all(count > 1 for count in inner_ends(lines).values())

    axis = np.linspace(-4, 4, 161)
    points = mesh(axis, axis).reshape(161, 161, 2)
    labels = (p.proba(mesh(axis, axis)) @ loss).argmin(axis=1).reshape(161, 161)
    changes = points[:, 1:][np.diff(labels) != 0]
    vertices = np.vstack([line.vertices for line in lines])
    assert KDTree(vertices).query(changes)[0].max() < 0.05 + 0.02
    inner = np.vstack([line.vertices[1:-1] for line in lines])
    assert not KDTree(inner).query_pairs(1e-9)


def test_a_reject_region_thinner_than_a_cell():
    model = unit_gaussians([[-500, 0], [500, 0]]).with_loss([[0, 1, 0.1], [1, 0, 0.1]])
    lines = jb.boundary_lines(model, *WINDOW)
    assert [line.classes for line in lines] == [(0, 2), (1, 2)]
    for line, side in zip(lines, (-1, 1), strict=True):
        assert_allclose(line.vertices[:, 0], side * np.log(9) / 1000, atol=1e-8)


def test_actions_that_are_never_taken_have_no_lines():
    never_cheaper = unit_gaussians([[-1, 0], [1, 1]]).with_loss([[0, 1, 0.5], [1, 0, 0.5]])
    assert [line.classes for line in jb.boundary_lines(never_cheaper, *WINDOW)] == [(0, 1)]
    twins = unit_gaussians([[-1, 0], [-1, 0], [1, 1]])
    assert [line.classes for line in jb.boundary_lines(twins, *WINDOW)] == [(0, 2)]
    assert jb.boundary_lines(twins.with_priors([1, 1, 0]), *WINDOW) == []


@pytest.mark.parametrize(("shift", "width"), [(0, 1e-9), (2**31, 0.1)])
def test_zoomed_in_or_far_out(shift, width):
    x, y = shift + 0.6 * RADIUS, shift + 0.8 * RADIUS
    model = RINGS._replace(means=RINGS.means + shift).model()
    (line,) = jb.boundary_lines(model, (x - width, x + width), (y - width, y + width))
    assert_allclose(np.hypot(*(line.vertices - shift).T), RADIUS, rtol=0, atol=1e-5 * width)
    assert length(line) == pytest.approx(2.5 * width, rel=0.01)


@pytree
class Boxes:
    centres: jax.Array

    def log_prob(self, x):
        is_inside = [(jnp.abs(x - c[None]) < 1.5).all(axis=-1) for c in self.centres]
        return jnp.where(jnp.stack(is_inside, axis=-1), 0.0, -jnp.inf)


def test_densities_that_jump_at_the_meshs_own_points():
    model = jb.BayesClassifier(Boxes(jnp.array([[1, 1], [2, -0.5]])), jnp.array([0.0, 1.0]))
    (line,) = jb.boundary_lines(model, (-3, 4), (-3, 4))
    assert_allclose(line.vertices[[0, -1]], [[0.5, -0.5], [2.5, 1]], atol=0.01)
    assert length(line) == pytest.approx(3.5, abs=0.02)


def test_a_slice_of_your_own_likelihood():
    model = jb.BayesClassifier(Laplace(jnp.array([[0.0, 0, 0], [2.0, 1, 0]])), jnp.zeros(2))
    (line,) = jb.boundary_lines(model, *WINDOW, features=(0, 2), at=[0, 1, 0])
    assert_allclose(line.vertices[:, 0], 0.5, atol=1e-8)  # |x| + 1 = |x - 2|


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"xlim": (1, 1)}, "xlim is"),
        ({"ylim": (0, np.inf)}, "ylim is"),
        ({"xlim": (0, 1, 2)}, "xlim is"),
        ({"xlim": (1, 1 + 1e-14)}, "too narrow for float64"),
        ({"resolution": 1}, "resolution is 1"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        jb.boundary_lines(RINGS.model(), **{"xlim": (0, 1), "ylim": (0, 1), **options})
