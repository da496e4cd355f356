import pickle
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn import datasets, discriminant_analysis, naive_bayes
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.covariance import OAS, EmpiricalCovariance, ledoit_wolf
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxbayes as jb
import jaxbayes.sklearn as ours
from jaxbayes.sklearn import LinearDiscriminantAnalysis as LDA
from jaxbayes.sklearn import QuadraticDiscriminantAnalysis as QDA
from tests.problems import LINE_POSTERIOR_AT_2, LINE_X, LINE_Y, problem

IRIS_X, IRIS_Y = datasets.load_iris(return_X_y=True)
WHOLE_X = np.round(2 * IRIS_X)  # suits every estimator
NAMES = [name for name in ours.__all__ if name[0].isupper()]
each_estimator = pytest.mark.parametrize("make", [getattr(ours, name) for name in NAMES])
each_gaussian = pytest.mark.parametrize("make", [ours.GaussianNB, LDA, QDA])

SAME_AS_ORIGINAL = [
    ("GaussianNB", {"var_smoothing": 0}),
    ("GaussianNB", {"var_smoothing": 0.01, "priors": [0.7, 0.2, 0.1]}),
    ("MultinomialNB", {"alpha": 0.3, "fit_prior": False}),
    ("ComplementNB", {}),
    ("ComplementNB", {"norm": True}),
    ("BernoulliNB", {"binarize": 3.0, "class_prior": [0.5, 0.3, 0.2]}),
    ("CategoricalNB", {"min_categories": 9}),
    (LDA.__name__, {"store_covariance": True}),
    (LDA.__name__, {"priors": [0.7, 0.2, 0.1]}),
    (LDA.__name__, {"solver": "lsqr", "shrinkage": 0.2}),
    (LDA.__name__, {"solver": "lsqr", "shrinkage": "auto"}),
    (LDA.__name__, {"solver": "lsqr", "covariance_estimator": OAS()}),
    (QDA.__name__, {"tol": 0, "store_covariance": True}),
    (QDA.__name__, {"reg_param": 0.1}),
    (QDA.__name__, {"solver": "eigen", "shrinkage": 0.2}),
    (QDA.__name__, {"solver": "eigen", "shrinkage": "auto"}),
]


def original(name):
    return getattr(naive_bayes if name.endswith("NB") else discriminant_analysis, name)


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine])
@pytest.mark.parametrize(("name", "options"), SAME_AS_ORIGINAL)
def test_same_answers_and_attributes_as_scikit_learn(name, options, load):
    x, y = load(return_X_y=True)
    mine, theirs = (make(**options).fit(x, y) for make in (getattr(ours, name), original(name)))
    assert_allclose(mine.predict_proba(x), theirs.predict_proba(x), atol=1e-9)
    assert_array_equal(mine.predict(x), theirs.predict(x))
    if hasattr(theirs, "decision_function"):
        assert_allclose(mine.decision_function(x), theirs.decision_function(x), atol=1e-6)
    for attribute in (a for a in vars(theirs) if a.endswith("_") and not a.startswith("_")):
        actual, expected = getattr(mine, attribute), getattr(theirs, attribute)
        for a, e in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
            is_signless = attribute in ("scalings_", "rotations_")
            assert_allclose(*(map(np.abs, (a, e)) if is_signless else (a, e)), 1e-6, 1e-8)
    with jax.enable_x64(True):
        for model in (ours.from_sklearn(theirs), mine.model_):
            rows = np.trunc(x) if name == "CategoricalNB" else x
            assert_allclose(model.predict_proba(rows), theirs.predict_proba(x), atol=1e-8)


@pytest.mark.parametrize(("name", "options"), [SAME_AS_ORIGINAL[i] for i in (0, 7, 12)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 3e-5), (np.float64, 1e-10)])
def test_many_rows_in_either_precision(name, options, dtype, tolerance):
    x, y = problem("full", 12, 2).sample(60_001, dtype=dtype)
    mine = getattr(ours, name)(**options).fit(x, y)
    theirs = original(name)(**options).fit(x.astype(float), y)
    means = "theta_" if name == "GaussianNB" else "means_"
    assert_allclose(getattr(mine, means), getattr(theirs, means), atol=1e-12)
    assert mine.predict_proba(x).dtype == dtype
    assert_allclose(mine.predict_proba(x), theirs.predict_proba(x.astype(float)), atol=tolerance)


