"""One suite for every back end. A forced one raises rather than hand a concrete model to XLA."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import logsumexp, softmax
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from threadpoolctl import threadpool_limits

import jaxbayes as jb
from jaxbayes.kernels import tuning
from jaxbayes.kernels.linear import Linear
from jaxbayes.kernels.program import Program
from jaxbayes.kernels.transformations import evaluate
from tests.problems import STRUCTURES, assert_labels, problem

# On a GPU, rows enough for every thread block to go round its rings.
ON_GPU = jax.default_backend() == "gpu"
ROWS, MANY_ROWS = (20_011, 700_001) if ON_GPU else (200, 400)

# Each takes another path: packed or padded features, chunks, groups, resident or streamed weights.
SHAPES = [
    ("full", 8, 9),
    ("full", 19, 1),
    ("full", 64, 3),
    ("full", 256 if ON_GPU else 132, 2),
    ("shared", 1, 2),
    ("shared", 100, 130),
    ("diagonal", 32, 20),
    ("diagonal", 132, 40),
]

each_structure = pytest.mark.parametrize("structure", STRUCTURES)


@pytest.fixture(autouse=True, scope="module")
def one_blas_thread():
    """SciPy's many small factorisations crawl when their threads compete for cores."""
    with threadpool_limits(1):
        yield


def usual(structure, n=ROWS):
    """A problem of the one shape that most tests share, so that they share its programs too."""
    p = problem(structure, 24, 4)
    return p, p.sample(n)[0]


@each_structure
def test_the_back_end_asked_for_gives_the_answer(each_backend, structure):
    p, x = usual(structure)
    program = p.model()._scorer.job("label", jnp.asarray(x)).program
    assert (program.fused is None) == (each_backend == "xla")
    ruined = jax.tree.map(
        lambda leaf: leaf * jnp.nan if leaf.dtype == jnp.float32 else leaf, program.form
    )
    labels = evaluate(replace(program, form=ruined), x)  # XLA has no model left
    if each_backend == "xla":
        assert_array_equal(labels, -1)
    else:
        assert_labels(labels, p.joint(x))


