import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import jaxbayes as jb
from tests.problems import LINE_POSTERIOR_AT_2, LINE_X, LINE_Y, STRUCTURES, problem

EYE = np.eye(2)
MEANS = np.array([[0.0, 0.0], [1.0, 1.0]])
BAD_PARAMETERS = [
    ({"covariances": [EYE, [[1, 0.8], [0, 1]]]}, "class 1 is not symmetric"),
    ({"covariances": [[[1, 3], [3, 1]], EYE]}, "class 0 is not positive definite"),
    ({"covariances": [EYE, -EYE]}, "class 1 is not positive definite"),
    ({"covariances": [[2, 2], [2, 2]]}, "shared covariance is not positive definite"),
    ({"covariances": [EYE, EYE * np.nan]}, "class 1 is not finite"),
    ({"means": [[0, 0], [0, np.inf]]}, "class 1 is inf in column 1"),
    ({"priors": [-0.5, 1.5]}, "class 0 has -0.5"),
    ({"priors": [0, 0]}, "not all be zero"),
]
BAD_TRAINING_VALUES = [
    ({"x": [[0], [1], [np.nan], [3]]}, "nan in row 2, column 0"),
    ({"x": [[np.inf], [1], [2], [3]]}, "inf in row 0, column 0"),
    ({"y": [0, 7, 1, 1]}, "row 1 has label 7"),
    ({"y": [0, 0, 1, -1]}, "row 3 has label -1"),
    ({"y": [0, 0.5, 1, 1]}, "row 1 has label 0.5"),
    ({"weights": [1, 1, -1, 1]}, "row 2 has weight -1"),
    ({"weights": [1, np.nan, 1, 1]}, "row 1 has weight nan"),
    ({"weights": [0, 0, 0, 0]}, "no rows of positive weight"),
    ({"y": [0, 0, 0, 0], "priors": [0, 1]}, "has prior 0"),
]


def assert_implausible(model, x):
    assert np.isnan(model.predict_proba(x)).all()
    assert model.predict(x) == -1


@pytest.mark.parametrize(("change", "message"), BAD_PARAMETERS)
def test_bad_parameters_raise_or_give_nan(change, message):
    arguments = {"means": MEANS, "covariances": EYE} | change
    with pytest.raises(ValueError, match=message):
        jb.from_gaussians(**arguments)
    arrays = {name: np.array(value, np.float32) for name, value in arguments.items()}
    assert_implausible(jax.jit(jb.from_gaussians)(**arrays), MEANS[0])


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize(("change", "message"), BAD_TRAINING_VALUES)
def test_bad_training_values_raise_or_give_nan(structure, change, message):
    family, arguments = jb.Gaussian(structure), {"x": LINE_X, "y": LINE_Y} | change
    arrays = {name: jnp.array(value) for name, value in arguments.items()}
    for fit, values in ((jb.fit, arguments), (jb.fit, arrays), (jb.batch_fit, arguments)):
        with pytest.raises(ValueError, match=message):
            fit(family, num_classes=2, **values)
    traced = jax.jit(jb.fit, static_argnames="num_classes")
    assert_implausible(traced(family, num_classes=2, **arrays), [2.0])


@pytest.mark.parametrize("fit", [jb.fit, jb.batch_fit])
def test_values_that_narrowing_would_hide(fit):
    with pytest.raises(ValueError, match="label 4294967296"):
        fit(jb.Gaussian(), LINE_X, [0, 2**32, 1, 1], 2)
    with pytest.raises(ValueError, match="1e\\+60 in row 0"):
        fit(jb.Gaussian(), LINE_X + 1e60, LINE_Y, 2)


@pytest.mark.parametrize("fit", [jb.fit, jb.batch_fit])
@pytest.mark.parametrize("hold", [np.int64, np.uint8, jnp.int32])
def test_num_classes_worked_out_from_the_labels(fit, hold):
    y = hold(np.array(LINE_Y))
    model = fit(jb.Gaussian(), LINE_X, y, y.max() + 1)
    assert_allclose(model.predict_proba([2]), LINE_POSTERIOR_AT_2, atol=1e-6)


def test_bad_num_classes():
    with pytest.raises(TypeError, match="num_classes must be an integer, not 2.0"):
        jb.fit(jb.Gaussian(), LINE_X, LINE_Y, 2.0)
    with pytest.raises(ValueError, match="num_classes must be at least 1, not 0"):
        jb.fit(jb.Gaussian(), LINE_X, LINE_Y, 0)
    with pytest.raises(TypeError, match="num_classes decides shapes.*static"):
        jax.jit(jb.fit)(jb.Gaussian(), LINE_X, LINE_Y, 2)


