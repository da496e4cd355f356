"""Every family as a part of a larger JAX program."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import laplace, norm

import jaxbayes as jb
from tests.families import FAMILIES, coded_rows, each_family
from tests.problems import STRUCTURES, assert_labels, problem


@pytest.fixture
def nnx():
    # Flax uses JAX's private names, so its releases can lag behind the newest JAX.
    return pytest.importorskip("flax.nnx", exc_type=ImportError)


def on_host(family, x, y, queries):
    """Posteriors from NumPy's float64 fit, with no transformation."""
    return jb.batch_fit(family, x, y, 3).predict_proba(queries)


@each_family
def test_a_scan_of_batches_under_vmap_over_data_options_and_models(family_of):
    x, y = coded_rows(240)
    options, queries = np.float32([0.1, 0.6]), x[:12]

    def streamed(option, x, y):
        family = family_of(option)

        def step(statistics, batch):
            return statistics.merge(jb.summarize(family, *batch, 3)), None

        empty = jax.eval_shape(lambda: jb.summarize(family, x[0], y[0], 3))
        statistics, _ = jax.lax.scan(step, jax.tree.map(jnp.zeros_like, empty), (x, y))
        return jb.estimate(family, statistics)

    @jax.jit
    def posteriors(options, x, y, queries):
        models = jax.vmap(streamed)(options, x, y)
        return jax.vmap(lambda model: jax.vmap(model.predict_proba)(queries))(models)

    actual = posteriors(options, x.reshape(2, 4, 30, 3), y.reshape(2, 4, 30), queries)
    for ours, option, *data in zip(actual, options, np.split(x, 2), np.split(y, 2), strict=True):
        assert_allclose(ours, on_host(family_of(option), *data, queries), atol=1e-5)


def test_ten_thousand_fits_in_one_call():
    x, y = np.random.default_rng(0).normal(size=(10_000, 8, 1)).astype("f4"), np.arange(8) // 4
    fit = jax.vmap(lambda x: jb.fit(jb.Gaussian("diagonal"), x, y, 2).predict_proba(x[0]))
    classes = x.reshape(-1, 2, 4).astype(float)
    joint = norm.logpdf(x[:, 0], classes.mean(axis=2), classes.std(axis=2))
    assert_allclose(jax.jit(fit)(x), softmax(joint, axis=1), atol=3e-4)


# test_transformations.py has the Gaussians.
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("name", [name for name in FAMILIES if name not in STRUCTURES])
def test_grad_and_jvp_reach_rows_weights_and_options(name):
    codes, y = coded_rows(30)
    is_real = np.array([{"categorical": [0, 0, 0], "mixed": [1, 0, 1]}.get(name, [1, 1, 1])], float)

    @jax.jit
    def objective(shift, weights, option):
        x = codes.astype(float) + is_real * shift
        model = jb.fit(FAMILIES[name](option), x, y, 4, weights=weights)  # one class is absent
        return model.predict_log_proba(x)[np.arange(30), y].mean()

    shift = np.linspace(0.2, 0.8, 90).reshape(30, 3)
    check_grads(objective, (shift, np.linspace(1.1, 2, 30), 0.3), order=1, eps=1e-6)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    "family",
    [jb.Gaussian("diagonal", missing="marginalize"), jb.Poisson(missing="marginalize")],
    ids=["gaussian", "poisson"],
)
def test_rows_with_missing_cells_have_gradients(family):
    x, y = coded_rows(30)
    holes = np.where(np.arange(90).reshape(30, 3) % 7, 0.5, np.nan)

    @jax.jit
    def objective(x):
        return jb.fit(family, x + holes, y, 3).predict_log_proba(x + holes)[:, 0].mean()

    check_grads(objective, (x.astype(float),), order=1, modes=["rev"], eps=1e-6)