@pytest.mark.parametrize(("structure", "d", "num_classes"), SHAPES)
def test_labels_posteriors_and_bad_rows(each_backend, structure, d, num_classes):
    p = problem(structure, d, num_classes)
    model, (x, _) = p.model(), p.sample(ROWS)
    joint = p.joint(x)
    bad = np.array([0, 77, ROWS - 1])
    good = np.setdiff1d(np.arange(ROWS), bad)
    x[bad, [0, d // 2, d - 1]] = np.nan, np.inf, -np.inf

    labels, proba = (np.asarray(f(jnp.asarray(x))) for f in (model.predict, model.predict_proba))
    assert_array_equal(labels[bad], -1)
    assert_labels(labels[good], joint[good])
    assert np.isnan(proba[bad]).all()
    assert_allclose(proba[good], softmax(joint[good], 1), atol=1e-4)


@pytest.mark.parametrize(("structure", "d"), [("full", 68), ("diagonal", 260)])
def test_every_copy_of_a_row_gets_the_same_label(each_backend, structure, d):
    p = problem(structure, d, 3)
    x, _ = p.sample(97)
    labels = np.asarray(p.model().predict(jnp.asarray(x)[np.arange(MANY_ROWS) % 97]))
    assert_labels(labels[:97], p.joint(x))
    assert_array_equal(labels, np.resize(labels[:97], MANY_ROWS))


def test_one_row_and_none(each_backend):
    p, x = usual("shared")
    assert p.model().predict(x[0]) == p.joint(x[:1]).argmax()
    assert p.model().predict_proba(x[:0]).shape == (0, 4)


def test_densities_and_losses(each_backend):
    p, x = usual("shared")
    assert_allclose(p.model().log_density(x), logsumexp(p.joint(x), 1), atol=1e-4)
    loss = np.c_[1 - np.eye(4), np.full(4, 0.3)]
    assert_labels(p.model().with_loss(loss).predict(x), -p.proba(x) @ loss, margin=1e-4)


@each_structure
def test_ties_and_impossible_classes(each_backend, structure):
    p, x = usual(structure)
    p.means[3], p.covariances[3] = p.means[1], p.covariances[1]
    assert set(np.asarray(p.model().with_priors([0, 1, 1, 1]).predict(x))) == {1, 2}


@each_structure
def test_any_units_and_origin(each_backend, structure):
    p, x = usual(structure)
    p.means[:] += 1e4
    x, model, units = x + np.float32(1e4), p.model(), 2.0 ** np.linspace(-80, 80, 24).round()
    likelihood = replace(
        model.likelihood,
        origin=jnp.asarray(np.asarray(model.likelihood.origin) * units),
        offset=jnp.asarray(np.asarray(model.likelihood.offset) * units),
        whitener=jnp.asarray(np.asarray(model.likelihood.whitener) / units),
    )
    actual = replace(model, likelihood=likelihood).predict_proba((x * units).astype(np.float32))
    assert_allclose(actual, p.proba(x), atol=1e-4)


@pytest.mark.parametrize(
    ("structure", "distance"), [("full", 600), ("shared", 36), ("diagonal", 36)]
)
def test_overlapping_pairs_almost_too_far_apart(each_backend, structure, distance):
    p, _ = usual(structure)
    p.means[2:] += distance / np.sqrt(24)
    x, _ = p.sample(ROWS)
    assert_allclose(p.model().predict_proba(x), p.proba(x), atol=3e-4)
    assert np.mean(np.asarray(p.model().predict(x)) != p.joint(x).argmax(1)) < 1e-4


@each_structure
def test_rows_far_outside_float16s_range(each_backend, structure):
    p, x = usual(structure)
    x[:100] *= np.logspace(-15, 15, 100, dtype=np.float32)[:, None]
    x[-1] = 3e38
    assert_allclose(p.model().joint_log_prob(x)[:-1], p.joint(x[:-1]), rtol=1e-5)
    if structure != "shared":  # whose linear scores need not overflow
        assert p.model().predict(x)[-1] == -1


def test_rows_that_are_not_float32(each_backend):
    p, x = usual("full")
    half = x.astype(jnp.bfloat16)
    assert_allclose(p.model().predict_proba(jnp.asarray(half)), p.proba(half), atol=1e-4)
    p.means[:] += 1.7e9
    timestamps, _ = p.sample(ROWS, dtype=np.float64)
    assert_allclose(p.model().predict_proba(timestamps), p.proba(timestamps), atol=1e-4)


def test_host_rows(each_backend):
    p, x = usual("diagonal", MANY_ROWS)
    assert_labels(jb.batch_predict(p.model(), x), p.joint(x))


def test_a_traced_model_falls_back_where_the_kernel_would_be_inaccurate(each_backend):
    posterior = jax.jit(lambda model, x: model.predict_proba(x))
    for distance in (0, 1e5):
        p, _ = usual("diagonal")
        p.means[2:] += distance
        x, _ = p.sample(ROWS)
        assert_allclose(posterior(p.model(), x), p.proba(x), atol=3e-4)


def test_vmap_and_derivatives(each_backend):
    p, x = usual("full")
    model, other = p.model(), problem("full", 24, 4, seed=1)
    assert_labels(jax.vmap(model.predict)(x), p.joint(x))
    models = jax.tree.map(lambda *leaves: jnp.stack(leaves), model, other.model())
    both = jax.vmap(lambda m: m.predict_proba(x))(models)
    assert_allclose(both, [p.proba(x), other.proba(x)], atol=1e-4)

    def score(model, rows):
        return model.joint_log_prob(rows)[:, 1]

    slopes = (p.means[1] - x) @ np.linalg.inv(p.covariances[1])
    gradients = jax.grad(lambda *arguments: score(*arguments).sum(), (0, 1))(model, x)
    assert_allclose(gradients[1], slopes, atol=1e-4)
    _, change = jax.jvp(lambda rows: score(model, rows), (x,), (np.ones_like(x),))
    assert_allclose(change, slopes.sum(axis=1), atol=1e-4)


def test_shard_map(each_backend):
    p, x = usual("full")
    mesh = jax.make_mesh((1,), ("rows",))
    predict = jax.jit(jax.shard_map(p.model().predict, mesh=mesh, out_specs=P("rows")))
    assert_labels(predict(jax.device_put(x, jax.NamedSharding(mesh, P("rows")))), p.joint(x))


@pytest.mark.parametrize(
    ("family", "peer"),
    [(jb.Multinomial(), MultinomialNB()), (jb.Bernoulli(threshold=1), BernoulliNB(binarize=1))],
    ids=["multinomial", "bernoulli"],
)
def test_counts(each_backend, family, peer):
    rng = np.random.default_rng(0)
    y = np.arange(ROWS) % 4
    x = rng.poisson(rng.uniform(0.5, 1, (4, 70))[y]).astype(np.float32)
    model, expected = jb.fit(family, x, y, 4), peer.fit(x, y).predict_proba(x.astype(float))
    assert_allclose(model.predict_proba(csr_array(x)), expected, atol=1e-4)
    x[-1, 69] = np.inf
    assert_allclose(model.predict_proba(x)[:-1], expected[:-1], atol=1e-4)
    assert model.predict(x)[-1] == -1


def linear_program(weights, output):
    weights = jnp.asarray(weights, jnp.float32)
    form = Linear(jnp.zeros(weights.shape[1]), weights, jnp.zeros(len(weights)))
    return Program.of(form, None, output, tuning.current())


def test_wide_linear_scores_with_a_tiny_weight(each_backend):
    rng = np.random.default_rng(0)
    weights, x = rng.normal(size=(5, 1024)) / 32, rng.poisson(1, (ROWS, 1024)).astype(np.float32)
    weights[2, 7] = 1e-20
    proba = evaluate(linear_program(weights, "proba"), x)
    assert_allclose(proba, softmax(x @ weights.T, 1), atol=1e-4)


def test_a_forced_kernel_refuses_what_it_cannot_serve(each_fused_backend):
    far, x = usual("full")
    far.means[2:] += 1e5
    with pytest.raises(ValueError, match="float32 accuracy"):
        far.model().predict(x)
    with pytest.raises(ValueError, match="float32 accuracy"):
        linear_program([[1.0, 2.0], [2.0, 1.0], [-1e30, 1.0]], "label")
    with pytest.raises(ValueError, match="at most 256 features, not 257"):
        problem("full", 257, 2).model().predict(np.zeros(257, np.float32))
    with jax.enable_x64(True), pytest.raises(ValueError, match="not float64"):
        usual("full")[0].model().predict(x.astype(np.float64))
