"""Scratch memory, as XLA plans it and as NumPy allocates it."""

import tracemalloc

import jax
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import jaxbayes as jb


def scratch_bytes(function, *arguments):
    return jax.jit(function).lower(*arguments).compile().memory_analysis().temp_size_in_bytes


def test_ten_times_the_rows_take_no_more_scratch():
    def fit_and_predict(x, y):
        return jb.fit(jb.Gaussian("diagonal"), x, y, 4).predict(x)

    few, many = (
        scratch_bytes(
            fit_and_predict, jax.ShapeDtypeStruct((n, 10), "u2"), jax.ShapeDtypeStruct((n,), "i1")
        )
        for n in (10**7, 10**8)
    )
    assert many <= few < 2**26


def test_lda_of_a_thousand_classes_holds_no_covariance_for_each():
    num_classes, d, family = 1000, 1024, jb.Gaussian("shared", shrinkage=0.1)
    limit = num_classes * d * d * 4 // 8  # an eighth of such an array
    rng, y = np.random.default_rng(0), np.arange(4000, dtype=np.int32) % num_classes
    means = rng.standard_normal((num_classes, d), np.float32)
    x = means[y] + rng.standard_normal((len(y), d), np.float32)

    def streamed(x, y):
        first, second = (jb.summarize(family, x[i : i + 2000], y[:2000], 1000) for i in (0, 2000))
        return jb.estimate(family, first.merge(second)).predict(x[:100])

    assert scratch_bytes(streamed, x, y) < limit

    tracemalloc.start()
    model = jb.batch_fit(family, x, y, num_classes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < limit
    assert_allclose(model.likelihood.means, x.reshape(4, num_classes, d).mean(axis=0), atol=1e-5)
    assert_array_equal(model.predict(means[:100]), np.arange(100))
