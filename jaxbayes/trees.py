"""Immutable pytrees."""

from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

import jax

T = TypeVar("T")


@dataclass_transform(frozen_default=True, eq_default=False)
def pytree(cls: type[T]) -> type[T]:
    """A frozen dataclass and pytree. It hashes by identity, which `jit(model.predict)` needs."""
    return jax.tree_util.register_dataclass(dataclass(frozen=True, eq=False)(cls))
