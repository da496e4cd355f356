"""Which named arrays stand for each kind of model.

Every name and option is spelled out here, apart from the classes' own, because files outlive
refactoring. To change what an entry means, raise the format's version.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxbayes.classifier import BayesClassifier
from jaxbayes.families.affine import AffineLikelihood
from jaxbayes.families.bernoulli import BernoulliLikelihood
from jaxbayes.families.categorical import CategoricalLikelihood
from jaxbayes.families.complement import ComplementLikelihood
from jaxbayes.families.gaussian import GaussianLikelihood
from jaxbayes.families.gaussian.incomplete import IncompleteGaussianLikelihood
from jaxbayes.families.gaussian.mixture import MixtureLikelihood
from jaxbayes.families.mixed import MixedLikelihood
from jaxbayes.families.multinomial import MultinomialLikelihood
from jaxbayes.families.poisson import PoissonLikelihood
from jaxbayes.kernels.counts import Reading
from jaxbayes.storage.entries import Entries

Named = dict[str, Any]


def entries_of(model: BayesClassifier) -> dict[str, np.ndarray]:
    named = {"log_prior": model.log_prior, "loss": model.loss}
    named |= _under("likelihood", _write(model.likelihood))
    return {name: np.asarray(value) for name, value in named.items() if value is not None}


def model_of(arrays: dict[str, np.ndarray]) -> BayesClassifier:
    """The model, with NumPy leaves. A ValueError names the entry that does not fit."""
    entries = Entries(dict(arrays))
    log_prior = entries.logs("log_prior", None)
    loss = entries.reals("loss", len(log_prior), None) if entries.has("loss") else None
    likelihood = _read(entries.under("likelihood"), len(log_prior))
    if entries.unread:
        raise ValueError(f"{sorted(entries.unread)} are no part of such a model")
    return BayesClassifier(likelihood, log_prior, loss)


def _write(likelihood: Any) -> Named:
    for name, kind in _KINDS.items():
        if type(likelihood) is kind.type:  # a subclass would lose its behaviour
            return {"kind": name} | kind.write(likelihood)
    raise TypeError(f"only built-in likelihoods can be saved, not {type(likelihood).__name__}")


def _read(entries: Entries, num_classes: int, *allowed: str) -> Any:
    return _KINDS[entries.choice("kind", *(allowed or _KINDS))].read(entries, num_classes)


def _under(prefix: str, named: Named) -> Named:
    return {f"{prefix}/{name}": value for name, value in named.items()}


def _write_gaussian(gaussian: GaussianLikelihood) -> Named:
    return {
        "structure": gaussian.structure,
        "origin": gaussian.origin,
        "offset": gaussian.offset,
        "whitener": gaussian.whitener,
        "present": gaussian.present,
    }


def _read_gaussian(entries: Entries, k: int) -> GaussianLikelihood:
    offset = entries.reals("offset", k, None)
    d = offset.shape[1]
    shapes = {"full": (k, d, d), "shared": (d, d), "diagonal": (k, d)}
    structure = entries.choice("structure", *shapes)
    return GaussianLikelihood(
        origin=entries.reals("origin", 2, k, d),
        offset=offset,
        whitener=entries.reals("whitener", *shapes[structure]),
        present=entries.reals("present", k),
        structure=structure,
    )


def _write_incomplete(incomplete: IncompleteGaussianLikelihood) -> Named:
    return _write_gaussian(incomplete.complete)


def _read_incomplete(entries: Entries, k: int) -> IncompleteGaussianLikelihood:
    complete = _read_gaussian(entries, k)
    entries.require(complete.structure == "diagonal", "structure", "must be 'diagonal'")
    return IncompleteGaussianLikelihood(complete)


def _write_mixture(mixture: MixtureLikelihood) -> Named:
    return {"log_weights": mixture.log_weights} | _under("components", _write(mixture.components))


def _read_mixture(entries: Entries, k: int) -> MixtureLikelihood:
    log_weights = entries.logs("log_weights", k, None)
    components = _read(entries.under("components"), log_weights.size, "gaussian")
    return MixtureLikelihood(components, log_weights)


def _write_counts(counts: Any, **parameters: Any) -> Named:
    missing = "marginalize" if counts.reading.skips_nan else "error"
    return parameters | {"present": counts.present, "missing": missing}


def _read_missing(entries: Entries) -> Any:
    return entries.choice("missing", "error", "marginalize")


def _read_counts(entries: Entries, k: int, table: str) -> tuple[Any, Any, Reading]:
    reading = Reading("count", skips_nan=_read_missing(entries) == "marginalize")
    return entries.logs(table, k, None), entries.reals("present", k), reading


def _write_bernoulli(bernoulli: BernoulliLikelihood) -> Named:
    return _write_counts(bernoulli, logits=bernoulli.logits, threshold=bernoulli.reading.threshold)


def _read_bernoulli(entries: Entries, k: int) -> BernoulliLikelihood:
    logits, present, reading = _read_counts(entries, k, "logits")
    threshold = entries.reals("threshold") if entries.has("threshold") else None
    return BernoulliLikelihood(logits, present, Reading("presence", reading.skips_nan, threshold))


def _write_categorical(categorical: CategoricalLikelihood) -> Named:
    return {
        "sizes": categorical.sizes,
        "logits": categorical.logits,
        "present": categorical.present,
        "missing": categorical.missing,
    }


def _read_categorical(entries: Entries, k: int) -> CategoricalLikelihood:
    sizes = entries.integers("sizes", None)
    entries.require(min(sizes) > 0, "sizes", "must be positive")
    return CategoricalLikelihood(
        logits=entries.logs("logits", k, sum(sizes)),
        present=entries.reals("present", k),
        sizes=sizes,
        missing=_read_missing(entries),
    )


def _write_mixed(mixed: MixedLikelihood) -> Named:
    named: Named = {}
    for index, (part, columns) in enumerate(zip(mixed.parts, mixed.columns, strict=True)):
        named |= _under(f"blocks/{index}", {"columns": columns} | _write(part))
    return named


def _read_mixed(entries: Entries, k: int) -> MixedLikelihood:
    parts: list[Any] = []
    columns = []
    while (block := entries.under(f"blocks/{len(parts)}")).has("kind"):
        parts.append(_read(block, k))
        columns.append(block.integers("columns", parts[-1].shape[1]))
    used = sorted(j for owned in columns for j in owned)
    is_partition = used and used == list(range(len(used)))
    entries.require(is_partition, "blocks", "must hold each column from 0 up exactly once")
    return MixedLikelihood(tuple(parts), tuple(columns))


def _write_affine(affine: AffineLikelihood) -> Named:
    return {"weights": affine.weights, "intercepts": affine.intercepts, "origin": affine.origin}


def _read_affine(entries: Entries, k: int) -> AffineLikelihood:
    weights = entries.reals("weights", k, None)
    return AffineLikelihood(
        weights=weights,
        intercepts=entries.reals("intercepts", k),
        origin=entries.reals("origin", 2, weights.shape[1]),
    )


class _Kind(NamedTuple):
    type: type
    write: Callable[[Any], Named]
    read: Callable[[Entries, int], Any]  # given the number of classes


_KINDS = {
    "gaussian": _Kind(GaussianLikelihood, _write_gaussian, _read_gaussian),
    "incomplete_gaussian": _Kind(IncompleteGaussianLikelihood, _write_incomplete, _read_incomplete),
    "mixture": _Kind(MixtureLikelihood, _write_mixture, _read_mixture),
    "multinomial": _Kind(
        MultinomialLikelihood,
        lambda counts: _write_counts(counts, logits=counts.logits),
        lambda entries, k: MultinomialLikelihood(*_read_counts(entries, k, "logits")),
    ),
    "complement": _Kind(
        ComplementLikelihood,
        lambda counts: _write_counts(counts, weights=counts.weights),
        lambda entries, k: ComplementLikelihood(*_read_counts(entries, k, "weights")),
    ),
    "poisson": _Kind(
        PoissonLikelihood,
        lambda counts: _write_counts(counts, log_rates=counts.log_rates),
        lambda entries, k: PoissonLikelihood(*_read_counts(entries, k, "log_rates")),
    ),
    "bernoulli": _Kind(BernoulliLikelihood, _write_bernoulli, _read_bernoulli),
    "categorical": _Kind(CategoricalLikelihood, _write_categorical, _read_categorical),
    "mixed": _Kind(MixedLikelihood, _write_mixed, _read_mixed),
    "affine": _Kind(AffineLikelihood, _write_affine, _read_affine),
}