@pytest.mark.parametrize("solver", ["svd", "eigen"])
def test_transform_up_to_sign(solver):
    makers = (LDA, discriminant_analysis.LinearDiscriminantAnalysis)
    mine, theirs = (make(solver).fit(IRIS_X, IRIS_Y).transform(IRIS_X) for make in makers)
    assert_allclose(mine * np.sign(mine[0] * theirs[0]), theirs, atol=1e-9)


def test_solvers_agree_and_full_pooling_is_lda():
    options = {"priors": [0.7, 0.2, 0.1], "shrinkage": 0.3}
    expected = LDA(**options).fit(IRIS_X, IRIS_Y).predict_proba(IRIS_X)
    for estimator in (LDA("lsqr", **options), LDA("eigen", **options), QDA(pooling=1, **options)):
        assert_allclose(estimator.fit(IRIS_X, IRIS_Y).predict_proba(IRIS_X), expected, atol=1e-10)


@each_estimator
@given(cuts=st.sets(st.integers(1, 149), max_size=4))
def test_partial_fit_is_fit_for_any_split(make, cuts):
    weights, streamed = np.arange(150) % 3, make()
    for rows in np.split(np.arange(150), sorted(cuts)):
        streamed.partial_fit(WHOLE_X[rows], IRIS_Y[rows], [0, 1, 2], weights[rows])
    repeated = make().fit(np.repeat(WHOLE_X, weights, 0), np.repeat(IRIS_Y, weights))
    assert_allclose(streamed.predict_proba(WHOLE_X), repeated.predict_proba(WHOLE_X), atol=1e-9)


def test_var_smoothing_counts_all_rows_seen():
    streamed = ours.GaussianNB(var_smoothing=0.1)
    for rows in np.split(np.arange(150), 10):
        streamed.partial_fit(IRIS_X[rows], IRIS_Y[rows], [0, 1, 2])
    assert_allclose(
        streamed.var_, naive_bayes.GaussianNB(var_smoothing=0.1).fit(IRIS_X, IRIS_Y).var_
    )


def test_options_that_cannot_stream_say_so():
    with pytest.raises(ValueError, match="need all rows at once"):
        LDA(shrinkage="auto").partial_fit(IRIS_X, IRIS_Y, [0, 1, 2])


@each_estimator
def test_failures_change_nothing_and_name_the_cause(make):
    estimator = make().fit(WHOLE_X, IRIS_Y)
    before, bad = estimator.predict_proba(WHOLE_X), WHOLE_X.copy()
    bad[140, 2] = np.nan
    with pytest.raises(ValueError, match=r"label\(s\) \[7\]"):
        estimator.partial_fit(WHOLE_X[:2], [0, 7])
    for learn in (estimator.partial_fit, estimator.fit):
        with pytest.raises(ValueError, match="contains NaN.*row 140, column 2"):
            learn(bad, IRIS_Y)
    for method in (estimator.predict, estimator.predict_proba, estimator.predict_log_proba):
        with pytest.raises(ValueError, match="contains NaN.*row 140, column 2"):
            method(bad)
    assert_array_equal(estimator.predict_proba(WHOLE_X), before)


@each_estimator
def test_loss_priors_and_pickling(make):
    loss = np.array([[0, 1, 1], [1, 0, 9], [1, 1, 0]])
    estimator = make(loss=loss).fit(WHOLE_X, IRIS_Y)
    expected = (estimator.predict_proba(WHOLE_X) @ loss).argmin(1)
    assert_array_equal(pickle.loads(pickle.dumps(estimator)).predict(WHOLE_X), expected)
    name = "priors" if "priors" in make().get_params() else "class_prior"
    for priors, message in (([-0.5, 1.5, 0], "must be non-negative"), ([1], "Number of priors")):
        with pytest.raises(ValueError, match=message):
            make(**{name: priors}).fit(WHOLE_X, IRIS_Y)
    make(**{name: [0.7, 0.2, 0.1]}).fit(WHOLE_X, IRIS_Y)
    with pytest.raises(ValueError, match=r"loss has shape \(3, 4\)"):
        make(loss=np.ones((3, 4))).fit(WHOLE_X, IRIS_Y)


