import re

import numpy as np
from matplotlib.image import imread
from numpy.testing import assert_allclose
from sklearn.naive_bayes import GaussianNB

from jaxbayes import demo
from tests.problems import Problem


def errors_by_quadrature(case):
    """The Bayes error, and that of naive Bayes."""
    axis, step = np.linspace(-14, 14, 700, retstep=True)
    x = np.stack(np.meshgrid(axis, axis + step / 3), axis=-1).reshape(-1, 2)
    masses = step**2 * np.exp(Problem("full", demo.MEANS, case.covariances, [0.5, 0.5]).joint(x))
    labels = GaussianNB().fit(*case.sample()).predict(x)
    return masses.min(axis=1).sum(), masses[np.arange(len(x)), 1 - labels].sum()


def test_demo_prints_accuracies_and_errors_and_writes_pictures(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    demo.run(resolution=64)
    printed = capsys.readouterr().out
    accuracies = re.findall(r"accuracy (\S+)", printed)
    assert [float(a) for a in accuracies] == [0.965, 0.95, 0.91, 0.91]
    errors = np.array(re.findall(r"error +(\S+) \+- (\S+)", printed), float)
    exact = [error for case in demo.CASES for error in errors_by_quadrature(case)]
    assert_allclose(exact[::2], [0.03839, 0.07458], atol=2e-5)
    assert np.all(errors[:, 1] <= 1e-4)
    assert np.all(np.abs(errors[:, 0] - exact) <= 4 * errors[:, 1])
    for name in ("strong_covariance.png", "zero_covariance.png"):
        assert imread(tmp_path / name).std() > 0
