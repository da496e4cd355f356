"""What can be checked of the GPU paths on any machine: the switch, lowering, and the host feed."""

import subprocess
import sys
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose, assert_array_equal

import jaxbayes as jb
from jaxbayes import chunks
from jaxbayes.kernels import backends, packing, tuning
from jaxbayes.kernels.class_sums import class_outer_products, class_sums
from tests.problems import STRUCTURES, assert_labels, problem

H100 = SimpleNamespace(compute_capability="9.0", device_kind="NVIDIA H100")
A100 = SimpleNamespace(compute_capability="8.0", device_kind="NVIDIA A100")
KERNELS = {"full": "jaxbayes_full", "shared": "jaxbayes_linear", "diagonal": "jaxbayes_diagonal"}

needs_mosaic = pytest.mark.skipif(
    bool(backends.obstacle("mosaic", H100)), reason=str(backends.obstacle("mosaic", H100))
)


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    def choose(backend):
        monkeypatch.setattr(tuning, "current", lambda: tuning.ACCELERATOR._replace(backend=backend))

    return choose


def lowered(function, n, d, dtype=jnp.float32, platform="cuda"):
    traced = jax.jit(function).trace(jax.ShapeDtypeStruct((n, d), dtype))
    return traced.lower(lowering_platforms=(platform,)).as_text()


@needs_mosaic
@pytest.mark.parametrize(
    ("structure", "n", "d", "num_classes"),
    [
        ("full", 2**24, 8, 8),
        ("full", 1, 13, 10),
        ("full", 2**22, 64, 10),
        ("full", 100_003, 256, 3),
        ("shared", 2**22 + 1, 64, 10),
        ("shared", 5000, 260, 2),
        ("diagonal", 2**23, 20, 20),
        ("diagonal", 5001, 70, 130),
    ],
)
def test_kernels_lower_for_cuda(as_on_a_gpu, structure, n, d, num_classes):
    as_on_a_gpu("mosaic")
    model = problem(structure, d, num_classes).model()
    for method in (model.predict, model.predict_proba):
        text = lowered(method, n, d)
        assert "mosaic_gpu" in text
        assert KERNELS[structure] in text


@needs_mosaic
@pytest.mark.parametrize("family", [jb.Multinomial(), jb.Bernoulli(), jb.Bernoulli(threshold=0.5)])
def test_counts_lower_to_the_linear_kernel(as_on_a_gpu, family):
    model = jb.fit(family, np.eye(8), np.arange(8) % 2, 2)
    as_on_a_gpu("mosaic")
    assert "jaxbayes_linear" in lowered(model.predict, 1000, 8)


@needs_mosaic
def test_kernels_lower_with_x64_and_under_shard_map(as_on_a_gpu):
    as_on_a_gpu("mosaic")
    mesh = jax.make_mesh((4,), ("rows",), (jax.sharding.AxisType.Auto,), devices=jax.devices("cpu"))
    for structure, kernel in KERNELS.items():
        model = problem(structure, 68, 3).model()
        sharded = jax.shard_map(model.predict, mesh=mesh, in_specs=P("rows"), out_specs=P("rows"))
        with jax.enable_x64(True):
            assert kernel in lowered(sharded, 4000, 68)


@needs_mosaic
def test_auto_takes_a_kernel_only_where_one_serves(as_on_a_gpu):
    as_on_a_gpu("auto")

    def takes_kernel(n, d, num_classes, **options):
        return "mosaic_gpu" in lowered(
            problem("full", d, num_classes).model().predict, n, d, **options
        )

    assert takes_kernel(2**20, 8, 8)
    assert not takes_kernel(2**20, 8, 8, platform="cpu")
    assert not takes_kernel(100, 8, 8)
    assert not takes_kernel(2**20, 2, 2)
    assert not takes_kernel(2**20, 257, 2)
    with jax.enable_x64(True):
        assert not takes_kernel(2**20, 8, 8, dtype=jnp.float64)


@needs_mosaic
def test_auto_waits_for_a_pass_on_hardware(monkeypatch):
    monkeypatch.setattr(backends, "PROVEN_CAPABILITIES", ())
    assert backends.resolved("auto", H100) == "xla"
    assert backends.resolved("mosaic", H100) == "mosaic"
    monkeypatch.setattr(backends, "PROVEN_CAPABILITIES", ("9.0",))
    assert backends.resolved("auto", H100) == "auto"
    assert backends.resolved("auto", A100) == "xla"


