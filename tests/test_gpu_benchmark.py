"""The GPU benchmark's own answers, at sizes that any device can run."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from benchmarks import gpu, gpu_peers
from benchmarks.agreement import WrongAnswer
from benchmarks.harness import check
from benchmarks.tasks import Shape


@pytest.mark.parametrize("model", gpu.FAMILIES)
def test_our_answers_pass_and_the_plain_peer_agrees(model):
    case = dict(zip(gpu.FAMILIES, gpu.cases([Shape(2000, 5, 3)], seed=0), strict=True))[model]
    (_, make_predict), *others = case.items()
    predict = make_predict()
    labels = np.asarray(predict.ours())
    with jax.numpy_rank_promotion("allow"):
        assert_array_equal(np.concatenate(predict.peers[gpu_peers.PLAIN_XLA].prepare()()), labels)
    with pytest.raises(WrongAnswer):
        predict.check(np.roll(labels, 1))
    assert all(check(key, make_task).error < 1e-4 for key, make_task in others)
