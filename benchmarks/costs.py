"""The work in one row: the least that anyone must do, and roughly what the peer spends."""

from benchmarks.models import Form

# Fitted to scikit-learn in float64. They only size problems, and are constants so that a seed gives
# the same shapes on every machine.
_MULTIPLY_ADD_SECONDS = 0.05e-9
_PASS_SECONDS = 4e-9  # for one value, in a few NumPy expressions
_SOFTMAX_SECONDS = 60e-9  # for one class


def multiply_adds(form: Form, operation: str, d: int, num_classes: int) -> float:
    triangle = d * (d + 1) / 2
    if operation == "fit":
        return {"shared": triangle, "full": triangle, "diagonal": 2 * d}.get(form, d)
    quadratic = {"diagonal": 2 * d, "full": triangle + d, "mixture": 2 * (triangle + d)}
    # Scores matter only in their differences, so one class is free.
    scoring = quadratic.get(form, d) * (num_classes - 1)
    return scoring + (num_classes * (num_classes - 1) if operation == "loss" else 0)


def peer_scoring_seconds(form: Form, d: int, num_classes: int) -> float:
    """For the dearest operation, which is a loss."""
    passes = {"linear": 0, "shared": 0, "mixture": 3}.get(form, 1)
    each_class = _SOFTMAX_SECONDS * max(passes, 1) + _PASS_SECONDS * passes * d
    products = 2 * multiply_adds(form, "loss", d, num_classes)
    return _PASS_SECONDS * d + num_classes * each_class + _MULTIPLY_ADD_SECONDS * products


def peer_fitting_seconds(form: Form, d: int, num_classes: int) -> float:
    decomposition = 3 * d * d if form in ("shared", "full", "mixture") else 0
    one_hot = {"linear": 1, "table": 10}.get(form, 0) * d * num_classes
    passes = 25 + 6 * d + 2 * num_classes
    return _PASS_SECONDS * passes + _MULTIPLY_ADD_SECONDS * (decomposition + one_hot)