@pytest.mark.parametrize("make", [QDA, ours.MultinomialNB, ours.CategoricalNB, ours.MixedNB])
@pytest.mark.parametrize(
    "hold",
    [
        np.ndarray.tolist,
        lambda x: pd.DataFrame(x, columns=list("abcd")).convert_dtypes(),
        lambda x: pl.DataFrame(x, schema=list("abcd")),
        lambda x: np.asfortranarray(x.astype(np.int16)),
        lambda x: np.broadcast_to(x, x.shape),
        jnp.asarray,
    ],
)
def test_data_as_users_hold_it(make, hold):
    expected = make().fit(WHOLE_X, IRIS_Y)
    names = np.array(["ash", "elm", "oak"])
    estimator = make().fit(hold(WHOLE_X), pd.Series(names[IRIS_Y], dtype="category"))
    assert isinstance(estimator.predict_proba(hold(WHOLE_X)), np.ndarray)
    assert_allclose(
        estimator.predict_proba(hold(WHOLE_X)), expected.predict_proba(WHOLE_X), atol=1e-5
    )
    assert_array_equal(estimator.predict(hold(WHOLE_X)), names[expected.predict(WHOLE_X)])


@pytest.mark.parametrize(
    "names",
    [
        [False, True],
        [-1.0, 1.0],
        np.array([-100, 100], np.int8),
        np.array([2**63, 2**63 + 5], np.uint64),
        [-(10**12), 10**12],
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
    ],
)
def test_labels_of_any_type(names):
    names = np.asarray(names)
    predicted = ours.GaussianNB().fit(LINE_X, names[LINE_Y]).predict([[3.0], [-1.0]])
    assert_array_equal(predicted, names[::-1], strict=True)


@each_gaussian
@pytest.mark.parametrize(
    ("x", "query", "weights"),
    [
        (LINE_X + 1.7e9, [1.7e9 + 2], None),
        (LINE_X * 5e-9, [1e-8], None),
        (np.c_[LINE_X, np.zeros(4)], [2, 1e4], None),
        (np.r_[LINE_X, [[1e9]]], [2], [1, 1, 1, 1, 0]),
    ],
    ids=["offset", "units", "constant column", "zero weight"],
)
def test_awkward_data_streamed_row_by_row(make, x, query, weights):
    estimator, y = make(), [0, 0, 1, 1, 0][: len(x)]
    for i in range(len(x)):
        estimator.partial_fit(x[[i]], [y[i]], [0, 1], weights and [weights[i]])
    for fitted in (estimator, make().fit(x, y, weights)):
        assert_allclose(fitted.predict_proba([query])[0], LINE_POSTERIOR_AT_2, atol=1e-9)
        assert_allclose(fitted.model_.predict_proba(query), LINE_POSTERIOR_AT_2, atol=1e-5)


@each_gaussian
def test_degenerate_data(make):
    assert_allclose(
        make().fit(np.ones((4, 2)), [0, 1, 1, 1]).predict_proba([[1, 1]]), [[0.25, 0.75]]
    )
    assert_array_equal(make().fit([[2], [2], [5], [5]], LINE_Y).predict([[3], [4]]), [0, 1])
    one_class = make().fit([[1, 2], [3, 1], [0, 0]], [4, 4, 4])
    assert one_class.predict([[9, 9]]) == 4
    assert one_class.predict_proba([[9, 9]]) == 1
    assert_allclose(make().fit(LINE_X, LINE_Y).predict_log_proba([[21]])[0, 0], -40)


@pytest.mark.parametrize("make", [LDA, QDA])
def test_duplicate_columns_and_far_clusters(make):
    duplicated = make().fit(np.c_[LINE_X, LINE_X], LINE_Y)
    assert_allclose(duplicated.predict_proba([[2, 2]])[0], LINE_POSTERIOR_AT_2, atol=1e-6)
    p = problem("shared", 30, 4)
    p.means[2:] += 1e4
    x, y = p.sample(9000)
    estimator = make().fit(x, y)
    assert_array_equal(estimator.predict(x), estimator.predict(x.astype(float)))