def test_masked_impossible_rows_leave_the_gradient_alone():
    x, y = coded_rows(30)
    model, bad = jb.batch_fit(jb.Multinomial(), x, y, 3), np.float32([[-1, 0, 0], [np.inf, 0, 0]])
    gradient = jax.jit(jax.grad(lambda model, x: model.joint_log_prob(x)[2:, 0].sum()))
    actual = gradient(model, np.r_[bad, x]).likelihood.logits[0]
    shares = softmax(model.likelihood.logits[0])
    assert_allclose(actual, x.sum(axis=0) - x.sum() * shares, atol=1e-4)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_shrunk_gradients_are_finite_in_float32_on_degenerate_episodes(structure):
    rng, y = np.random.default_rng(0), np.arange(12) % 3
    x, ones = rng.normal(size=(12, 16)).astype("f4"), np.ones(12, "f4")
    episodes = {
        "fewer rows than features": (x, ones),
        "one row per class": (x, np.float32(np.arange(12) < 3)),
        "an absent class": (x, np.float32(y != 2)),
        "a dead feature": (x * np.float32(np.arange(16) != 5), ones),
        "scaled by 100": (100 * x, ones),
        "one row per class, scaled": (100 * x, np.float32(np.arange(12) < 3)),
    }

    def objective(x, weights, shrinkage):
        model = jb.fit(jb.Gaussian(structure, shrinkage), x, y, 3, weights=weights)
        return model.predict_log_proba(x[::-1] + 0.1)[:, :2].mean()

    gradient = jax.jit(jax.grad(objective, (0, 1, 2)))
    for name, episode in episodes.items():
        for shrinkage in (1e-3, 0.5, 1.0):
            gradients = gradient(*episode, shrinkage)
            assert all(np.isfinite(g).all() for g in gradients), (name, shrinkage)
            assert np.any(gradients[0]), (name, shrinkage)


@each_family
def test_export_round_trip(family_of):
    x, y = coded_rows(120)
    model = jb.batch_fit(family_of(), x, y, 3)
    exported = jax.export.export(jax.jit(model.predict_proba))(x[:12])
    restored = jax.export.deserialize(exported.serialize())
    assert_allclose(restored.call(x[12:24]), model.predict_proba(x[12:24]), atol=1e-6)


def cross_entropy(classify, x, y):
    return -classify(x)[np.arange(len(y)), y].mean()


def test_trains_as_a_field_of_an_equinox_module():
    class Network(eqx.Module):
        encoder: eqx.nn.MLP
        head: jb.BayesClassifier

        def __call__(self, x):
            return self.head.predict_log_proba(jax.vmap(self.encoder)(x))

    x, y = problem("full", 3, 3).sample(120)
    start = Network(eqx.nn.MLP(3, 2, 8, 1, key=jax.random.key(0)), problem("full", 2, 3).model())
    optimiser = optax.adamw(0.03)

    @eqx.filter_jit
    def step(network, state):
        loss, gradient = eqx.filter_value_and_grad(cross_entropy)(network, x, y)
        updates, state = optimiser.update(gradient, state, eqx.filter(network, eqx.is_array))
        return eqx.apply_updates(network, updates), state, loss

    network, state, losses = start, optimiser.init(eqx.filter(start, eqx.is_array)), []
    with jax.numpy_dtype_promotion("standard"):  # Optax's step count
        for _ in range(50):
            network, state, loss = step(network, state)
            losses.append(loss)
    assert losses[-1] < 0.7 * losses[0]
    assert not np.allclose(network.head.likelihood.whitener, start.head.likelihood.whitener)


