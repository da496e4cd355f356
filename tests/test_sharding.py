"""Rows spread over four virtual devices."""

import math
import pickle
import re
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import jaxbayes as jb
from jaxbayes import chunks, summaries
from jaxbayes.kernels import tuning
from jaxbayes.scoring import job
from tests.families import FAMILIES, coded_rows
from tests.problems import assert_labels, problem

COLLECTIVE = re.compile(
    r" = (.*?) (all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter)(?:-start)?\("
)
each_axis_type = pytest.mark.parametrize("kind", [AxisType.Explicit, AxisType.Auto], ids=str)


def mesh_of(*kinds):
    shape, names = ((4,), ("a",)) if len(kinds) == 1 else ((2, 2), ("a", "b"))
    return jax.make_mesh(shape, names, kinds, devices=jax.devices("cpu"))


def sharded(arrays, mesh, *spec):
    return jax.device_put(arrays, jax.NamedSharding(mesh, P(*spec)))


def run_and_count(function, *arguments):
    """The result, and how many values each device puts into collectives."""
    compiled = jax.jit(function).lower(*arguments).compile()
    types = " ".join(result for result, _ in COLLECTIVE.findall(compiled.as_text()))
    shapes = re.findall(r"\[([\d,]*)\]", types)
    return compiled(*arguments), sum(math.prod(map(int, re.findall(r"\d+", s))) for s in shapes)


def size_of(tree):
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


@pytest.mark.parametrize(
    ("kind", "structure"), [(AxisType.Auto, "full"), (AxisType.Explicit, "shared")], ids=str
)
def test_many_tiles_under_jit_exchange_only_statistics(kind, structure):
    p, family = problem(structure, 24, 3), jb.Gaussian(structure)
    x, y = p.sample(80_000)
    rows, labels = sharded((x, y), mesh_of(kind), "a")

    model, sent = run_and_count(lambda x, y: jb.fit(family, x, y, 3), rows, labels)
    assert 0 < sent <= 1.1 * size_of(jax.eval_shape(lambda: jb.summarize(family, rows, y, 3)))
    assert model.log_prior.is_fully_replicated
    expected = np.stack([np.cov(x[y == k].T, bias=True) for k in range(3)])
    expected[:] = expected.mean(axis=0) if structure == "shared" else expected
    assert_allclose(model.likelihood.covariances, expected, atol=1e-4)

    predicted, sent = run_and_count(jb.BayesClassifier.predict, p.model(), rows)
    assert sent == 0
    assert predicted.sharding.is_equivalent_to(labels.sharding, 1)
    assert_labels(predicted, p.joint(x))


@pytest.mark.parametrize(
    ("kind", "name"), [(AxisType.Auto, "poisson"), (AxisType.Explicit, "mixed")], ids=str
)
def test_sharded_fit_is_the_fit_of_all_rows(kind, name):
    family, (x, y) = FAMILIES[name](), coded_rows(120)
    order, weights = np.argsort(y), np.arange(120) % 4  # each device lacks some class
    x, y = x[order], y[order]
    rows = sharded(x, mesh_of(kind), "a")
    proba = jb.fit(family, rows, y, 4, weights=weights).predict_proba(rows)
    assert proba.sharding.is_equivalent_to(rows.sharding, 2)
    assert_allclose(proba, jb.fit(family, x, y, 4, weights=weights).predict_proba(x), atol=1e-5)


@pytest.mark.parametrize(
    ("kinds", "spec", "is_jitted"),
    [
        ((AxisType.Explicit,) * 2, (None, ("b", "a")), True),
        ((AxisType.Explicit,) * 2, ("a", None, "b"), False),
        ((AxisType.Auto,) * 2, ("b",), True),
        ((AxisType.Auto,) * 2, ("b", "a"), False),
        ((AxisType.Explicit, AxisType.Auto), (("a", "b"),), True),
    ],
)
def test_images_on_a_two_dimensional_mesh(kinds, spec, is_jitted):
    family, (x, y) = jb.Gaussian("diagonal"), problem("diagonal", 4, 3).sample(480)
    image = sharded(x.reshape(12, 40, 4), mesh_of(*kinds), *spec)
    truth = sharded(y.reshape(12, 40), mesh_of(*kinds), *spec[:2])

    def posterior(x, y):
        return jb.fit(family, x, y, 3).predict_proba(x)

    if is_jitted:
        proba, sent = run_and_count(posterior, image, truth)
        assert sent < x.size // 8  # half of one device's rows
    else:
        proba = posterior(image, truth)
    assert proba.sharding.is_equivalent_to(truth.sharding, 3)
    assert_allclose(np.reshape(np.asarray(proba), (480, 3)), posterior(x, y), atol=1e-5)


@each_axis_type
def test_gradients_through_a_sharded_fit(kind):
    (x, y), mesh = problem("full", 3, 3).sample(120), mesh_of(kind)

    @jax.jit
    @jax.grad
    def gradient(arguments):
        x, weights, shrinkage = arguments
        model = jb.fit(jb.Gaussian("shared", shrinkage), x, y, 3, weights=weights)
        return model.predict_log_proba(x).mean()

    weights = np.linspace(1, 2, 120, dtype=np.float32)
    with jax.set_mesh(mesh):
        actual = gradient((*sharded((x, weights), mesh, "a"), 0.2))
    for ours, expected in zip(actual, gradient((x, weights, 0.2)), strict=True):
        assert_allclose(ours, expected, atol=1e-5)


