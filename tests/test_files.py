import os
from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, log_softmax, logsumexp

import jaxbayes as jb
from tests.saved_models import FIXTURES, NAMES, X, build


def assert_identical(model, other):
    assert jax.tree.structure(model) == jax.tree.structure(other)
    for ours, theirs in zip(jax.tree.leaves(model), jax.tree.leaves(other), strict=True):
        assert_array_equal(np.asarray(ours), np.asarray(theirs), strict=True)


def entries_of(name):
    with np.load(FIXTURES / f"{name}.npz") as archive:
        return dict(archive)


def under(entries, prefix):
    return {n.removeprefix(prefix): value for n, value in entries.items() if n.startswith(prefix)}


def documented_scores(e, x):
    """The scores (n, K) that the manual says a likelihood's entries stand for."""
    cells = x[:, None].astype(float)
    match e["kind"].item():
        case "gaussian" | "incomplete_gaussian":
            means, w = e["origin"].sum(axis=0) + e["offset"], e["whitener"]
            w = w[:, None] * np.eye(w.shape[1]) if e["structure"] == "diagonal" else np.tril(w)
            z = (w @ (cells - means)[..., None])[..., 0]
            return stats.norm.logpdf(z).sum(axis=2) + np.linalg.slogdet(w)[1]
        case "mixture":
            parts = documented_scores(under(e, "components/"), x)
            parts = parts.reshape(len(x), *e["log_weights"].shape)
            return logsumexp(parts + log_softmax(e["log_weights"], axis=1), axis=2)
        case "multinomial":
            return x @ log_softmax(e["logits"], axis=1).T
        case "complement":
            return x @ e["weights"].T
        case "bernoulli":
            is_present = cells > e.get("threshold", 0)
            return stats.bernoulli.logpmf(is_present, expit(e["logits"])).sum(axis=2)
        case "poisson":
            return stats.poisson.logpmf(cells, np.exp(e["log_rates"])).sum(axis=2)
        case "categorical":
            tables = np.split(e["logits"], e["sizes"].cumsum()[:-1], axis=1)
            pairs = zip(tables, x.T.astype(int), strict=True)
            return sum(log_softmax(table, axis=1).T[codes] for table, codes in pairs)
        case "mixed":
            blocks = [under(e, f"blocks/{i}/") for i in range(2)]
            return sum(documented_scores(block, x[:, block["columns"]]) for block in blocks)
        case "affine":
            return (x - e["origin"].sum(axis=0)) @ e["weights"].T + e["intercepts"]


@pytest.mark.parametrize("name", NAMES)
def test_reloading_is_exact(name, tmp_path):
    jb.save(tmp_path / "model", build(name))
    assert os.listdir(tmp_path) == ["model"]
    assert_identical(jb.load(tmp_path / "model"), build(name))


@pytest.mark.parametrize("name", NAMES)
def test_version_1_files_keep_their_meaning(name, tmp_path):
    model, entries = jb.load(FIXTURES / f"{name}.npz"), entries_of(name)
    expected = documented_scores(under(entries, "likelihood/"), X)
    expected += log_softmax(entries["log_prior"])
    assert_allclose(model.joint_log_prob(X), expected, atol=1e-5)
    assert jax.tree.structure(model) == jax.tree.structure(build(name))

    jb.save(tmp_path / "again.npz", model)
    with np.load(tmp_path / "again.npz") as again:
        np.testing.assert_equal(dict(again), entries)


def test_float64_is_kept_with_x64_on_or_off():
    path = FIXTURES / "float64_with_loss.npz"
    loaded_without = jb.load(path)
    assert loaded_without.predict(X[:1]).tolist() == [2]
    with jax.enable_x64(True):
        expected = documented_scores(under(entries_of(path.stem), "likelihood/"), X)
        for model in (loaded_without, jb.load(path)):
            assert_allclose(model.likelihood.log_prob(X.astype(float)), expected, rtol=1e-7)
            assert model.loss.tolist() == [[0, 1, 0.1], [2, 0, 0.1]]


def test_nested_blocks_and_impossible_events_reload(tmp_path):
    inner = jb.Mixed([([0], jb.Categorical(4, alpha=0))])
    model = jb.batch_fit(jb.Mixed([([1], jb.Poisson(alpha=0)), ([0], inner)]), X, [0] * 8, 2)
    jb.save(tmp_path / "m.npz", model)
    assert_identical(jb.load(tmp_path / "m.npz"), model)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "model.npz"


