"""Taking checked values out of a file's named arrays."""

from typing import Any, NamedTuple

import numpy as np

from jaxbayes.inputs import transferable


class Entries(NamedTuple):
    """The entries under one prefix. Reading removes them, so that strays can be told."""

    unread: dict[str, np.ndarray]
    prefix: str = ""

    def under(self, name: str) -> "Entries":
        return Entries(self.unread, f"{self.prefix}{name}/")

    def has(self, name: str) -> bool:
        return self.prefix + name in self.unread

    def require(self, is_good: Any, name: str, fault: str) -> None:
        if not is_good:
            raise ValueError(f"{self.prefix}{name} {fault}")

    def reals(self, name: str, *shape: int | None) -> Any:
        """None in `shape` stands for any length but 0."""
        array = self.logs(name, *shape)
        self.require(np.isfinite(array).all(), name, "is not finite")
        return array

    def logs(self, name: str, *shape: int | None) -> Any:
        """As `reals`, but they may be infinite."""
        array = self._take(name, shape)
        is_real = array.dtype.kind == "f" and array.dtype.itemsize in (4, 8)
        self.require(is_real, name, f"has dtype {array.dtype}, not float32 or float64")
        self.require(not np.isnan(array).any(), name, "holds NaN")
        return array.astype(transferable(array.dtype), copy=False)

    def integers(self, name: str, *shape: int | None) -> tuple[int, ...]:
        array = self._take(name, shape)
        self.require(array.dtype.kind in "iu", name, f"has dtype {array.dtype}, not an integer one")
        return tuple(array.tolist())

    def choice(self, name: str, *choices: str) -> Any:
        value = self._take(name, ()).item()
        self.require(value in choices, name, f"is {value!r}, not one of {choices}")
        return value

    def _take(self, name: str, shape: tuple[int | None, ...]) -> np.ndarray:
        self.require(self.has(name), name, "is missing")
        array = self.unread.pop(self.prefix + name)
        fits = array.ndim == len(shape) and all(
            length > 0 and wanted in (None, length)
            for length, wanted in zip(array.shape, shape, strict=True)
        )
        expected = str(shape).replace("None", "any")
        self.require(fits, name, f"has shape {array.shape}, where {expected} is needed")
        return array
