"""Errors for bad rows, which start with the phrases that scikit-learn's do."""

from typing import Any, NoReturn

import numpy as np

from jaxbayes.families.base import Family
from jaxbayes.training_data import BadValue, raise_for_bad_cells


def refuse_row(estimator: Any, family: Family, values: Any, row: int) -> NoReturn:
    """Say why a row, whose values are (1, d), could not be classified."""
    try:
        raise_for_bad_cells(family, values, np.dtype(np.float64), row)
    except BadValue as error:
        raise in_scikit_learns_words(estimator, error) from None
    raise ValueError(
        f"Row {row} of X cannot be classified: it is impossible under every class, or a "
        f"value is too large for {values.dtype}."
    )


def in_scikit_learns_words(estimator: Any, error: BadValue) -> ValueError:
    _, value = error.args
    if np.isnan(value):
        hint = "; missing='marginalize' leaves such cells out"
        has_option = hasattr(estimator, "missing")
        return ValueError(f"Input X contains NaN. {error}{hint if has_option else ''}")
    if np.isinf(value):
        return ValueError(f"Input X contains infinity or a value too large. {error}")
    if value < 0:
        return ValueError(
            f"Negative values in data passed to {type(estimator).__name__} (input X). {error}"
        )
    return ValueError(str(error))
