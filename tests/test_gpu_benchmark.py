"""The GPU benchmark's own answers, at sizes that any device can run."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from benchmarks import gpu, gpu_peers
from benchmarks.harness import WrongAnswer, check


@pytest.mark.parametrize("model", gpu.FAMILIES)
def test_our_answers_pass_and_the_plain_peer_agrees(model):
    tasks = gpu.tasks(model, (2000, 5, 3), is_standard=False)
    predict = next(tasks)
    labels = np.asarray(predict.ours())
    with jax.numpy_rank_promotion("allow"):
        assert_array_equal(np.concatenate(predict.peers[gpu_peers.PLAIN_XLA]()), labels)
    with pytest.raises(WrongAnswer):
        predict.check(np.roll(labels, 1))
    assert all(check(task)[1] < 1e-4 for task in tasks)