@each_axis_type
def test_vmap_over_sharded_tasks(kind):
    (x, y), mesh = problem("full", 3, 3).sample(480), mesh_of(kind)
    tasks = x.reshape(4, 120, 3), y.reshape(4, 120)

    @jax.vmap
    def posteriors(x, y):
        return jb.fit(jb.Gaussian("diagonal"), x, y, 3).predict_proba(x)

    with jax.set_mesh(mesh):
        actual, sent = run_and_count(posteriors, *sharded(tasks, mesh, "a"))
    assert sent == 0
    assert_allclose(actual, jax.jit(posteriors)(*tasks), atol=1e-5)


@each_axis_type
def test_one_model_serves_any_mesh_and_none(kind):
    p, mesh = problem("full", 3, 3), mesh_of(kind)
    model, (x, y) = p.model(), p.sample(120)
    rows = sharded(x, mesh, "a")
    with jax.set_mesh(mesh):
        inside = jax.jit(jax.shard_map(model.predict, in_specs=P("a"), out_specs=P("a")))
        results = [inside(rows), jax.vmap(model.predict)(rows), jb.batch_predict(model, x)]
    results.append(model.predict(jax.device_put(x, jax.devices("cpu")[2])))
    for labels in results:
        assert_labels(labels, p.joint(x))

    replicated = jb.fit(jb.Gaussian(), rows, y, 3)
    expected = np.asarray(jb.fit(jb.Gaussian(), x, y, 3).joint_log_prob(x))
    assert_labels(replicated.predict(x), expected)
    assert_labels(jb.batch_predict(replicated, x), expected)


def test_merging_over_an_axis_keeps_constants_offsets_and_missing_cells():
    x, y = problem("diagonal", 2, 3).sample(120)
    x = np.c_[x + np.float32([1e4, 0]), np.full(120, 0.1, np.float32)]
    x[:45, 1] = np.nan
    family = jb.Gaussian("diagonal", missing="marginalize")

    def summarize(x, y):
        return jb.summarize(family, x, y, 3, axis_name="parts")

    merged = jax.vmap(summarize, out_axes=None, axis_name="parts")(
        x.reshape(4, 30, 3), y.reshape(4, 30)
    )
    expected = [np.nanvar(x[y == k].astype(float), axis=0) for k in range(3)]
    assert_allclose(merged.variances(), expected, rtol=1e-5, atol=1e-30)


def test_a_bad_sharded_row_is_named_or_spoils_the_model():
    x, y = problem("full", 3, 3).sample(120)
    x[100, 1] = np.inf
    rows = sharded(x, mesh_of(AxisType.Explicit), "a")
    with pytest.raises(ValueError, match="row 100, column 1"):
        jb.fit(jb.Gaussian(), rows, y, 3)
    assert_array_equal(jax.jit(lambda x: jb.fit(jb.Gaussian(), x, y, 3).predict(x))(rows), -1)


@pytest.mark.parametrize("name", ["full", "mixed"])
def test_pickled_statistics_reduce_to_the_whole(name):
    family, (x, y) = FAMILIES[name](), coded_rows(240)
    sent = [pickle.dumps(jb.summarize(family, x[i::2], y[i::2], 4)) for i in range(2)]
    model = jb.estimate(family, reduce(jb.Statistics.merge, map(pickle.loads, sent)))
    assert_allclose(model.predict_proba(x), jb.fit(family, x, y, 4).predict_proba(x), atol=1e-5)


def test_batches_use_every_accelerator_unless_one_is_chosen(monkeypatch):
    monkeypatch.setattr(tuning, "current", lambda: tuning.ACCELERATOR)
    monkeypatch.setattr(chunks, "_MAX_CHUNK_ROWS", 2**13)
    monkeypatch.setattr(chunks, "COST_PER_THREAD", 1024)
    used = {"_of_chunk": set(), "_evaluate_chunk": set()}

    def watch(module, name):
        function = getattr(module, name)

        def watched(*arguments):
            result = function(*arguments)
            used[name] |= jax.tree.leaves(result)[0].devices()
            return result

        monkeypatch.setattr(module, name, watched)

    watch(summaries, "_of_chunk")
    watch(job, "_evaluate_chunk")
    x, y = coded_rows(70_000)
    model = jb.batch_fit(jb.Multinomial(jnp.float32(1)), x, y, 3)
    counts = np.stack([x[y == k].sum(axis=0, dtype=float) + 1 for k in range(3)])
    scores = x @ np.log(counts / counts.sum(axis=1, keepdims=True)).T + np.log(np.bincount(y))
    assert_allclose(jb.batch_predict(model, x, output="proba"), softmax(scores, axis=1), atol=1e-5)
    assert list(used.values()) == [set(jax.local_devices())] * 2

    used["_evaluate_chunk"].clear()
    with jax.default_device(chosen := jax.local_devices()[-1]):
        jb.batch_predict(model, x, output="proba")
    assert used["_evaluate_chunk"] == {chosen}


@each_axis_type
@pytest.mark.parametrize("shape", [(48,), (8, 6)])
def test_host_rows_with_sharded_labels_or_weights(kind, shape):
    x, y = problem("full", 2, 3).sample(48, dtype=np.float64)
    expected = [x[y == k].mean(axis=0) for k in range(3)]
    x, y = x.reshape(*shape, 2), y.reshape(shape).astype(np.int32)
    labels, weights = sharded((y, np.ones(shape, np.float32)), mesh_of(kind), "a")

    def means(y, weights):
        return jb.fit(jb.Gaussian(), x, y, 3, weights=weights).likelihood.means

    for result in (means(labels, None), means(y, weights), jax.jit(means)(labels, weights)):
        assert_allclose(result, expected, atol=1e-5)
