from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxbayes as jb
from jaxbayes.families.draws import draw_categories
from jaxbayes.priors import log_of
from tests.problems import problem

KEY = jax.random.key(0)
N = 50_000
COUNTS, CLASSES = np.array([[0.0, 2.0], [1.0, 0.0], [1.0, 1.0]]), np.array([0, 1, 1])


def assert_frequencies(codes, probabilities):
    frequencies = np.bincount(np.asarray(codes, int), minlength=len(probabilities)) / len(codes)
    deviations = np.sqrt(np.multiply(probabilities, np.subtract(1, probabilities)) / len(codes))
    assert np.all(np.abs(frequencies - probabilities) <= 5 * deviations)


@pytest.mark.parametrize(("structure", "d"), [("full", 2), ("full", 6), ("shared", 2)])
def test_gaussian_moments(structure, d):
    p = problem(structure, d, 3)
    x, y = jax.device_get(p.model().sample(KEY, N))
    assert (x.dtype, y.dtype) == (np.float32, np.int32)
    assert_frequencies(y, p.priors)
    for k in range(3):
        z = np.linalg.solve(np.linalg.cholesky(p.covariances[k]), (x[y == k] - p.means[k]).T)
        assert_allclose(z.mean(axis=1), 0, atol=5 / np.sqrt(z.shape[1]))
        assert_allclose(np.cov(z), np.eye(d), atol=7 / np.sqrt(z.shape[1]))


def test_mixture_components_come_in_proportion():
    weights = np.array([[0.2, 0.8, 0.0], [0.5, 0.1, 0.4]])
    model = jb.from_mixtures(np.arange(6).reshape(2, 3, 1), [[1e-4]], weights, [0.3, 0.7])
    x, y = jax.device_get(model.sample(KEY, N))
    assert_array_equal(x[:, 0].round() // 3, y)
    assert_frequencies(x[:, 0].round(), (weights * [[0.3], [0.7]]).ravel())


def test_each_naive_family_in_its_own_columns():
    family = jb.Mixed(
        [
            ([3, 0, 7], jb.Categorical([3, 2, 3], alpha=0)),
            ([1, 8], jb.Poisson(alpha=0)),
            ([2], jb.Bernoulli(alpha=0)),
            ([4], jb.Bernoulli(alpha=0, threshold=5.0)),
            ([5, 6], jb.Gaussian("diagonal", missing="marginalize")),
        ]
    )
    rows = [
        [0, 1, 1, 2, 9, -1, 7, 1, 1e7],
        [1, 2, 0, 2, 9, 3, 7, 1, 1e7],
        [1, 3, 0, 2, 9, -1, 7, 0, 1e7],
        [1, 4, 0, 0, 0, 3, 7, 0, 1e7],
    ]
    rows = np.r_[rows, np.tile([0, 0, 0, 1, 0, 0, 7, 2, 0], (2, 1))]
    model = jb.batch_fit(family, rows, [0, 0, 0, 0, 2, 2], 3).with_priors([1, 1, 1])
    x, y = jax.device_get(model.sample(KEY, N))
    assert_frequencies(y, [0.5, 0, 0.5])  # class 1 had no rows
    assert np.all(np.delete(x[y == 2], 5, axis=1) == [0, 0, 0, 1, 0, 7, 2, 0])
    x = x[y == 0].astype(float)
    assert_frequencies(x[:, 0], [0.25, 0.75])
    assert_frequencies(x[:, 2], [0.75, 0.25])
    assert_frequencies(x[:, 3] * 3 + x[:, 7], np.outer([0.25, 0, 0.75], [0.5, 0.5, 0]).ravel())
    assert_frequencies(x[:, 4] > 5, [0.25, 0.75])
    assert_frequencies(np.minimum(x[:, 1], 6), np.diff([0, *stats.poisson(2.5).cdf(range(6)), 1]))
    assert stats.kstest(x[:, 5], stats.norm(1, 2).cdf).pvalue > 1e-4
    assert np.all(x[:, 6] == 7)
    assert stats.kstest(x[:, 8], stats.poisson(1e7).cdf).pvalue > 1e-4


@given(st.lists(st.sampled_from([0.0, 0.1, 1.0, 3.0]), min_size=6, max_size=6).filter(any))
def test_categories_come_in_proportion(masses):
    logits = log_of(np.array([[1.0] * 6, masses], np.float32))
    codes = jax.jit(draw_categories)(KEY, logits, np.ones(N, np.int32))
    assert_frequencies(codes, np.divide(masses, sum(masses)))


def test_rows_are_differentiable_in_the_means():
    def total(means):
        x, y = jb.from_gaussians(means, [[1.0]]).sample(KEY, 10)
        return x.sum(), y

    gradient, y = jax.jit(jax.grad(total, has_aux=True))(jnp.array([[0.0], [5.0]]))
    assert_allclose(gradient[:, 0], np.bincount(y, minlength=2))


@pytest.mark.parametrize(
    "family", [jb.Multinomial(), jb.Complement(), jb.Mixed([([0, 1], jb.Multinomial())])]
)
def test_families_without_a_sampler_say_so(family):
    with pytest.raises(TypeError, match="(Multinomial|Complement)Likelihood has no sample"):
        jb.batch_fit(family, COUNTS, CLASSES, 2).sample(KEY, 1)


def test_sizes_and_bad_models():
    model = jb.from_gaussians([[0.0], [1.0]], [[1.0]])
    assert [part.shape for part in model.sample(KEY, 0)] == [(0, 1), (0,)]
    with pytest.raises(ValueError, match="at least 0"):
        model.sample(KEY, -1)
    with pytest.raises(TypeError, match="static"):
        jax.jit(model.sample)(KEY, 3)
    x, y = replace(model, log_prior=model.log_prior * np.nan).sample(KEY, 3)
    assert np.isnan(x).all()
    assert_array_equal(y, -1)