WHOLE = (FIXTURES / "mixed.npz").read_bytes()


@given(length=st.integers(0, len(WHOLE) - 1))
def test_a_truncated_file_is_refused(scratch, length):
    scratch.write_bytes(WHOLE[:length])
    with pytest.raises(ValueError, match="truncated"):
        jb.load(scratch)


@settings(max_examples=100)
@given(position=st.integers(0, len(WHOLE) - 1), bit=st.integers(0, 7))
def test_a_flipped_bit_never_gives_another_model(scratch, position, bit):
    damaged = bytearray(WHOLE)
    damaged[position] ^= 1 << bit
    scratch.write_bytes(damaged)
    try:
        model = jb.load(scratch)
    except ValueError:
        return
    assert_identical(model, jb.load(FIXTURES / "mixed.npz"))


def test_foreign_files_are_refused(tmp_path):
    (tmp_path / "text").write_text("a,b\n1,2\n")
    np.save(tmp_path / "array.npy", X)
    np.savez(tmp_path / "arrays.npz", x=X, version=7)
    np.savez(tmp_path / "pickled.npz", format=np.array({}, object))
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="is a foreign file"):
            jb.load(path)


@pytest.mark.parametrize(
    ("name", "entry", "value", "message"),
    [
        ("poisson", "version", 2, "version 2, which is newer"),
        ("poisson", "version", None, "inconsistent: its version is missing"),
        ("poisson", "log_prior", np.zeros(3), r"inconsistent: .*shape \(2, 2\), where \(3, any\)"),
        ("poisson", "log_prior", np.array([{}, {}]), "inconsistent: Object arrays"),
        ("poisson", "log_prior", [0, 0], "inconsistent: log_prior has dtype int"),
        ("poisson", "log_prior", [0, np.nan], "inconsistent: log_prior holds NaN"),
        ("poisson", "loss", np.zeros((2, 0)), "inconsistent: loss has shape"),
        ("poisson", "likelihood/threshold", 0.5, "inconsistent: .*threshold.* no part"),
        ("poisson", "likelihood/kind", "gamma", "inconsistent: likelihood/kind is 'gamma'"),
        ("poisson", "likelihood/present", None, "inconsistent: likelihood/present is missing"),
        ("gaussian_shared", "likelihood/structure", "full", "inconsistent: likelihood/whitener"),
        ("gaussian_shared", "likelihood/offset", np.full((2, 2), np.inf), "offset is not finite"),
        ("incomplete_gaussian", "likelihood/structure", "shared", "must be 'diagonal'"),
        ("mixture", "likelihood/log_weights", np.zeros((2, 3)), "components/offset has shape"),
        ("categorical", "likelihood/sizes", [6, -1], "sizes must be positive"),
        ("mixed", "likelihood/blocks/0/columns", [0], "each column from 0 up exactly once"),
    ],
)
def test_a_file_that_does_not_fit_says_why(name, entry, value, message, tmp_path):
    entries = entries_of(name) | {entry: value}
    np.savez(tmp_path / "m.npz", **{n: v for n, v in entries.items() if v is not None})
    with pytest.raises(ValueError, match=message):
        jb.load(tmp_path / "m.npz")


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    path, model = tmp_path / "m.npz", build("poisson")
    path.write_bytes(b"old")

    with pytest.raises(TypeError, match="only built-in"):
        jb.save(path, replace(model, likelihood={"mine": 1.0}))
    with pytest.raises(TypeError, match="must be a BayesClassifier"):
        jb.save(path, model.likelihood)
    with pytest.raises(TypeError, match="under jit"):
        jax.jit(lambda traced: jb.save(path, traced))(model)
    with pytest.raises(ValueError, match="cannot be saved: log_prior has shape"):
        jb.save(path, jax.tree.map(lambda leaf: np.stack([leaf, leaf]), model))

    def full_disk(_):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        jb.save(path, model)
    assert os.listdir(tmp_path) == ["m.npz"]
    assert path.read_bytes() == b"old"


def test_a_missing_folder_is_reported_with_the_path_given(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.model.npz"):
        jb.save(tmp_path / "absent" / "model.npz", build("poisson"))


def test_saving_over_a_file_keeps_its_links_and_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    jb.save(link, build("poisson"))
    assert_identical(jb.load(target), build("poisson"))
    assert target.stat().st_mode & 0o777 == 0o600
