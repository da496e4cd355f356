import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, logsumexp, softmax
from scipy.stats import laplace, norm, poisson

import jaxbayes as jb
from jaxbayes import chunks
from jaxbayes.trees import pytree
from tests.problems import STRUCTURES, Problem, assert_labels, problem

XS, YS = np.linspace(-4, 4, 37), np.linspace(-3, 3, 23)
REJECT = np.c_[1 - np.eye(3), np.full(3, 0.3)]


@pytree
class Laplace:
    """A user's own likelihood."""

    centres: jax.Array

    def log_prob(self, x):
        return jnp.stack([-jnp.abs(x - c[None]).sum(-1) for c in self.centres], -1)


def mesh(*axes):
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))


def on_plane(features, at):
    rows = np.tile(np.asarray(at, float), (XS.size * YS.size, 1))
    rows[:, features] = mesh(XS, YS)
    return rows


def marginal_of(p, features):
    return p._replace(
        means=p.means[:, features], covariances=p.covariances[:, features][:, :, features]
    )


@pytest.mark.parametrize("structure", STRUCTURES)
def test_labels_match_scipy(structure):
    p = problem(structure, 2, 3)
    labels = jb.decision_grid(p.model(), XS, YS)
    assert isinstance(labels, jax.Array)
    assert (labels.shape, labels.dtype) == ((23, 37), np.int8)
    assert_labels(labels.ravel(), p.joint(mesh(XS, YS)), margin=1e-4)


def test_real_outputs_match_scipy():
    p = problem("full", 2, 3)
    model, joint = p.model(), p.joint(mesh(XS, YS)).reshape(23, 37, 3)
    expected = {
        "proba": softmax(joint, -1),
        "log_proba": log_softmax(joint, -1),
        "log_density": logsumexp(joint, -1),
    }
    for output, values in expected.items():
        result = jb.decision_grid(model, XS, YS, output=output)
        assert result.dtype == np.float32
        assert_allclose(result, values, atol=1e-4)


def test_three_axes(each_tuning):
    p, zs = problem("full", 3, 3), np.linspace(-2, 2, 5)
    joint = p.joint(mesh(XS, YS, zs))
    labels = jb.decision_grid(p.model(), XS, YS, zs)
    assert labels.shape == (23, 37, 5)
    assert_labels(labels.ravel(), joint, margin=1e-4)
    proba = jb.decision_grid(p.model(), XS, YS, zs, output="proba")
    assert_allclose(proba, softmax(joint, 1).reshape(23, 37, 5, 3), atol=2e-5)


@given(seed=st.integers(0, 1000))
def test_honours_priors_and_loss(seed):
    p, loss = problem("full", 2, 3, seed), np.random.default_rng(seed).uniform(0, 3, (3, 4))
    labels = jb.decision_grid(p.model().with_loss(loss), XS, YS)
    assert_labels(labels.ravel(), -p.proba(mesh(XS, YS)) @ loss, margin=1e-5)


def test_many_classes_get_wider_labels():
    p = problem("full", 2, 130)
    labels = jb.decision_grid(p.model(), XS, YS)
    assert labels.dtype == np.int16
    assert_labels(labels.ravel(), p.joint(mesh(XS, YS)), margin=1e-4)


def test_an_animation_over_priors_is_one_call():
    p, priors = problem("shared", 2, 3), np.random.default_rng(0).dirichlet(np.ones(3), 4)
    model = p.model()
    frames = jax.jit(jax.vmap(lambda q: jb.decision_grid(model.with_priors(q), XS, YS)))(priors)
    for frame, q in zip(frames, priors, strict=True):
        assert_labels(frame.ravel(), p._replace(priors=q).joint(mesh(XS, YS)), margin=1e-4)


def test_traced_axes_in_several_bands():
    p, axis = problem("full", 2, 3), np.linspace(-4, 4, 300, dtype=np.float32)
    labels = jax.jit(jb.decision_grid)(p.model().with_loss(REJECT), axis, axis)
    assert_labels(labels.ravel(), -p.proba(mesh(axis, axis)) @ REJECT, margin=1e-5)