@pytest.mark.parametrize(("make", "least"), [(QDA, 0.94), (ours.GaussianNB, 0.84)])
def test_digits(make, least):
    assert cross_val_score(make(), *datasets.load_digits(return_X_y=True), cv=5).mean() >= least


def test_discrete_cases():
    codes = ours.CategoricalNB().fit([[0, 0], [0, 1], [1, 1], [1, 1]], LINE_Y)
    assert_allclose(codes.predict_proba([[1, 5]]), [[0.25, 0.75]])
    with pytest.raises(ValueError, match="Column 0 of X has code 1000000000"):
        ours.CategoricalNB().fit([[0], [10**9]], [0, 1])
    neutral = ours.ComplementNB(class_prior=[0.01, 0.99]).fit(np.eye(2), [0, 1])
    assert_allclose(neutral.predict_proba([[1, 1]]), [[0.01, 0.99]])
    per_feature = ours.BernoulliNB(alpha=[1, 10]).fit(np.eye(2, dtype=bool), [0, 1])
    assert_allclose(np.exp(per_feature.feature_log_prob_[0]), [2 / 3, 10 / 21])
    for hold in (np.array, scipy.sparse.csr_array):
        exact = ours.MultinomialNB(alpha=0).fit(hold([[2, 0, 0], [1, 1, 0]]), [0, 1])
        assert_allclose(exact.predict_proba(hold([[1, 0, 0]])), [[2 / 3, 1 / 3]])
        with pytest.raises(ValueError, match="Row 1 .* impossible under every class"):
            exact.predict(hold([[1, 0, 0], [0, 0, 1]]))
    large = ours.MultinomialNB().fit(np.float32([[2**24], [1]]), [0, 0])
    assert large.feature_count_ == 2**24 + 1


def test_many_classes_need_no_rows_by_classes_array():
    x, y = np.ones((20_000, 2)), np.arange(20_000) % 500
    tracemalloc.start()
    estimator = ours.MultinomialNB().fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 500 / 2
    assert_array_equal(estimator.feature_count_, 40)


def test_fitted_attributes_cannot_be_changed_to_no_effect():
    with pytest.raises(AttributeError, match="class_prior_"):
        ours.GaussianNB().fit(LINE_X, LINE_Y).class_prior_ = [0.9, 0.1]


TABLE = {
    "height": [1.0, 2.0, None, 4.0, 5.5, 7.0],
    "colour": ["red", "red", "blue", None, "green", "blue"],
    "tame": [True, True, False, False, None, False],
    "visits": [0, 1, 0, 4, 6, 3],
}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_mixed_table_by_hand(frame):
    table, y = frame(TABLE), [0, 0, 0, 1, 1, 1]
    estimator = ours.MixedNB({"visits": "poisson"}, missing="marginalize")
    streamed = clone(estimator)
    for i in range(6):
        streamed.partial_fit(table[i : i + 1], y[i : i + 1], [0, 1])
    assert estimator.fit(table, y).families_ == ["gaussian", "categorical", "bernoulli", "poisson"]

    query = frame(
        {"height": [3.0] * 2, "colour": ["red", "pink"], "tame": [True] * 2, "visits": [2] * 2}
    )
    means, variances, rates = np.array([1.5, 5.5]), np.array([0.25, 1.5]), np.array([2, 14]) / 3
    joint = -((3 - means) ** 2) / variances / 2 - np.log(variances) / 2
    joint += np.log([3 / 5, 1 / 4]) + 2 * np.log(rates) - rates
    expected = softmax([joint + np.log([3 / 6, 1 / 5]), joint], 1)
    for fitted in (estimator, streamed):
        assert_allclose(fitted.predict_proba(query), expected)


def test_mixed_integer_categories_and_lists():
    table = pd.DataFrame({"zip": pd.Categorical([90210, 10001, 90210, 10001]), "x": LINE_X[:, 0]})
    assert ours.MixedNB().fit(table, LINE_Y).families_ == ["categorical", "gaussian"]
    rows = [["a", -1], ["b", 1], ["a", 1], ["b", 3]]
    assert_allclose(
        ours.MixedNB().fit(rows, LINE_Y).predict_proba([["a", 2]])[0], LINE_POSTERIOR_AT_2
    )
    with pytest.raises(ValueError, match="'age', which is not a column"):
        ours.MixedNB({"age": "poisson"}).fit(table, LINE_Y)


