from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import jaxbayes as jb
from jaxbayes.sklearn import from_sklearn
from tests.problems import problem

KEY = jax.random.key(0)


def assert_covers(estimate, truth, tolerance):
    assert 0 < estimate.standard_error <= tolerance
    assert abs(estimate.value - truth) <= 4 * estimate.standard_error


def three_in_line(gap, start=0.0, deviation=1.0):
    """Its Bayes error is 4/3 of the chance of straying half a gap to one side."""
    return jb.from_gaussians(start + deviation * gap * np.arange(3.0)[:, None], [[deviation**2]])


@pytest.mark.parametrize("structure", ["shared", "full", "diagonal"])
@pytest.mark.parametrize("scale", [0, 1, 6])
def test_two_classes_with_one_covariance_are_exact(structure, scale):
    p = problem("diagonal" if structure == "diagonal" else "shared", 3, 2)
    p = p._replace(
        structure=structure, means=scale * p.means + 1.7e9, covariances=p.covariances[[0, 0]]
    )
    gap = p.means[1] - p.means[0]
    distance, odds = (
        np.sqrt(gap @ np.linalg.solve(p.covariances[0], gap)),
        np.diff(np.log(p.priors)),
    )
    if scale:
        exact = p.priors @ norm.cdf(-distance / 2 + odds / distance * [1, -1])
    else:
        exact = p.priors.min()
    value, standard_error = jb.bayes_error(p.model().with_loss([[0, 9], [1, 0]]), KEY)
    assert standard_error == 0
    assert_allclose(value, exact, rtol=1e-4)


@given(
    costs=st.lists(st.integers(-2, 5), min_size=8, max_size=8),
    prior=st.sampled_from([0.0, 0.31, 0.83, 1.0]),
)
def test_a_linear_rule_under_any_loss_matches_quadrature(costs, prior):
    costs, priors = np.reshape(costs, (2, 4)), np.array([1 - prior, prior])
    means, deviations = np.array([[-1.0, 2.0], [0.5, 1.0]]), np.array([[1.0, 0.5], [2.0, 0.7]])
    truth = jb.from_mixtures(means[..., None], deviations[..., None, None] ** 2, priors=[1, 3])
    model = jb.from_gaussians([[0.0], [1.0]], [[1.0]], priors).with_loss(costs)

    x, step = np.linspace(-15, 15, 100_001, retstep=True)
    beliefs = priors * norm.pdf(x[:, None], [0, 1])
    actions = (beliefs[:, :1] * costs[0] + beliefs[:, 1:] * costs[1]).argmin(axis=1)
    joint = norm.pdf(x[:, None, None], means, deviations).mean(axis=2) * [0.25, 0.75]
    exact = step * np.sum(joint * costs.T[actions])
    assert_allclose(jb.expected_loss(model, truth, KEY), (exact, 0), atol=1e-3)


def test_scikit_learns_lda_is_judged_exactly():
    p = problem("full", 3, 2)
    lda = LinearDiscriminantAnalysis().fit(*p.sample(40, dtype=np.float64))
    w = lda.coef_[0]
    margins = (p.means @ w + lda.intercept_) / np.sqrt(p.covariances @ w @ w)
    exact = p.priors @ norm.cdf(margins * [1, -1])
    assert_allclose(jb.expected_loss(from_sklearn(lda), p.model(), KEY), (exact, 0), atol=1e-6)


def test_the_closed_form_has_a_gradient_and_sampling_refuses_one():
    def error(gap, num_classes):
        means = gap * jnp.arange(float(num_classes))[:, None]
        return jb.bayes_error(jb.from_gaussians(means, [[1.0]]), KEY).value

    gradient = jax.jit(jax.grad(error), static_argnums=1)
    assert_allclose(gradient(2.0, 2), -norm.pdf(1) / 2, rtol=1e-5)
    with pytest.raises(TypeError, match="no derivative"):
        gradient(2.0, 3)


@pytest.mark.parametrize(("start", "deviation"), [(0, 1), (1.7e9 + 50.3, 1e-3)])
def test_sampling_reaches_the_default_standard_error(start, deviation):
    estimate = jb.bayes_error(three_in_line(2, start, deviation), KEY)
    assert_covers(estimate, 4 / 3 * norm.cdf(-1), 1e-4)


def test_the_standard_error_is_honest():
    model, exact = three_in_line(2), 4 / 3 * norm.cdf(-1)
    estimates = [jb.bayes_error(model, key, tolerance=1e-2) for key in jax.random.split(KEY, 60)]
    values, standard_errors = np.transpose(estimates)
    scores = (values - exact) / standard_errors
    assert abs(scores.mean()) < 0.5
    assert 0.7 < scores.std() < 1.3
    # No row comes near a boundary here.
    assert_covers(jb.bayes_error(three_in_line(10), KEY), 4 / 3 * norm.cdf(-5), 1e-4)


def test_the_truths_loss_judges_a_rule_that_ignores_it():
    costs = 100 * np.abs(np.subtract.outer(range(3), range(3)) ** 2) + [0, 1, 2]
    chances = np.diff(norm.cdf([-np.inf, 1.5, 4.5, np.inf], loc=[[0], [2], [4]]))
    truth = three_in_line(2).with_loss(costs)
    estimate = jb.expected_loss(three_in_line(3), truth, KEY, tolerance=1e-3)
    assert_covers(estimate, np.mean(np.sum(chances * costs, axis=1)), 1e-3 * np.ptp(costs))


class Uniform(NamedTuple):
    starts: jax.Array

    def log_prob(self, x):
        return jnp.where(jnp.abs(x - self.starts[None] - 0.5) <= 0.5, 0.0, -jnp.inf)

    def sample(self, key, y):
        return (self.starts[y] + jax.random.uniform(key, y.shape))[:, None]


def test_own_likelihood_and_rows_that_the_rule_cannot_classify():
    def model(*starts):
        return jb.BayesClassifier(Uniform(jnp.array(starts)), jnp.zeros(2))

    truth = model(0.0, 0.5)
    assert_covers(jb.bayes_error(truth, KEY, tolerance=1e-3), 0.25, 1e-3)
    # Right on all of class 0, and wrong or silent on all of class 1.
    assert_covers(jb.expected_loss(model(0.0, 9.0), truth, KEY, tolerance=1e-3), 0.5, 1e-3)


def test_a_bad_traced_model_gives_nan():
    truth = three_in_line(2)
    bad = jax.jit(truth.with_priors)(-jnp.ones(3))
    for pair in [(bad, truth), (truth, bad)]:
        assert np.isnan(jb.expected_loss(*pair, KEY, tolerance=1e-2)).all()


def test_bad_arguments():
    model = three_in_line(2)
    for other in (np.zeros((2, 1)), np.zeros((3, 2))):
        with pytest.raises(ValueError, match=r"\(3, 1\) for model"):
            jb.expected_loss(model, jb.from_gaussians(other, np.eye(other.shape[1])), KEY)
    with pytest.raises(ValueError, match="4 actions"):
        jb.expected_loss(model.with_loss(np.ones((3, 4))), model.with_loss(np.ones((3, 3))), KEY)
    with pytest.raises(ValueError, match="tolerance"):
        jb.bayes_error(model, KEY, tolerance=0)
    with pytest.raises(TypeError, match="must be a BayesClassifier"):
        jb.bayes_error(LinearDiscriminantAnalysis(), KEY)
    with pytest.raises(TypeError, match="no sample"):
        jb.bayes_error(jb.batch_fit(jb.Multinomial(), [[1, 0], [0, 1]], [0, 1], 2), KEY)