def test_posteriors_have_gradients():
    model = problem("full", 2, 3).model()

    def share(log_prior):
        changed = jb.BayesClassifier(model.likelihood, log_prior)
        return jb.decision_grid(changed, XS, YS, output="proba")[..., 0].mean()

    proba = problem("full", 2, 3).proba(mesh(XS, YS))
    expected = (proba[:, :1] * (np.eye(3)[0] - proba)).mean(axis=0)
    assert_allclose(jax.grad(share)(model.log_prior), expected, atol=1e-5)


def test_a_new_model_compiles_nothing(compilations):
    first, second = (problem("full", 2, 3, seed).model() for seed in (0, 1))
    jb.decision_grid(first, XS, YS)
    compilations.clear()
    jb.decision_grid(second, XS + 1, YS)
    assert not compilations


# Variances 1 and 4 about one mean: the classes tie on the circle of squared radius 8 log(4) / 3.
RINGS = Problem("full", np.zeros((2, 2)), np.array([np.eye(2), 4 * np.eye(2)]), np.full(2, 0.5))
RADIUS = np.sqrt(8 * np.log(4) / 3)


@pytest.mark.parametrize("width", [1e-2, 1e-5, 1e-7, 1e-10])
def test_zoomed_far_in(width):
    xs, ys = 0.6 * RADIUS + width * XS, 0.8 * RADIUS + 1.1 * width * (YS + 0.01)
    labels = jb.decision_grid(RINGS.model(), xs, ys)
    assert_array_equal(labels, np.hypot(*np.meshgrid(xs, ys)) > RADIUS)
    assert 0.3 < labels.mean() < 0.7


def test_timestamps_with_and_without_tracing():
    p, shift = problem("full", 2, 3), np.array([1.7e9, -3e7])
    model, xs, ys = p._replace(means=p.means + shift).model(), XS + shift[0], YS + shift[1]
    traced = jax.jit(lambda m: jb.decision_grid(m, xs, ys))(model)
    for labels in (jb.decision_grid(model, xs, ys), traced):
        assert_labels(labels.ravel(), p.joint(mesh(XS, YS)), margin=1e-4)


def test_far_from_every_class():
    model = jb.from_gaussians([[-1.0, 0.0], [1.0, 0.0]], [np.eye(2)] * 2)
    proba = jb.decision_grid(model, XS, YS + 1e5, output="proba")
    assert_allclose(proba[..., 1], np.tile(1 / (1 + np.exp(-2 * XS)), (23, 1)), atol=1e-5)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_marginals_match_scipy(structure):
    p = problem(structure, 6, 3)
    small, rows = marginal_of(p, [4, 1]), mesh(XS, YS)
    marginal = p.model().with_loss(REJECT).marginal([-2, 1])
    assert (marginal.num_features, marginal.num_actions) == (2, 4)
    assert_allclose(marginal.joint_log_prob(rows), small.joint(rows), atol=2e-4)
    labels = jb.decision_grid(p.model(), XS, YS, features=(4, 1))
    assert_labels(labels.ravel(), small.joint(rows), margin=1e-4)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_slices_match_scipy(structure):
    p, at = problem(structure, 6, 3), [0.5, np.nan, -1.0, 2.0, 99.0, 0.0]
    joint = p.joint(on_plane([4, 1], at))
    labels = jb.decision_grid(p.model(), XS, YS, features=(4, 1), at=at)
    assert_labels(labels.ravel(), joint, margin=1e-4)
    density = jb.decision_grid(p.model(), XS, YS, features=(4, 1), at=at, output="log_density")
    assert_allclose(density.ravel(), logsumexp(joint, 1), atol=2e-4)


@given(seed=st.integers(0, 1000))
def test_views_are_free_of_units_and_offsets(seed):
    p, rng = problem("full", 6, 3, seed), np.random.default_rng(seed)
    units, at = 10.0 ** rng.uniform(-8, 8, 6), rng.normal(size=6)
    shift = units * 1e7 * rng.normal(size=6)
    moved = jb.from_gaussians(
        p.means * units + shift, p.covariances * np.outer(units, units), p.priors
    )
    axes = XS * units[4] + shift[4], YS * units[1] + shift[1]
    labels = jb.decision_grid(moved, *axes, features=(4, 1))
    assert_labels(labels.ravel(), marginal_of(p, [4, 1]).joint(mesh(XS, YS)), margin=2e-4)
    labels = jb.decision_grid(moved, *axes, features=(4, 1), at=at * units + shift)
    assert_labels(labels.ravel(), p.joint(on_plane([4, 1], at)), margin=2e-4)