def test_bad_options():
    with pytest.raises(ValueError, match="structure is 'tied'"):
        jb.Gaussian("tied")
    with pytest.raises(ValueError, match=r"shrinkage must be in \[0, 1\], not 2"):
        jb.fit(jb.Gaussian(shrinkage=2), LINE_X, LINE_Y, 2)
    traced = jax.jit(lambda p: jb.fit(jb.Gaussian(pooling=p), LINE_X, LINE_Y, 2))
    assert_implausible(traced(-0.1), [2.0])


def test_bad_loss():
    model, loss = jb.from_gaussians(MEANS, EYE), np.array([[0, np.inf], [1, 0]])
    with pytest.raises(ValueError, match="action 1 costs inf for class 0"):
        model.with_loss(loss)
    assert jax.jit(model.with_loss)(loss).predict(MEANS[0]) == -1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.predict(np.zeros((5, 3))), r"\(5, 3\).*\(\.\.\., 2\)"),
        (lambda m: jax.jit(m.predict)(np.zeros(1)), r"\(1,\).*\(\.\.\., 2\)"),
        (lambda m: m.predict([[1, 2], [3]]), "not a rectangular array"),
        (lambda m: m.predict([["a", "b"]]), "real numbers"),
        (lambda m: m.predict([1j, 2]), "complex128"),
        (lambda m: m.predict(pd.DataFrame({"a": [1], "b": ["oak"]})), "oak"),
        (lambda m: m.with_priors([1]), r"\(1,\).*\(2,\)"),
        (lambda m: m.with_loss(np.eye(3)), r"\(3, 3\).*\(2, actions\)"),
        (lambda m: jb.BayesClassifier(m.likelihood, np.zeros(3)).predict([0, 0]), r"\(3,\)"),
        (lambda m: jb.from_gaussians([0, 1], EYE), r"means has shape \(2,\)"),
        (lambda m: jb.from_gaussians(MEANS, np.eye(3)), r"\(3, 3\).*\(2, 2, 2\)"),
        (lambda m: jb.fit(jb.Gaussian(), [1, 2], [0, 1], 2), r"\(2,\).*\(rows, features\)"),
        (lambda m: jb.fit(jb.Gaussian(), MEANS, [0, 1, 1], 2), r"\(3,\).*\(2, 2\)"),
        (lambda m: jb.fit(jb.Gaussian(), MEANS, ["a", "b"], 2), "np.unique"),
        (lambda m: jb.batch_fit(jb.Gaussian(), np.zeros((0, 2)), [], 2), "no rows"),
    ],
)
def test_wrong_shapes_and_types_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(jb.from_gaussians(MEANS, EYE))


def test_statistics_must_match():
    full = jb.summarize(jb.Gaussian("full"), LINE_X, LINE_Y, 2)
    with pytest.raises(ValueError, match=r"\(2, 1\).*\(3, 1\)"):
        full.merge(jb.summarize(jb.Gaussian("full"), LINE_X, LINE_Y, 3))
    with pytest.raises(ValueError, match="'shared'.*'full'"):
        jb.estimate(jb.Gaussian("shared"), full)


def test_sparse_and_masked_rows():
    model = jb.from_gaussians(MEANS, EYE)
    with pytest.raises(TypeError, match="sparse"):
        model.predict(scipy.sparse.csr_array(MEANS))
    assert_array_equal(model.predict(np.ma.masked_equal([[0, 9], [1, 1]], 9)), [-1, 1])


@pytest.mark.parametrize(
    "hold",
    [
        np.ndarray.tolist,
        pd.DataFrame,
        lambda x: pd.DataFrame(x).astype({0: "Int64", 1: "float32"}),
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(">f4"),
        lambda x: x.astype(np.longdouble),
        jnp.asarray,
    ],
)
def test_data_as_users_hold_it(hold):
    x, y = problem("full", 3, 2).sample(60)
    x = np.round(100 + 10 * x.astype(float))
    expected = jb.fit(jb.Gaussian(), x, y, 2).predict_proba(x)
    for fit, labels in ((jb.fit, jnp.asarray(y == 1)), (jb.batch_fit, pd.Series(y == 1))):
        model = fit(jb.Gaussian(), hold(x), labels, 2)
        assert_allclose(model.predict_proba(hold(x)), expected, atol=1e-5)
        assert_allclose(jb.batch_predict(model, hold(x), output="proba"), expected, atol=1e-5)
