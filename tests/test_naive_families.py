"""The families of counts and codes, missing cells, and mixed blocks."""

from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import multivariate_normal, norm, poisson
from sklearn import naive_bayes

import jaxbayes as jb
from tests.problems import LINE_POSTERIOR_AT_2, LINE_X, LINE_Y, assert_labels

FAMILIES = {
    "multinomial": jb.Multinomial,
    "complement": jb.Complement,
    "bernoulli": jb.Bernoulli,
    "poisson": jb.Poisson,
    "categorical": lambda **options: jb.Categorical(6, **options),
}
SPARSE = list(FAMILIES)[:4]
each_family = pytest.mark.parametrize("name", FAMILIES)


def counts(n=300, d=8, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 3
    return rng.poisson(rng.uniform(0.5, 2.5, (3, d))[y]).clip(0, 5).astype(float), y


def reference_joint(name, x, y, weights, queries):
    if name == "poisson":
        sizes = np.bincount(y, weights)
        rates = (np.eye(3)[y].T * weights @ x + 0.5) / sizes[:, None]
        return poisson.logpmf(queries[:, None], rates).sum(2) + np.log(sizes / sizes.sum())
    options = {"min_categories": 6} if name == "categorical" else {}
    peer = getattr(naive_bayes, f"{name.capitalize()}NB")(alpha=0.5, **options).fit(x, y, weights)
    return peer.predict_joint_log_proba(queries) - (np.log(3) if name == "complement" else 0)


@each_family
@pytest.mark.parametrize("fit", [jb.fit, jb.batch_fit])
def test_weighted_fits_match_their_references(name, fit):
    x, y = counts(40_001)
    weights = np.linspace(0, 2, len(y))
    model = fit(FAMILIES[name](alpha=0.5), x, y, 3, weights=weights)
    joint = reference_joint(name, x, y, weights, x)
    assert_allclose(model.joint_log_prob(x), joint, atol=2e-4)
    assert_allclose(model.predict_proba(x), softmax(joint, 1), atol=3e-5)
    assert_labels(jb.batch_predict(model, x), joint)


@each_family
@given(parts=st.lists(st.booleans(), min_size=300, max_size=300))
def test_any_split_merges_to_the_whole(name, parts):
    (x, y), family = counts(), FAMILIES[name](alpha=0.5)
    pieces = [jb.summarize(family, x, y, 3, weights=np.equal(parts, side)) for side in (0, 1)]
    model = jb.estimate(family, reduce(jb.Statistics.merge, pieces))
    expected = softmax(reference_joint(name, x, y, np.ones(300), x), 1)
    assert_allclose(model.predict_proba(x), expected, atol=1e-5)


@pytest.mark.parametrize("name", SPARSE)
def test_sparse_rows_even_with_duplicate_entries(name):
    x, y = counts()
    x[5] = 0
    half = scipy.sparse.csr_array(x / 2)
    doubled = np.repeat(half.data, 2), np.repeat(half.indices, 2), 2 * half.indptr
    joint = reference_joint(name, x, y, np.ones(300), x)
    for rows in (scipy.sparse.csr_matrix(doubled, x.shape), scipy.sparse.coo_array(x.astype(int))):
        model = jb.fit(FAMILIES[name](alpha=0.5), rows, y, 3)
        assert_allclose(model.joint_log_prob(rows), joint, atol=1e-4)
        assert_labels(jb.batch_predict(model, rows), joint)


def test_sparse_rows_are_never_made_dense():
    n, d = 300_000, 1_000_000  # 1.2 TB if dense
    y = np.arange(n) % 2
    columns = 2 * np.random.default_rng(0).integers(0, 500, n) + y
    x = scipy.sparse.csr_array((np.ones(n, "f4"), columns, np.arange(n + 1)), (n, d))
    assert_array_equal(jb.batch_predict(jb.batch_fit(jb.Multinomial(), x, y, 2), x), y)


def test_counts_stay_exact_in_batch_fit():
    x = np.ones((200_000, 2), np.float32)
    x[0, 0], x[0, 1] = 2**25, 2**25  # float32 sums would drop every later 1
    x[1:, 1] = 0
    model = jb.batch_fit(jb.Multinomial(alpha=0), x, np.zeros(len(x), int), 1)
    gap = np.diff(model.joint_log_prob(np.eye(2))[:, 0])
    assert_allclose(-gap, np.log1p(199_999 / 2**25), rtol=1e-4)


@pytest.mark.parametrize("hold", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("family", "expected"),
    [
        (jb.Multinomial(alpha=0), [[2 / 3, 1 / 3], [0, 1]]),
        (jb.Complement(alpha=0), [[2 / 3, 1 / 3], [0, 1]]),
        (jb.Bernoulli(alpha=0), [[1, 0], [0, 1]]),
        (jb.Poisson(alpha=0), [[2 / 3, 1 / 3], [0, 1]]),
    ],
)
def test_zero_log_zero(hold, family, expected):
    model = jb.fit(family, hold([[2, 0], [1, 1]]), [0, 1], 2)
    assert_allclose(model.predict_proba(hold([[1, 0], [1, 1]])), expected, atol=1e-6)


def test_a_row_impossible_under_every_class():
    model = jb.fit(jb.Multinomial(alpha=0), [[2, 0], [0, 1]], [0, 1], 2)
    assert_array_equal(model.predict([[1, 1], [0, 3]]), [-1, 1])


def test_alpha_goes_with_features():
    model = jb.fit(jb.Bernoulli(alpha=np.array([1, 10])), [[1, 0], [0, 1]], [0, 1], 2)
    expected = [[2 / 3, 10 / 21], [1 / 3, 11 / 21]]
    assert_allclose(jax.nn.sigmoid(model.likelihood.logits), expected, rtol=1e-6)
    with pytest.raises(ValueError, match=r"alpha has shape \(3,\)"):
        jb.fit(jb.Bernoulli(alpha=np.ones(3)), [[1, 0], [0, 1]], [0, 1], 2)


def test_an_unseen_category_says_nothing():
    model = jb.fit(jb.Categorical([2, 2]), [[0, 0], [0, 1], [1, 1], [1, 1]], LINE_Y, 2)
    assert_allclose(model.predict_proba([[1, 5], [1, 1e30]]), [[0.25, 0.75]] * 2, atol=1e-6)
    assert model.predict([0.5, 1]) == -1
    with pytest.raises(ValueError, match=r"row 1, column 0; values must be integers in \[0, 2\)"):
        jb.fit(jb.Categorical(2), [[0], [2]], [0, 1], 2)


@each_family
def test_bad_cells_and_absent_classes(name):
    (x, y), family = counts(), FAMILIES[name]()
    model = jb.fit(family, x, y, 4, priors=np.ones(4))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(model))
    assert_array_equal(model.with_priors(np.ones(4)).predict_proba(x)[:, 3], 0)
    x[[7, 8, 9], 2] = -1, np.nan, np.inf
    assert_array_equal(np.flatnonzero(model.predict(x) == -1), [7, 8, 9])
    for rows in (x, scipy.sparse.csr_array(x))[: 1 + (name in SPARSE)]:
        with pytest.raises(ValueError, match="-1.0 in row 7, column 2"):
            jb.fit(family, rows, y, 4)
    assert np.isnan(jax.jit(lambda x: jb.fit(family, x, y, 4).predict_proba(x[:1]))(x)).all()
    with pytest.raises(TypeError, match="no Mahalanobis"):
        model.squared_mahalanobis(x)