def test_slices_under_vmap():
    p, points = problem("full", 6, 3), np.random.default_rng(0).normal(size=(2, 6))
    model = p.model()
    frames = jax.vmap(lambda at: jb.decision_grid(model, XS, YS, features=(4, 1), at=at))(points)
    for frame, at in zip(frames, points, strict=True):
        assert_labels(frame.ravel(), p.joint(on_plane([4, 1], at)), margin=1e-4)


def test_a_slice_keeps_nothing_of_the_other_features():
    part = problem("full", 6, 3).model().likelihood.sliced((4, 1), np.zeros(6))
    assert all(6 not in leaf.shape for leaf in jax.tree.leaves(part))


def test_views_ignore_constant_features():
    x, y = problem("full", 6, 3).sample(300, dtype=float)
    x[:, [0, 4]] = 7
    model = jb.fit(jb.Gaussian("full"), x, y, 3)
    covariances = np.array([np.cov(x[y == k].T, bias=True) for k in range(3)])
    means = np.array([x[y == k].mean(axis=0) for k in range(3)])
    fitted, at = Problem("full", means, covariances, np.full(3, 1 / 3)), np.full(6, 0.5)

    labels = jb.decision_grid(model, XS, YS, features=(4, 1))
    assert_labels(labels.ravel(), marginal_of(fitted, [1]).joint(mesh(XS, YS)[:, 1:]))
    density = jb.decision_grid(model, XS, YS, features=(4, 1), at=at, output="log_density")
    joint = marginal_of(fitted, [1, 2, 3, 5]).joint(on_plane([4, 1], at)[:, [1, 2, 3, 5]])
    assert_allclose(density.ravel(), logsumexp(joint, 1), atol=2e-4)


def test_your_own_likelihood():
    centres, at = np.array([[0.0, 1.0, 2.0], [1.0, -1.0, 0.0]]), [0.0, 0.3, 0.0]
    model = jb.BayesClassifier(Laplace(jnp.asarray(centres)), jnp.zeros(2))
    joint = laplace.logpdf(on_plane([2, 0], at)[:, None], centres).sum(-1)
    proba = jb.decision_grid(model, XS, YS, features=(2, 0), at=at, output="proba")
    assert_allclose(proba.reshape(-1, 2), softmax(joint, 1), atol=1e-5)
    with pytest.raises(TypeError, match="Laplace has no marginal method; pass at="):
        jb.decision_grid(model, XS, YS, features=(2, 0))
    with pytest.raises(TypeError, match="Laplace has no marginal"):
        model.marginal([0])


def test_your_own_likelihood_far_from_the_origin():
    model = jb.BayesClassifier(Laplace(jnp.array([[2.0**30, 0], [2.0**30 + 256, 0]])), jnp.zeros(2))
    labels = jb.decision_grid(model, 2.0**30 + 128 + 40 * (XS + 0.1), YS)
    assert_array_equal(labels, np.tile(XS + 0.1 > 0, (23, 1)))


def test_counts_beside_timestamps():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    x = np.c_[1.7e9 + y + rng.normal(size=200), rng.poisson(3 + y), rng.poisson(6 - y)]
    family = jb.Mixed([([0], jb.Gaussian("diagonal")), ([1, 2], jb.Poisson(alpha=0))])
    model, at, counts = jb.fit(family, x, y, 2), [1.7e9 + 0.3, 0, 0], np.arange(1.0, 9)
    times = [norm(x[y == k, 0].mean(), x[y == k, 0].std()).logpdf(at[0]) for k in (0, 1)]
    rates = np.array([x[y == k, 1:].mean(axis=0) for k in (0, 1)])
    joint = poisson.logpmf(mesh(counts, counts)[:, None], rates).sum(axis=2)

    def grid(model, **options):
        return jb.decision_grid(model, counts, counts, features=(1, 2), output="proba", **options)

    assert_allclose(jax.jit(grid)(model).reshape(-1, 2), softmax(joint, 1), atol=1e-4)
    assert_allclose(grid(model, at=at).reshape(-1, 2), softmax(joint + times, 1), atol=1e-4)


