"""Our answers against float64 posteriors from an independent reference."""

from typing import Any

import numpy as np


class WrongAnswer(Exception):
    pass


def _tolerance(dtype: str) -> float:
    return 1e-8 if dtype == "float64" else 3e-4


def spread_rows(num_rows: int, most: int) -> np.ndarray:
    """Indices spread over all chunks, the first and last rows among them."""
    return np.linspace(0, num_rows - 1, min(num_rows, most)).astype(int)


def posterior_error(posteriors: Any, expected: np.ndarray, dtype: str = "float32") -> float:
    """The largest difference."""
    if np.shape(posteriors) != expected.shape:
        raise WrongAnswer(f"posteriors have shape {np.shape(posteriors)}, not {expected.shape}")
    error = float(np.abs(np.asarray(posteriors) - expected).max())
    if not error <= _tolerance(dtype):
        raise WrongAnswer(f"posteriors differ by {error:.1e}")
    return error


def label_error(
    labels: Any, posteriors: np.ndarray, dtype: str = "float32", loss: np.ndarray | None = None
) -> float:
    """The share of labels that differ. Each must be a tie, to the posteriors' own tolerance."""
    labels = np.asarray(labels)
    if labels.shape != posteriors.shape[:1] or labels.min() < 0:
        raise WrongAnswer("some rows have no label")
    risks = -posteriors if loss is None else posteriors @ loss
    differing = np.flatnonzero(labels != risks.argmin(axis=1))
    least = risks[differing].min(axis=1)
    regrets = risks[differing, labels[differing]] - least
    # Two posteriors of 1/2 that each move by the tolerance part by 4 times that share of either.
    # The bound is relative, or among a thousand classes any label would pass.
    scale = -least if loss is None else loss.max() / 2
    if wrong := np.count_nonzero(~(regrets <= 4 * _tolerance(dtype) * scale)):
        raise WrongAnswer(f"{wrong} of {len(labels)} labels differ, and are not ties")
    return len(differing) / len(labels)