def test_complement_has_no_density():
    with pytest.raises(TypeError, match="no density"):
        jb.fit(jb.Complement(), *counts(), 3).log_density(np.ones(8))


@pytest.mark.parametrize("fit", [jb.fit, jb.batch_fit])
@pytest.mark.parametrize("name", ["gaussian", "bernoulli", "poisson", "categorical"])
def test_missing_cells_are_left_out(name, fit):
    make = FAMILIES.get(name, lambda **options: jb.Gaussian("diagonal", **options))
    x, y = counts(d=2)
    x += 1.7e9 * (name == "gaussian")
    is_missing = np.random.default_rng(1).random(x.shape) < 0.3
    is_missing[:3] = True
    holed = np.where(is_missing, np.nan, x)
    expected = np.full((300, 3), np.log(1 / 3))
    for j in range(2):
        alone = jb.fit(make(), x[:, [j]], y, 3, weights=~is_missing[:, j])
        expected += ~is_missing[:, [j]] * np.asarray(alone.likelihood.log_prob(x[:, [j]]))
    for rows in (holed, scipy.sparse.csr_array(holed))[: 1 + (name in SPARSE)]:
        model = fit(make(missing="marginalize"), rows, y, 3)
        assert_allclose(model.joint_log_prob(rows), expected, atol=1e-4)
        assert_allclose(model.predict_proba(rows), softmax(expected, 1), atol=1e-5)


