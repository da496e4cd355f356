"""Every family, as a function of its numeric option, with rows that all of them can take."""

import numpy as np
import pytest

import jaxbayes as jb

FAMILIES = {
    "full": lambda option=0.2: jb.Gaussian("full", option),
    "shared": lambda option=0.2: jb.Gaussian("shared", option),
    "diagonal": lambda option=0.2: jb.Gaussian("diagonal", option),
    "multinomial": jb.Multinomial,
    "complement": jb.Complement,
    "bernoulli": jb.Bernoulli,
    "poisson": jb.Poisson,
    "categorical": lambda option=1.0: jb.Categorical(4, option),
    "mixed": lambda option=0.2: jb.Mixed(
        [([0, 2], jb.Gaussian("full", option)), ([1], jb.Categorical(4, option))]
    ),
}

each_family = pytest.mark.parametrize("family_of", FAMILIES.values(), ids=FAMILIES)


def coded_rows(n, seed=0):
    """Three features in 0..3 whose rates depend on the class, which is one of three."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n).astype(np.int32) % 3
    return rng.binomial(3, 0.3 + 0.3 * np.eye(3)[y]).astype(np.float32), y