def test_trains_as_a_parameter_of_a_flax_module(nnx):
    class Network(nnx.Module):
        def __init__(self, head):
            self.head = nnx.data(jax.tree.map(nnx.Param, head))

        def __call__(self, x):
            head = jax.tree.map(lambda p: p[...], self.head, is_leaf=lambda p: type(p) is nnx.Param)
            return head.predict_log_proba(x)

    x, y = coded_rows(120)
    network = Network(jb.batch_fit(jb.Multinomial(), x, (y + 1) % 3, 4))  # wrong, and one absent

    @nnx.jit
    def step(network, optimiser):
        loss, gradient = nnx.value_and_grad(cross_entropy)(network, x, y)
        optimiser.update(network, gradient)
        return loss

    with jax.numpy_dtype_promotion("standard"):
        optimiser = nnx.Optimizer(network, optax.adamw(0.1), wrt=nnx.Param)
        losses = [step(network, optimiser) for _ in range(50)]
    rightly_fitted = jb.batch_fit(jb.Multinomial(), x, y, 4)
    assert losses[-1] < cross_entropy(rightly_fitted.predict_log_proba, x, y) + 0.01 < losses[0]
    assert_array_equal(np.exp(network(x))[:, 3], 0)


class Laplace(eqx.Module):
    centres: jax.Array
    distance: object = jnp.abs  # a leaf that is no array
    axis: int = -1

    def log_prob(self, x):
        gaps = jnp.subtract(*jnp.broadcast_arrays(x[..., None, :], self.centres))
        return -(self.distance(gaps) + np.float32(np.log(2))).sum(self.axis)


CENTRES = np.float32([[0, 0], [2, 1], [-1, 2]])


def laplace_joint(x):
    return laplace.logpdf(x[..., None, :], CENTRES).sum(axis=-1) - np.log(3)


def test_a_users_likelihood_gets_losses_chunks_grids_and_gradients():
    model = jb.BayesClassifier(Laplace(jnp.asarray(CENTRES)), jnp.zeros(3))
    x, _ = problem("full", 2, 3).sample(300_000)
    assert_labels(jb.batch_predict(model, x), laplace_joint(x))

    loss = np.c_[1 - np.eye(3), np.full(3, 0.3)]
    xs, ys = np.linspace(-3, 3, 40), np.linspace(-2, 4, 30)
    points = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    actions = jb.decision_grid(model.with_loss(loss), xs, ys)
    assert_labels(actions.ravel(), -softmax(laplace_joint(points), axis=1) @ loss)

    gradient = eqx.filter_grad(lambda model: model.joint_log_prob(x[:50]).sum())(model)
    assert_allclose(gradient.likelihood.centres, np.sign(x[:50, None] - CENTRES).sum(axis=0))


def test_a_likelihood_with_no_derivative_still_has_priors_to_train():
    class InSciPy(NamedTuple):
        def log_prob(self, x):
            result = jax.ShapeDtypeStruct((len(x), 3), x.dtype)
            return jax.pure_callback(lambda x: laplace_joint(np.asarray(x)).astype("f4"), result, x)

    x, _ = problem("full", 2, 3).sample(50)
    gradient = jax.grad(lambda prior: jb.BayesClassifier(InSciPy(), prior).log_density(x).mean())
    expected = softmax(laplace_joint(x), axis=1).mean(axis=0) - 1 / 3
    assert_allclose(gradient(jnp.zeros(3)), expected, atol=1e-6)


def test_a_likelihood_that_changes_in_place_is_never_stale(nnx):
    class Scaled(nnx.Module):
        def __init__(self):
            self.scale = nnx.Param(jnp.float32(1))

        def log_prob(self, x):
            return self.scale[...] * x

    model = jb.BayesClassifier(Scaled(), jnp.zeros(2))
    assert model.predict([0.0, 1.0]) == 1
    model.likelihood.scale[...] = jnp.float32(-1)
    assert model.predict([0.0, 1.0]) == 0


def test_a_likelihood_must_be_a_pytree():
    class Plain:
        def log_prob(self, x):
            return x

    with pytest.raises(TypeError, match="Plain must be a pytree"):
        jb.BayesClassifier(Plain(), jnp.zeros(2)).predict([0.0, 1.0])
