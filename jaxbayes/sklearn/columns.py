"""Tables whose columns have different types, as the numbers that the core takes."""

from typing import Any, Literal, NamedTuple

import narwhals as nw
import numpy as np

from jaxbayes import inputs

Kind = Literal["gaussian", "categorical", "bernoulli", "poisson", "multinomial"]


class Column(NamedTuple):
    name: Any
    values: np.ndarray
    is_missing: np.ndarray
    kind: Kind  # what its type suggests

    def numbers(self) -> np.ndarray:
        numbers = np.full(len(self.values), np.nan)
        try:
            numbers[~self.is_missing] = self.values[~self.is_missing]
        except (TypeError, ValueError) as error:
            raise type(error)(f"Column {self.name!r} must hold numbers: {error}") from None
        return numbers

    def categories(self, earlier: np.ndarray, counts: Any) -> np.ndarray:
        """The sorted union of `earlier` and the values in the rows that `counts` marks."""
        found = {*earlier, *self.values[~self.is_missing & counts].tolist()}
        return np.array(sorted(found, key=lambda v: (isinstance(v, str), v)), object)

    def codes(self, categories: np.ndarray) -> np.ndarray:
        """Indices among `categories`: one past the end if unseen, and NaN if missing."""
        index, unseen = {value: code for code, value in enumerate(categories)}, len(categories)
        codes = np.array([index.get(value, unseen) for value in self.values.tolist()], float)
        codes[self.is_missing] = np.nan
        return codes


def of_frame(frame: nw.DataFrame[Any]) -> list[Column]:
    return [_of_series(series) for series in frame.iter_columns()]


def _of_series(series: nw.Series[Any]) -> Column:
    is_missing, dtype = series.is_null().to_numpy(), series.dtype
    if dtype.is_temporal():
        raise ValueError(f"Column {series.name!r} has dtype {dtype}; convert it to numbers")
    if dtype.is_numeric() or (dtype == nw.Boolean and not is_missing.any()):
        return of_values(series.name, series.to_numpy(), is_missing)
    values = np.fromiter(series.to_list(), object, len(series))
    column = of_values(series.name, values, is_missing)
    return column if dtype in (nw.Object, nw.Boolean) else column._replace(kind="categorical")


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
