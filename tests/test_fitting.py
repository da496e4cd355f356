from functools import reduce

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

import jaxbayes as jb
from tests.problems import STRUCTURES, problem

pytestmark = pytest.mark.parametrize("structure", STRUCTURES)

PEERS = {
    "full": lambda: QuadraticDiscriminantAnalysis(tol=0),
    "shared": LinearDiscriminantAnalysis,
    "diagonal": lambda: GaussianNB(var_smoothing=0),
}


def textbook(structure, x, y, weights, shrinkage=0.0, pooling=0.0):
    classes = [y == k for k in np.unique(y)]
    means = np.array([np.average(x[c], axis=0, weights=weights[c]) for c in classes])
    own = np.array([np.cov(x[c].T, aweights=weights[c], bias=True) for c in classes])
    pooled = np.average(own, axis=0, weights=[weights[c].sum() for c in classes])
    pooling = 1 if structure == "shared" else pooling
    covariances = (1 - pooling) * own + pooling * pooled
    covariances = (1 - shrinkage) * covariances + shrinkage * np.diag(np.diag(pooled))
    return means, covariances * (np.eye(x.shape[1]) if structure == "diagonal" else 1)


@pytest.mark.parametrize("load", [load_iris, load_wine])
@pytest.mark.parametrize(("wide", "tolerance"), [(False, 1e-4), (True, 1e-9)])
def test_matches_scikit_learn(structure, load, wide, tolerance):
    x, y = load(return_X_y=True)
    with jax.enable_x64(wide):
        proba = jb.fit(jb.Gaussian(structure), x, y, 3).predict_proba(x)
    assert_allclose(proba, PEERS[structure]().fit(x, y).predict_proba(x), atol=tolerance)


@pytest.mark.usefixtures("each_tuning")
@pytest.mark.parametrize(("n", "d"), [(70_001, 3), (9001, 24)])
def test_weighted_moments_over_many_tiles(structure, n, d):
    x, y = problem(structure, d, 5).sample(n)
    order = np.argsort(y)  # so that most tiles lack most classes
    x, y, weights = x[order], y[order], np.random.default_rng(0).uniform(0, 3, n)
    model = jb.fit(jb.Gaussian(structure), x, y, 5, weights=weights)
    means, covariances = textbook(structure, x.astype(float), y, weights)
    assert_allclose(model.likelihood.means, means, atol=2e-5)
    assert_allclose(model.likelihood.covariances, covariances, atol=5e-5)
    assert_allclose(model.priors, np.bincount(y, weights) / weights.sum(), rtol=1e-5)


@given(shrinkage=st.floats(0, 1), pooling=st.floats(0, 1))
def test_shrinkage_and_pooling_follow_their_formulas(structure, shrinkage, pooling):
    x, y = problem("full", 3, 3).sample(60)
    weights = np.linspace(0.5, 2, 60)
    family = jb.Gaussian(structure, shrinkage=shrinkage, pooling=pooling)
    model = jb.fit(family, x, y, 3, weights=weights, priors=[0.8, 0.1, 0.1])
    _, expected = textbook(structure, x.astype(float), y, weights, shrinkage, pooling)
    assert_allclose(model.likelihood.covariances, expected, atol=1e-5)


@given(parts=st.lists(st.integers(0, 3), min_size=60, max_size=60))
def test_any_split_merges_to_the_whole(structure, parts):
    x, y = problem("full", 3, 3).sample(60, dtype=np.float64)
    x, family = x + 1e9, jb.Gaussian(structure)
    pieces = [jb.summarize(family, x, y, 3, weights=np.equal(parts, i)) for i in range(4)]
    merged = jb.estimate(family, reduce(jb.Statistics.merge, pieces))
    expected = PEERS[structure]().fit(x - 1e9, y).predict_proba(x - 1e9)
    assert_allclose(merged.predict_proba(x), expected, atol=2e-5)


@given(st.lists(st.integers(0, 3), min_size=60, max_size=60))
def test_whole_weights_are_repeated_rows(structure, repeats):
    x, y = problem("full", 3, 3).sample(60)
    repeats = np.where(np.arange(60) < 40, 1, repeats)
    model = jb.fit(jb.Gaussian(structure), x, y, 3, weights=repeats)
    peer = PEERS[structure]().fit(np.repeat(x, repeats, 0).astype(float), np.repeat(y, repeats))
    assert_allclose(model.predict_proba(x), peer.predict_proba(x.astype(float)), atol=2e-5)


@given(exponents=st.tuples(*[st.integers(-12, 12)] * 3), shift=st.floats(-1e8, 1e8))
def test_units_and_offsets_change_no_posterior(structure, exponents, shift):
    x, y = problem("full", 3, 3).sample(8, dtype=np.float64)  # too few rows for the plain rule
    moved = (x + shift) * 10.0 ** np.array(exponents)
    before, after = (jb.fit(jb.Gaussian(structure), v, y, 3).predict_proba(v) for v in (x, moved))
    assert_allclose(after, before, atol=1e-4)


def test_no_rows_merge_as_nothing(structure):
    x, y = problem("full", 3, 3).sample(60)
    family = jb.Gaussian(structure)
    some, none = jb.summarize(family, x, y, 3), jb.summarize(family, x[:0], y[:0], 3)
    for merged in (some.merge(none), none.merge(some)):
        jax.tree.map(assert_allclose, merged, some)
