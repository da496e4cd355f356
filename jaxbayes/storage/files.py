"""Writing a model's entries to one `.npz` file, and reading them back."""

import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile

import jax
import numpy as np
from numpy.lib.npyio import NpzFile

from jaxbayes.classifier import BayesClassifier, require_model
from jaxbayes.inputs import is_traced
from jaxbayes.storage import layout

_FORMAT = "jaxbayes"
_VERSION = 1
_ZIP_SIGNATURE = b"PK"
# What `zipfile` raises, depending on which bytes are wrong.
_DAMAGE = (BadZipFile, EOFError, OSError, RuntimeError, ValueError, zlib.error)


def save(path: str | os.PathLike[str], model: BayesClassifier) -> None:
    """Write `model` to `path`, as an `.npz` archive. A failure leaves any old file as it was.

    Raises:
        TypeError: for a likelihood that is not built in, or a model that is being traced.
        ValueError: for a model that `load` would refuse, such as a batch or one that holds NaN.
    """
    require_model(model)
    if is_traced(model):
        raise TypeError("a model cannot be saved under jit, vmap or grad; return it first")
    entries: dict[str, Any] = layout.entries_of(model)
    try:
        layout.model_of(entries)
    except ValueError as error:
        raise ValueError(f"this model cannot be saved: {error}") from None
    with _replacing(Path(path).resolve()) as file:
        np.savez(file, format=_FORMAT, version=_VERSION, **entries)


def load(path: str | os.PathLike[str]) -> BayesClassifier:
    """The model that `save` wrote, bit for bit. Nothing in the file is executed.

    With x64 off, float64 parameters come back as NumPy arrays, since JAX would narrow them.

    Raises:
        ValueError: saying whether the file is truncated, foreign, newer or inconsistent.
    """
    with open(path, "rb") as file, _intact_archive(file) as archive:
        if not np.array_equal(_header(archive, "format"), _FORMAT):
            raise ValueError(f"{path} is a foreign file: an archive, but not of a jaxbayes model")
        version = _header(archive, "version")
        if version.shape or version.dtype.kind not in "iu" or version < 1:
            raise ValueError(f"{path} is inconsistent: its version is {version}")
        if version > _VERSION:
            raise ValueError(
                f"{path} has format version {version}, which is newer than the {_VERSION} that "
                "this jaxbayes reads; upgrade jaxbayes"
            )
        try:
            names = set(archive) - {"format", "version"}
            model = layout.model_of({name: np.asarray(archive[name]) for name in names})
        except ValueError as error:
            raise ValueError(f"{path} is inconsistent: {error}") from None
    return jax.tree.map(_on_device_if_exact, model)


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is whole and on the disk."""
    draft = path.with_name(f".jaxbayes-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.filename == str(draft):  # a name that the caller has never seen
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def _intact_archive(file: BinaryIO) -> NpzFile:
    if not _ZIP_SIGNATURE.startswith(file.read(len(_ZIP_SIGNATURE))):
        raise ValueError(f"{file.name} is a foreign file: not an .npz archive")
    try:
        archive: Any = NpzFile(file, allow_pickle=False)
        if name := archive.zip.testzip():
            raise BadZipFile(f"{name} fails its checksum")
    except _DAMAGE as error:
        raise ValueError(f"{file.name} is truncated or damaged: {error}") from None
    return archive


def _header(archive: NpzFile, name: str) -> np.ndarray:
    try:
        return np.asarray(archive[name])
    except (KeyError, ValueError):  # absent, or pickled
        return np.array("missing")


def _on_device_if_exact(array: np.ndarray) -> Any:
    is_exact = jax.dtypes.canonicalize_dtype(array.dtype) == array.dtype
    return jax.device_put(array) if is_exact else array