def test_the_switch_refuses_and_reaches_a_callers_own_jit():
    with pytest.raises(ValueError, match="use one of"):
        jb.use_backend("triton")
    with pytest.raises(ValueError, match="Hopper.*A100"):
        backends.resolved("mosaic", A100)
    predict = jax.jit(problem("full", 2, 2).model().predict)
    with jax.default_device(jax.devices("cpu")[0]):
        predict(np.zeros((3, 2), np.float32))
        with jb.use_backend("mosaic"), pytest.raises(ValueError, match="Hopper"):
            predict(np.zeros((3, 2), np.float32))


def test_the_switch_reaches_worker_threads():
    plan = chunks.Schedule([slice(0, 1), slice(1, 2)], capacity=1, threads=2)
    with jb.use_backend("xla"):
        seen = chunks.map_chunks(lambda _: backends.requested(), plan, x64=False, progress=False)
        assert list(seen) == ["xla", "xla"]


def test_xla_does_not_import_mosaic():
    script = """
import sys, jaxbayes as jb
with jb.use_backend("xla"):
    jb.from_gaussians([[0.0], [2.0]], [[1.0]]).predict([[1.5]])
assert "jax.experimental.pallas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_float16_parts_keep_22_bits():
    values = np.random.default_rng(0).uniform(-1, 1, 10_000) * np.logspace(0, 15, 10_000, base=2)
    values = values.astype(np.float32)
    high, low = (np.asarray(part, np.float64) for part in jax.jit(packing.float16_parts)(values))
    assert_allclose(high + low, values, rtol=2**-22, atol=2**-25)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_xla_has_no_conditional_per_tile_on_a_gpu(as_on_a_gpu, structure):
    as_on_a_gpu("xla")
    predict = problem(structure, 64, 10).model().predict
    one_tile, many = (lowered(predict, n, 64) for n in (2**14, 2**24))
    assert many.count("stablehlo.while") > one_tile.count("stablehlo.while")
    assert many.count("optimization_barrier") == one_tile.count("optimization_barrier")


@pytest.mark.parametrize("origin", [0, 1, 1e5])
def test_linear_scores_skip_centring_only_where_that_is_accurate(as_on_a_gpu, origin):
    as_on_a_gpu("xla")
    p = problem("shared", 64, 10)
    p.means[:] += origin
    x, _ = p.sample(1000)
    assert_allclose(p.model().predict_proba(x), p.proba(x), atol=1e-5)


def test_class_sums_over_ragged_blocks():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(5003, 12)).astype(np.float32), rng.integers(0, 3, 5003, np.int32)

    @jax.jit
    def sums(x, y):
        products = class_outer_products(x, jnp.ones(len(x)), y, 4, tuning.ACCELERATOR)
        return class_sums(x, y, 4, tuning.ACCELERATOR), products

    first, second = sums(x, y)
    members = [x[y == k].astype(np.float64) for k in range(4)]
    assert_allclose(first, [rows.sum(axis=0) for rows in members], atol=1e-3)
    assert_allclose(second, [rows.T @ rows for rows in members], atol=1e-2)


class TestTheFeedToAGpu:
    p = problem("full", 3, 4)

    @pytest.fixture(autouse=True)
    def small_chunks(self, as_on_a_gpu, monkeypatch):
        as_on_a_gpu("xla")
        monkeypatch.setattr(chunks, "_MAX_CHUNK_ROWS", 512)
        monkeypatch.setattr(chunks, "_TRANSFER_BYTES", 128 * 12)
        monkeypatch.setattr(chunks, "COST_PER_THREAD", 1024)

    @pytest.mark.parametrize("n", [2048, 2049, 2300, 2559])
    def test_any_length_and_layout(self, n):
        x, _ = self.p.sample(n)
        for rows in (x, np.asfortranarray(x), x.astype(">f4")):
            assert_labels(jb.batch_predict(self.p.model(), rows), self.p.joint(x))

    def test_no_rows(self):
        assert jb.batch_predict(self.p.model(), np.zeros((0, 3), np.float32)).shape == (0,)

    def test_full_chunks_are_sent_from_where_they_lie(self):
        x, _ = self.p.sample(2300)
        plan = chunks.schedule(len(x), 12, 512)
        pieces = chunks.Chunk.of(chunks.RowView(x, 1), plan.spans[1], plan.capacity).buffer
        assert len(pieces) == 4
        assert all(np.shares_memory(piece, x) for piece in pieces)
        assert_array_equal(np.concatenate(pieces), x[512:1024])

    def test_batch_fit(self):
        x, y = self.p.sample(2300)
        likelihood = jb.batch_fit(jb.Gaussian(), x, y, 4).likelihood
        assert_allclose(likelihood.means, [x[y == k].mean(axis=0) for k in range(4)], atol=1e-5)
        expected = [np.cov(x[y == k].T, bias=True) for k in range(4)]
        assert_allclose(likelihood.covariances, expected, atol=1e-5)