def test_optimal_classifier_with_or_without_fit():
    p = problem("full", 2, 3)
    x, y = p.sample(60, dtype=np.float64)
    estimator = ours.OptimalBayesClassifier(p.means, p.covariances, p.priors)
    assert_allclose(estimator.predict_proba(x), p.proba(x), atol=1e-12)
    assert_allclose(clone(estimator).fit(x[:1], y[:1]).predict_proba(x), p.proba(x), atol=1e-12)
    names = np.array(list("abc"))
    assert_array_equal(estimator.fit(x, names[y]).predict(x), names[p.joint(x).argmax(1)])
    with pytest.raises(ValueError, match="class 1 is not symmetric"):
        ours.OptimalBayesClassifier(np.eye(2), [np.eye(2), [[1, 0.8], [0, 1]]]).predict(x)


def test_inside_scikit_learns_tools():
    def search(make):
        pipeline = make_pipeline(StandardScaler(), make())
        grid = {"quadraticdiscriminantanalysis__reg_param": [0.0, 0.5]}
        return GridSearchCV(pipeline, grid, n_jobs=2).fit(IRIS_X, IRIS_Y).cv_results_

    theirs = original(QDA.__name__)
    assert_allclose(search(QDA)["mean_test_score"], search(theirs)["mean_test_score"])
    calibrated = (CalibratedClassifierCV(make()).fit(IRIS_X, IRIS_Y) for make in (QDA, theirs))
    assert_allclose(*(c.predict_proba(IRIS_X) for c in calibrated), atol=1e-5)


def test_common_mistakes_name_their_cure():
    estimator = ours.GaussianNB().fit(LINE_X, LINE_Y)
    with pytest.raises(ValueError, match="missing='marginalize'"):
        estimator.predict([[np.nan]])
    with pytest.raises(TypeError, match="under jit, use model_"):
        jax.jit(estimator.predict_proba)(LINE_X)
    with pytest.raises(TypeError, match="pipeline, its last step"):
        ours.from_sklearn(make_pipeline(StandardScaler(), estimator))
    with pytest.raises(TypeError, match="not GaussianNB; jaxbayes.sklearn.from_sklearn"):
        jb.decision_grid(estimator, [0], [0])


def test_fitted_arrays_are_read_only():
    with pytest.raises(ValueError, match="read-only"):
        ours.MultinomialNB().fit(WHOLE_X, IRIS_Y).feature_log_prob_[:] = 0


def test_parameters_set_after_fitting_change_nothing():
    estimator = QDA().fit(IRIS_X, IRIS_Y)
    before = estimator.predict_proba(IRIS_X)
    estimator.set_params(reg_param=0.9)
    assert_array_equal(pickle.loads(pickle.dumps(estimator)).predict_proba(IRIS_X), before)


def test_transform_ignores_parameters_set_after_fitting():
    estimator = LDA().fit(IRIS_X, IRIS_Y).set_params(solver="eigen", n_components=1, tol=0.9)
    expected = original(LDA.__name__)().fit_transform(IRIS_X, IRIS_Y)
    assert_allclose(np.abs(estimator.transform(IRIS_X)), np.abs(expected), atol=1e-9)


def test_nearly_collinear_float32_rows():
    x, y = problem("shared", 3, 3).sample(3000, dtype=np.float64)
    x = np.c_[x + 1000, (x + 1000).sum(1)].astype(np.float32)
    for estimator in (LDA().fit(x, y), QDA().fit(x, y)):
        assert estimator.predict_proba(x).dtype == np.float32
        assert_allclose(
            estimator.predict_proba(x), estimator.predict_proba(x.astype(float)), atol=1e-6
        )


def test_whole_weights_with_ledoit_wolf_and_a_zero_prior():
    repeats = np.arange(150) % 3
    theirs = original(LDA.__name__)("lsqr", "auto").fit(
        IRIS_X.repeat(repeats, 0), IRIS_Y.repeat(repeats)
    )
    mine = LDA("lsqr", "auto").fit(IRIS_X, IRIS_Y, repeats)
    assert_allclose(mine.predict_proba(IRIS_X), theirs.predict_proba(IRIS_X), atol=1e-9)
    assert LDA(priors=[1, 0]).fit(LINE_X, LINE_Y).decision_function([[9.0]]) == -np.inf