@pytest.mark.parametrize("tile_bytes", [16, 256])
def test_tiles_fill_any_out(tile_bytes, monkeypatch, capsys):
    monkeypatch.setattr(chunks, "COPY_BYTES", tile_bytes)
    p, out = problem("full", 2, 3), np.full((37, 46), 9, np.int64)[:, ::2].T
    assert jb.decision_grid(p.model(), XS, YS, out=out, progress=True) is out
    assert_labels(out.ravel(), p.joint(mesh(XS, YS)), margin=1e-4)
    assert "100%" in capsys.readouterr().err


def test_a_memory_map_is_filled_in_bounded_memory(tmp_path):
    axis = np.linspace(-4, 4, 8192)
    out = np.lib.format.open_memmap(tmp_path / "labels.npy", "w+", np.int8, (8192, 8192))
    tracemalloc.start()
    jb.decision_grid(RINGS.model(), axis, axis, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < out.nbytes / 4
    assert out.mean() == pytest.approx(1 - np.pi * RADIUS**2 / 64, abs=1e-4)


def test_what_cannot_fit_is_refused():
    axis = np.linspace(-4, 4, 2**22)
    with pytest.raises(MemoryError, match=r"16,384.0 GiB.*open_memmap.*'int8'"):
        jb.decision_grid(RINGS.model(), axis, axis)


def test_axes_as_users_hold_them():
    model, xs, ys = problem("full", 2, 3).model(), np.arange(-18, 19), np.arange(-11, 12)
    expected = problem("full", 2, 3).joint(mesh(xs, ys)).argmax(1).reshape(23, 37)
    for hold in (list, pd.Series, jnp.asarray, lambda a: np.repeat(a, 2).astype(">f8")[::2]):
        assert_array_equal(jb.decision_grid(model, hold(xs), hold(ys)), expected)
    assert jb.decision_grid(model, [], ys).shape == (23, 0)
    assert jb.decision_grid(model, xs, [], output="proba").shape == (0, 37, 3)


def test_a_bad_coordinate_spoils_only_its_own_line():
    p, xs = problem("full", 2, 3), XS.copy()
    xs[[0, 5]] = np.nan, np.inf
    labels = np.asarray(jb.decision_grid(p.model(), xs, YS))
    assert (labels[:, [0, 5]] == -1).all()
    assert_labels(labels[:, 6:].ravel(), p.joint(mesh(XS[6:], YS)), margin=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "length 6.*features="),
        ({"at": np.zeros(6)}, "at needs features"),
        ({"features": (0, 6)}, "feature 6 is out of range"),
        ({"features": (5, -1)}, "twice"),
        ({"features": (0, 1, 2)}, "2 axes need 2 columns"),
        ({"features": (0.0, 1.0)}, "column indices"),
        ({"features": (0, 1), "at": np.zeros(4)}, r"at has shape \(4,\).*\(6,\)"),
        ({"features": (0, 1), "at": [0, 0, 0, np.nan, 0, 0]}, "column 3 is nan"),
        ({"features": (0, 1), "output": "labels"}, "output is 'labels'"),
        ({"features": (0, 1), "out": np.empty((37, 23), np.int8)}, r"\(37, 23\).*\(23, 37\)"),
        ({"features": (0, 1), "out": np.empty((23, 37), np.uint8)}, "signed"),
        ({"features": (0, 1), "zs": np.zeros((2, 2))}, "zs has shape"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        jb.decision_grid(problem("full", 6, 3).model(), XS, YS, **options)


def test_out_is_refused_under_jit():
    with pytest.raises(TypeError, match="on the host"):
        jax.jit(lambda m: jb.decision_grid(m, XS, YS, out=np.empty((23, 37))))(RINGS.model())
