import tracemalloc

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, logsumexp, softmax

import jaxbayes as jb
from jaxbayes import chunks
from tests.problems import STRUCTURES, assert_labels, problem


@pytest.fixture(scope="class")
def small_chunks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "_MAX_CHUNK_ROWS", 512)
        patch.setattr(chunks, "COST_PER_THREAD", 1024)
        yield


@pytest.mark.usefixtures("small_chunks")
class TestInSmallChunks:
    p = problem("full", 3, 4)

    @given(n=st.integers(1, 5000), skip=st.integers(0, 15), dtype=st.sampled_from(["f4", "f8"]))
    def test_any_length_and_alignment(self, n, skip, dtype):
        x = np.full(3 * n + 32, np.nan, dtype)[skip : skip + 3 * n].reshape(n, 3)
        x[:] = self.p.sample(n)[0]
        assert_labels(jb.batch_predict(self.p.model(), x), self.p.joint(x))

    @pytest.mark.parametrize(
        ("output", "of_joint"),
        [("proba", softmax), ("log_proba", log_softmax), ("log_density", logsumexp)],
    )
    def test_outputs(self, output, of_joint):
        x, _ = self.p.sample(3001)
        actual = jb.batch_predict(self.p.model(), x, output=output)
        assert_allclose(actual, of_joint(self.p.joint(x), axis=1), atol=1e-4)

    def test_a_cropped_memory_map_into_another(self, tmp_path, capsys):
        image = np.lib.format.open_memmap(tmp_path / "in.npy", "w+", np.int16, (60, 70, 3))
        image[:] = 2 * self.p.sample(4200)[0].reshape(image.shape)
        labels = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.int8, (60, 70))
        labels[:] = 99
        crop, out = np.load(tmp_path / "in.npy", mmap_mode="r")[:, 5:], labels[:, 5:]
        assert jb.batch_predict(self.p.model(), crop, out=out, progress=True) is out
        assert_labels(out.ravel(), self.p.joint(crop.reshape(-1, 3)))
        assert_array_equal(labels[:, :5], 99)
        assert "100%" in capsys.readouterr().err

    @pytest.mark.parametrize("structure", STRUCTURES)
    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    def test_batch_fit_is_fit(self, structure, dtype):
        x, y = self.p.sample(3001, dtype=dtype)
        x = np.c_[x, np.full(3001, 0.1, dtype)]
        options = {"weights": np.arange(3001) % 3, "priors": [1, 2, 3, 4]}
        whole, chunked = (
            fit(jb.Gaussian(structure), x, y, 4, **options) for fit in (jb.fit, jb.batch_fit)
        )
        assert_allclose(chunked.joint_log_prob(x), whole.joint_log_prob(x), atol=1e-4)

    def test_a_bad_row_in_a_late_chunk_is_named(self):
        x, y = self.p.sample(3001)
        x[2900, 1] = np.nan
        with pytest.raises(ValueError, match="row 2900, column 1"):
            jb.batch_fit(jb.Gaussian(), x, y, 4)


def test_many_row_counts_compile_few_programs(compilations):
    p = problem("shared", 2, 5)
    model, (x, y) = p.model(), p.sample(3_000_000)
    counts = np.unique(np.geomspace(1, len(x), 240).astype(int))
    assert len(counts) >= 200
    compilations.clear()
    for n in counts:
        jb.batch_predict(model, x[:n])
    assert 0 < len(compilations) <= 12
    compilations.clear()
    for n in counts:
        jb.batch_fit(jb.Gaussian("diagonal"), x[:n], y[:n], 5)
    assert 0 < len(compilations) <= 12


def test_host_memory_is_bounded():
    model = problem("shared", 8, 3).model()
    x = np.broadcast_to(np.float32(1), (40_000_000, 8))  # 1.3 GB if it were copied
    out = np.empty(len(x), np.int8)
    tracemalloc.start()
    jb.batch_predict(model, x, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**28
    assert out.min() == out.max() == int(model.predict(x[0]))


def test_labels_past_one_byte_and_no_rows():
    model = jb.from_gaussians(np.arange(300.0)[:, None], [[1.0]])
    assert_array_equal(jb.batch_predict(model, np.arange(300)[:, None]), np.arange(300))
    assert jb.batch_predict(model, np.zeros((0, 1)), output="proba").shape == (0, 300)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "labels"}, "use one of"),
        ({"out": np.zeros(4, int)}, r"\(4,\).*\(3,\)"),
        ({"out": np.zeros(3, np.uint8)}, "signed integers"),
        ({"out": np.zeros((3, 2), int), "output": "proba"}, "needs floats"),
        ({"out": np.broadcast_to(0, 3)}, "writeable"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        jb.batch_predict(problem("full", 2, 2).model(), np.ones((3, 2)), **options)


def test_refuses_to_overwrite_its_input_or_to_be_traced():
    model, x = problem("full", 2, 2).model(), np.ones((3, 2))
    with pytest.raises(ValueError, match="overlaps"):
        jb.batch_predict(model, x, output="proba", out=x)
    with pytest.raises(TypeError, match="under jit"):
        jax.jit(lambda rows: jb.batch_predict(model, rows))(x)
