"""Tables whose columns have different types, as the numbers that the core takes."""

from collections.abc import Collection
from itertools import repeat
from typing import Any, Literal, NamedTuple

import narwhals as nw
import numpy as np

from jaxbayes import inputs
from jaxbayes.sklearn.labels import distinct

Kind = Literal["gaussian", "categorical", "bernoulli", "poisson", "multinomial"]


class Column(NamedTuple):
    name: Any
    values: np.ndarray
    is_missing: np.ndarray
    kind: Kind  # what its type suggests

    def write_numbers(self, out: np.ndarray) -> None:
        is_present = ~self.is_missing if self.is_missing.any() else slice(None)
        out[self.is_missing] = np.nan
        try:
            out[is_present] = self.values[is_present]
        except (TypeError, ValueError) as error:
            raise type(error)(f"Column {self.name!r} must hold numbers: {error}") from None

    def categories(self, earlier: np.ndarray, counts: Any) -> np.ndarray:
        """The sorted union of `earlier` and the values in the rows that `counts` marks."""
        is_counted = ~self.is_missing & counts
        values = self.values if is_counted.all() else self.values[is_counted]
        found = {*earlier, *(values if values.dtype == object else np.unique(values)).tolist()}
        return np.array(sorted(found, key=lambda v: (isinstance(v, str), v)), object)

    def codes(self, categories: np.ndarray) -> np.ndarray:
        """Indices among `categories`: one past the end if unseen, and NaN if missing."""
        index, unseen = {value: code for code, value in enumerate(categories)}, len(categories)
        values, positions = _with_few_repeats(self.values)
        codes = np.fromiter(map(index.get, values.tolist(), repeat(unseen)), float)[positions]
        codes[self.is_missing] = np.nan
        return codes


def _with_few_repeats(values: np.ndarray) -> tuple[np.ndarray, Any]:
    """Numbers once each, and where each cell's is, so that Python need not look up every cell."""
    if values.dtype.kind not in "fiub":
        return values, slice(None)
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    if len(values) and np.array_equal(whole, values):
        return distinct(whole)
    numbers = np.unique(values)
    return numbers, np.searchsorted(numbers, values)


def of_array(x: Any, positions: Collection[int]) -> dict[int, Column]:
    """Some columns of an array of numbers, each made contiguous."""
    if not positions:
        return {}
    rows, chosen = np.asarray(x), np.array(list(positions))
    values, step = np.empty((len(chosen), len(rows)), rows.dtype), max(2**16 // rows.shape[1], 16)
    for start in range(0, len(rows), step):  # a block at a time, while it is in cache
        values[:, start : start + step] = rows[start : start + step].T[chosen]
    return {j: of_values(j, column) for j, column in zip(positions, values, strict=True)}


def of_frame(frame: nw.DataFrame[Any]) -> list[Column]:
    return [_of_series(series) for series in frame.iter_columns()]


def _of_series(series: nw.Series[Any]) -> Column:
    is_missing, dtype = series.is_null().to_numpy(), series.dtype
    if dtype.is_temporal():
        raise ValueError(f"Column {series.name!r} has dtype {dtype}; convert it to numbers")
    if dtype.is_numeric() or (dtype == nw.Boolean and not is_missing.any()):
        return of_values(series.name, series.to_numpy(), is_missing)
    values = np.fromiter(series.to_list(), object, len(series))
    if dtype in (nw.Object, nw.Boolean):
        return of_values(series.name, values, is_missing)
    return Column(series.name, values, is_missing, "categorical")


def of_values(name: Any, values: np.ndarray, is_missing: Any = False) -> Column:
    if values.dtype != object:
        kinds: dict[str, Kind] = {
            "b": "bernoulli",
            "U": "categorical",
            "T": "categorical",
            "S": "categorical",
        }
        return Column(
            name, values, is_missing | (values != values), kinds.get(values.dtype.kind, "gaussian")
        )
    is_missing = is_missing | inputs.is_missing(values)
    types = set(map(type, values[~is_missing]))
    if any(issubclass(kind, str) for kind in types):
        return Column(name, values, is_missing, "categorical")
    return Column(
        name, values, is_missing, "bernoulli" if types and types <= {bool, np.bool_} else "gaussian"
    )