def test_a_missing_word_count_is_no_count():
    x, y = counts()
    model = jb.fit(jb.Multinomial(missing="marginalize"), np.where(x == 0, np.nan, x), y, 3)
    expected = naive_bayes.MultinomialNB().fit(x, y).predict_proba(x)
    assert_allclose(model.predict_proba(np.where(x == 0, np.nan, x)), expected, atol=1e-5)


def test_a_feature_that_one_class_never_showed():
    x = np.c_[LINE_X, [np.nan, np.nan, 4, 6]]
    model = jb.fit(jb.Gaussian("diagonal", missing="marginalize"), x, LINE_Y, 2)
    assert_allclose(model.predict_proba([2, 9]), LINE_POSTERIOR_AT_2, atol=1e-5)


@pytest.mark.parametrize("fit", [jb.fit, jb.batch_fit])
def test_mixed_blocks_multiply(fit):
    codes, y = counts(40_000, d=2)
    real = np.random.default_rng(1).normal(size=(len(y), 3)) @ np.triu(np.ones((3, 3))) + y[:, None]
    x = np.c_[real[:, 0] + 1.7e9, codes[:, 0], real[:, 1:], codes[:, 1]]
    blocks = [([2, 0], jb.Gaussian("full")), ([3], jb.Gaussian("diagonal"))]
    family = jb.Mixed([*blocks, ([4], jb.Categorical(6, 0.5)), ([1], jb.Poisson(0.5))])
    ones = np.ones(len(y))
    expected = reference_joint("poisson", x[:, [1]], y, ones, x[:, [1]])
    expected += reference_joint("categorical", x[:, [4]], y, ones, x[:, [4]])
    for k in range(3):
        own = real[y == k]
        pair = multivariate_normal(own[:, :2].mean(0), np.cov(own[:, :2].T, bias=True))
        expected[:, k] += pair.logpdf(real[:, :2]) - np.log(np.mean(y == k))
        expected[:, k] += norm.logpdf(real[:, 2], own[:, 2].mean(), own[:, 2].std())
    model = fit(family, x, y, 3)
    assert_allclose(model.joint_log_prob(x), expected, atol=3e-4)
    traced = jax.jit(lambda model: model.predict_proba(x[:50]))(model)
    assert_allclose(traced, softmax(expected[:50], 1), atol=1e-4)


def test_mixed_blocks_must_cover_the_columns():
    with pytest.raises(ValueError, match="exactly once"):
        jb.Mixed([([0, 1], jb.Poisson()), ([1], jb.Poisson())])
    with pytest.raises(ValueError, match=r"\(rows, 8\).*\(rows, 1\)"):
        jb.fit(jb.Mixed([([0], jb.Poisson())]), *counts(), 3)


@pytest.mark.usefixtures("x64")
@each_family
def test_gradient_reaches_alpha(name):
    x, y = counts(30)

    @jax.jit
    def objective(alpha):
        return jb.fit(FAMILIES[name](alpha=alpha), x, y, 4).predict_log_proba(x)[:, 0].mean()

    slope = (objective(jnp.array(0.7 + 1e-6)) - objective(jnp.array(0.7 - 1e-6))) / 2e-6
    assert_allclose(jax.grad(objective)(0.7), slope, rtol=1e-5)


@pytest.mark.parametrize("fit", [jb.fit, jb.batch_fit])
def test_rare_absences_survive_float32(fit):
    model = fit(jb.Bernoulli(), [[1], [0], [1], [0]], LINE_Y, 2, weights=[3e7, 10, 3e7, 1])
    assert_allclose(model.predict_proba([0]), [11 / 13, 2 / 13], atol=1e-5)
