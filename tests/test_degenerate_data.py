"""Default fitting always answers, and the answer is sensible."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.model_selection import StratifiedKFold

import jaxbayes as jb
from tests.problems import LINE_POSTERIOR_AT_2, LINE_X, LINE_Y, STRUCTURES, problem

each_structure = pytest.mark.parametrize("structure", STRUCTURES)


@pytest.fixture(autouse=True, params=[False, True], ids=["float32", "float64"])
def each_precision(request):
    with jax.enable_x64(request.param):
        yield


def fit(structure, x, y, num_classes=2, **options):
    return jb.fit(jb.Gaussian(structure), x, y, num_classes, **options)


def test_a_small_feature_beside_a_large_one():
    x = [[-1e6, -0.001], [1e6, 0.001], [-1e6, 0.009], [1e6, 0.011]]
    log_proba = fit("diagonal", x, LINE_Y).predict_log_proba([0, 0.01])
    assert_allclose(log_proba[1] - log_proba[0], 50, rtol=1e-4)


@each_structure
def test_a_constant_column_is_ignored(structure):
    model = fit(structure, np.c_[LINE_X, np.full(4, 0.1)], LINE_Y)
    assert_allclose(model.predict_proba([2, 1e4]), LINE_POSTERIOR_AT_2, atol=1e-6)
    assert_allclose(model.log_density([2, 1e4]), fit(structure, LINE_X, LINE_Y).log_density([2]))
    assert model.predict([2, np.nan]) == -1


@each_structure
def test_streaming_one_row_at_a_time(structure):
    x, family = np.c_[LINE_X, np.full(4, 0.1)], jb.Gaussian(structure)
    a, b, c, d = (jb.summarize(family, x[i : i + 1], LINE_Y[i : i + 1], 2) for i in range(4))
    model = jb.estimate(family, a.merge(b).merge(c).merge(d))
    assert_allclose(model.predict_proba([2, 1e4]), LINE_POSTERIOR_AT_2, atol=1e-6)


@each_structure
def test_no_evidence_leaves_the_priors(structure):
    model = fit(structure, np.full((4, 2), 0.3), [0, 1, 1, 1])
    assert_allclose(model.predict_proba([5, 5]), [0.25, 0.75], atol=1e-6)


@pytest.mark.parametrize("structure", ["full", "shared"])
def test_a_duplicate_column_counts_once(structure):
    model = fit(structure, np.c_[LINE_X, LINE_X], LINE_Y)
    assert_allclose(model.predict_proba([2, 2]), LINE_POSTERIOR_AT_2, atol=1e-4)


@each_structure
def test_a_feature_constant_within_classes_decides(structure):
    x = np.array([[2, 0.3], [2, -1.2], [5, 0.8], [5, 2.0]])
    assert_array_equal(fit(structure, x, LINE_Y).predict([[2, 9], [5, -9], [3, 2]]), [0, 1, 0])
    assert_array_equal(fit(structure, x[:, :1], LINE_Y).predict([[3.4], [3.6]]), [0, 1])


@each_structure
def test_a_class_without_rows_is_impossible_under_any_prior(structure):
    model = fit(structure, LINE_X, 2 * LINE_Y, 3, priors=[1, 5, 1])
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(model))
    for rule in (model, model.with_priors([1, 1, 1])):
        assert_allclose(rule.predict_proba([2]), np.insert(LINE_POSTERIOR_AT_2, 1, 0), atol=1e-6)


@each_structure
def test_one_class_and_one_row(structure):
    assert_array_equal(fit(structure, [[3.0, 4.0]], [0], 1).predict_proba([9, 9]), [1])


@each_structure
def test_a_row_of_no_weight_may_hold_anything(structure):
    x, y = np.r_[[[1e9], [np.nan], [-1e300]], LINE_X], np.r_[0, 1, -1, LINE_Y]
    model = fit(structure, x, y, weights=[0, 0, 0, 1, 1, 1, 1])
    assert_allclose(model.predict_proba([2]), LINE_POSTERIOR_AT_2, atol=1e-6)


def test_a_zero_variance_borrows_from_the_pooled_one():
    model = fit("diagonal", [[1], [1], [1], [0], [4]], [0, 0, 0, 1, 1])
    assert_allclose(model.likelihood.covariances.ravel(), [(8 / 5) / 4, 4], rtol=1e-5)


def test_a_singular_class_borrows_from_the_pooled_covariance():
    x, y = problem("full", 4, 2).sample(40, dtype=np.float64)
    y = (np.arange(40) < 3).astype(int)
    large, small = (np.cov(x[y == k].T, bias=True) for k in range(2))
    pooled, share = (37 * large + 3 * small) / 40, 4 / (3 - 1 + 4)
    expected = [large, (1 - share) * small + share * pooled]
    assert_allclose(fit("full", x, y).likelihood.covariances, expected, atol=1e-5)


def test_fewer_rows_than_features_blend_with_the_diagonal():
    x, y = problem("shared", 10, 2).sample(6, dtype=np.float64)
    pooled = sum(np.cov(x[y == k].T, bias=True) for k in range(2)) / 2
    share = 10 / (6 - 2 + 10)
    expected = (1 - share) * pooled + share * np.diag(np.diag(pooled))
    assert_allclose(fit("shared", x, y).likelihood.covariances[0], expected, atol=1e-5)


@pytest.mark.parametrize("structure", ["full", "shared"])
def test_many_copies_of_few_features(structure):
    p = problem(structure, 3, 2)
    x, y = p.sample(3000)
    wide = x @ np.random.default_rng(0).normal(size=(3, 300)).astype(np.float32)
    proba = fit(structure, wide, y).predict_proba(wide)
    # In float32 the ridge's own rounding is heard, but it must not drown the signal.
    assert np.abs(np.subtract(proba, fit(structure, x, y).predict_proba(x))).mean() < 0.05


def test_breast_cancer_fits_in_any_units():
    x, y = load_breast_cancer(return_X_y=True)
    joint = []
    for k in range(2):
        mean, covariance = x[y == k].mean(0), np.cov(x[y == k].T, bias=True)
        distances = np.sum((x - mean) * np.linalg.solve(covariance, (x - mean).T).T, axis=1)
        joint.append(np.log(np.mean(y == k)) - (distances + np.linalg.slogdet(covariance)[1]) / 2)
    for rows in (x, x * 0.005):
        proba = fit("full", rows, y).predict_proba(rows)
        assert_allclose(proba, softmax(joint, 0).T, atol=1e-8 if proba.itemsize == 8 else 3e-3)


def test_a_class_of_five_rows_is_still_found():
    x, y = load_wine(return_X_y=True)
    held_out = np.flatnonzero(y == 2)[5:]
    model = fit("full", np.delete(x, held_out, 0), np.delete(y, held_out), 3)
    assert np.mean(model.predict(x[held_out]) == 2) > 0.5


@pytest.mark.parametrize(("structure", "least"), [("full", 0.94), ("diagonal", 0.84)])
def test_digits_with_dead_pixels(structure, least):
    x, y = load_digits(return_X_y=True)
    right = 0
    for train, test in StratifiedKFold(5).split(x, y):
        model = jb.batch_fit(jb.Gaussian(structure), x[train], y[train], 10)
        right += np.sum(jb.batch_predict(model, x[test]) == y[test])
    assert right / len(y) >= least


def test_a_redundant_column_does_not_blur_narrow_classes():
    rng, y = np.random.default_rng(0), np.arange(3000) % 3
    x = np.c_[rng.normal(size=3000) * np.array([0.001, 0.005, 1])[y], rng.integers(0, 2, 3000)]
    one_hot = np.c_[x, 1 - x[:, 1]]
    expected = fit("full", x, y, 3).predict_proba(x)
    assert_allclose(fit("full", one_hot, y, 3).predict_proba(one_hot), expected, atol=2e-3)