def test_ledoit_wolf_lends_a_class_of_one_row_the_pooled_covariance():
    x, y = IRIS_X[:101], IRIS_Y[:101]
    estimator = QDA(shrinkage="auto", store_covariance=True).fit(x, y)
    shrunk = (
        ledoit_wolf(c / c.std(0))[0] * np.outer(c.std(0), c.std(0)) for c in (x[:50], x[50:100])
    )
    assert_allclose(estimator.covariance_[2], sum(shrunk) * 50 / 101)
    assert_array_equal(estimator.predict(np.float32(x[[0, 100]])), [0, 2])


def test_a_covariance_estimator_leaves_a_constant_feature_to_the_rule():
    x = IRIS_X.copy()
    x[:50, 3] = 0.2
    estimator = QDA(covariance_estimator=EmpiricalCovariance(), store_covariance=True)
    own = [np.cov(rows.T, bias=True) for rows in np.split(x, 3)]
    expected = (49 * own[0] + 4 * np.mean(own, axis=0)) / 53
    assert_allclose(estimator.fit(x, IRIS_Y).covariance_[0], expected)


@each_estimator
def test_no_rows_and_one_weight_for_all(make):
    estimator = make().fit(WHOLE_X, IRIS_Y, 2.0).partial_fit(WHOLE_X[:0], IRIS_Y[:0])
    assert_array_equal(estimator.class_count_, 100)
    assert estimator.predict(WHOLE_X[:0]).shape == (0,)
    assert estimator.predict_proba(WHOLE_X[:0]).shape == (0, 3)


@pytest.mark.parametrize("families", [None, {1: "categorical"}])
def test_every_way_to_mark_a_cell_missing(families):
    holed = np.where(np.arange(150)[:, None] % 5 == np.arange(4), np.nan, WHOLE_X)
    expected = ours.MixedNB(families, missing="marginalize").fit(holed, IRIS_Y).predict_proba(holed)
    masked = np.ma.masked_equal(np.nan_to_num(holed, nan=-999), -999)
    for rows in (masked, pd.DataFrame(holed).convert_dtypes().to_numpy()):
        estimator = ours.MixedNB(families, missing="marginalize").fit(rows, IRIS_Y)
        assert_allclose(estimator.predict_proba(rows), expected, atol=1e-12)
    with pytest.raises(ValueError, match="masked labels"):
        ours.MixedNB().fit(WHOLE_X, np.ma.masked_equal(IRIS_Y, 2))


def test_a_column_whose_type_the_first_batch_hid():
    estimator = ours.MixedNB(missing="marginalize").partial_fit([[None, 1.0]], [0], [0, 1])
    with pytest.raises(ValueError, match="Column 0 holds booleans"):
        estimator.partial_fit([[True, 2.0]], [1])


def test_a_threshold_is_compared_in_the_rows_own_precision():
    x, y = np.float32([[0.1], [0.1], [0.5], [0.0]]), LINE_Y
    assert_array_equal(ours.BernoulliNB(binarize=0.1).fit(x, y).feature_count_, [[0], [1]])


@pytest.mark.parametrize("values", [[0, 1, 2], [-5, 3, 10**12], [0.5, 1.0, 7.25]])
@pytest.mark.parametrize("dtype", ["float32", "float64", object])
def test_numeric_categories_are_names_whatever_their_values(values, dtype):
    rng = np.random.default_rng(0)
    codes, y = rng.integers(0, 3, (200, 2)), rng.integers(0, 2, 200)
    x = np.array(values)[codes].astype(dtype)
    before = x.copy()
    estimator = ours.MixedNB({0: "categorical", 1: "categorical"}).fit(x, y)
    expected = naive_bayes.CategoricalNB().fit(codes, y).predict_proba(codes)
    assert_allclose(estimator.predict_proba(x), expected, atol=1e-6)
    assert_array_equal(x, before)

    first_alone = naive_bayes.CategoricalNB().fit(codes[:, :1], y).predict_proba(codes[:, :1])
    for unseen in (-1, 1.5, 99, np.inf):
        x[:, 1] = unseen
        assert_allclose(estimator.predict_proba(x), first_alone, atol=1e-6)
