"""A model on one set of rows: the task for any interface, operation and dtype."""

import math
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import jax
import numpy as np
import scipy.sparse

import jaxbayes as jb
from benchmarks import costs, data, peers
from benchmarks.agreement import label_error, posterior_error, spread_rows
from benchmarks.floor import floor_seconds
from benchmarks.meters import Peer, Run
from benchmarks.models import MODELS
from benchmarks.tasks import ONNX, Shape, Task

_TRAINING_VALUES = 2**21
_MAX_TRAINING_ROWS = 20_000
_CHECKED_ROWS = 200, 50_000
_REFERENCE_SECONDS = 0.3
_ROWS_TO_CHECK_A_FIT = 200

Predictor = Callable[[Any], Any]


def _precision(dtype: str) -> str:
    return "float64" if dtype == "float64" else "float32"


def _method(operation: str) -> str:
    return "predict_proba" if operation == "predict_proba" else "predict"


def _output(operation: str) -> Any:
    return "proba" if operation == "predict_proba" else "label"


def _placed(array: Any, interface: str) -> Any:
    is_device = interface == "model" and not scipy.sparse.issparse(array)
    return jax.block_until_ready(jax.device_put(array)) if is_device else array


class Problem:
    """Everything is made on first use, and shared by the tasks that follow."""

    def __init__(self, name: str, shape: Shape, seed: int, draw: data.Draw | None = None):
        self.model, self.shape, self.seed = MODELS[name], shape, seed
        self.draw = draw or self.model.draw
        self.is_sparse = self.draw is data.text
        self.width = min(shape.features, data.WORDS_PER_ROW) if self.is_sparse else shape.features
        self.least_rows = self.model.least_class_rows(shape) * shape.classes
        # Cached on the instance, so that the arrays go when it does.
        self.rows = cache(self._rows)
        self.classifier = cache(self._classifier)
        self.fitted_peer = cache(self._fitted_peer)
        self.peers = cache(self._peers)

    def offers(self, interface: str, operation: str) -> bool:
        can_fit = self.model.family is not None and self.shape.rows >= self.least_rows
        has_interface = interface != "estimator" or self.model.estimator is not None
        return has_interface and (operation != "fit" or can_fit)

    def task(self, interface: str, operation: str, dtype: str) -> Task:
        if operation == "fit":
            ours, check = self._fitting(interface, dtype), partial(self._check_fit, dtype)
        else:
            ours = self._scoring(interface, operation, dtype)
            check = partial(self.check, operation, dtype)
        floor = partial(self._floor, operation, dtype)
        return Task(ours, self.peers(operation, dtype), check, floor)

    # Data

    @cached_property
    def _drawn(self) -> tuple[Any, np.ndarray]:
        """The rows to classify, followed by those that the classifiers are trained on."""
        _, d, num_classes = self.shape
        rng, least = np.random.default_rng(self.seed), self.model.least_class_rows(self.shape)
        training = max(self.least_rows, min(_TRAINING_VALUES // self.width, _MAX_TRAINING_ROWS))
        sizes = self._rows_to_draw(), training
        y = np.concatenate([data.labels(rng, size, num_classes, least) for size in sizes])
        return self.draw(rng, y, d), y

    def _rows_to_draw(self) -> int:
        return self.shape.rows

    def _rows(self, dtype: str) -> tuple[Any, np.ndarray]:
        (x, y), n = self._drawn, self._rows_to_draw()
        return x[:n].astype(dtype, copy=False), y[:n]

    def _training(self, dtype: str) -> tuple[Any, np.ndarray]:
        (x, y), n = self._drawn, self._rows_to_draw()
        return x[n:].astype(dtype), y[n:]

    @cached_property
    def _loss(self) -> np.ndarray:
        k = self.shape.classes
        return np.random.default_rng(self.seed).uniform(0.25, 1, (k, k)) * (1 - np.eye(k))

    # jaxbayes

    def _family(self) -> jb.Family:
        assert self.model.family
        return self.model.family(self.shape.features)

    def _classifier(self, dtype: str) -> jb.BayesClassifier:
        if self.model.known:
            return self.model.known(self.reference(), _precision(dtype))
        return jb.batch_fit(self._family(), *self._training(dtype), self.shape.classes)

    def _decider(self, operation: str, dtype: str) -> jb.BayesClassifier:
        """A new object, so that no earlier task has prepared it."""
        return self.classifier(dtype).with_loss(self._loss if operation == "loss" else None)

    def _estimator(self, loss: np.ndarray | None = None) -> Any:
        assert self.model.estimator
        options = self.model.estimator_options(self.shape.features, self.reference)
        return self.model.estimator(loss=loss, **options)

    def _fitting(self, interface: str, dtype: str) -> Run:
        x, y = self.rows(dtype)
        if interface == "estimator":
            return lambda: self._estimator().fit(x, y)
        fit = jb.batch_fit if interface == "batch" else jb.fit
        placed = _placed(x, interface), _placed(y, interface)
        return partial(fit, self._family(), *placed, self.shape.classes)

    def _scoring(self, interface: str, operation: str, dtype: str) -> Run:
        x = _placed(self.rows(dtype)[0], interface)
        if interface == "estimator":
            estimator = self._estimator(self._loss if operation == "loss" else None)
            return partial(getattr(estimator.fit(*self._training(dtype)), _method(operation)), x)
        model = self._decider(operation, dtype)
        if interface == "batch":
            return partial(jb.batch_predict, model, x, output=_output(operation))
        return partial(getattr(model, _method(operation)), x)

    # Peers

    def _fitted_peer(self, dtype: str) -> Any:
        return self.model.peer().fit(*self._training(dtype))

    def _peers(self, operation: str, dtype: str) -> dict[str, Peer]:
        found = {self.model.peer_name: Peer(partial(self._own_peer, operation, dtype))}
        converts = self.model.suits_onnx(self.shape) and not self.is_sparse
        if converts and operation in ("predict", "predict_proba") and dtype != "float64":
            found[ONNX] = Peer(partial(self._onnx_peer, operation, dtype))
        return found

    def _own_peer(self, operation: str, dtype: str) -> Run:
        if operation == "fit":
            x, y = self.rows(dtype)
            return lambda: self.model.peer().fit(x, y)
        peer = self.fitted_peer(dtype)
        if operation != "loss":
            return self._on_rows(getattr(peer, operation), dtype)
        loss = self._loss.astype(_precision(dtype))
        return self._on_rows(lambda x: (peer.predict_proba(x) @ loss).argmin(axis=1), dtype)

    def _onnx_peer(self, operation: str, dtype: str) -> Run:
        run = self._on_rows(peers.onnx_runtime(self.fitted_peer("float32"), operation), dtype)
        for _ in range(2):  # its memory arena grows on both, which makes them several times slower
            run()
        return run

    def _on_rows(self, predict: Predictor, dtype: str) -> Run:
        return partial(predict, self.rows(dtype)[0])

    # Agreement

    def reference(self) -> Any:
        return self.fitted_peer("float64")

    @cached_property
    def _checked(self) -> np.ndarray:
        seconds = costs.peer_scoring_seconds(self.model.form, self.width, self.shape.classes)
        most = np.clip(int(_REFERENCE_SECONDS / seconds), *_CHECKED_ROWS)
        return spread_rows(self.shape.rows, most)

    def _exact_rows(self, indices: np.ndarray) -> Any:
        return self.rows("float32")[0][indices].astype(np.float64)

    @cached_property
    def _expected(self) -> np.ndarray:
        return self.reference().predict_proba(self._exact_rows(self._checked))

    def check(self, operation: str, dtype: str, answers: Any) -> float:
        answers = np.asarray(answers)[self._checked]
        if operation == "predict_proba":
            return posterior_error(answers, self._expected, dtype)
        loss = self._loss if operation == "loss" else None
        return label_error(answers, self._expected, dtype, loss)

    @cached_property
    def _expected_of_fit(self) -> tuple[Any, np.ndarray]:
        few = self._exact_rows(spread_rows(self.shape.rows, _ROWS_TO_CHECK_A_FIT))
        return few, self.model.peer().fit(*self.rows("float64")).predict_proba(few)

    def _check_fit(self, dtype: str, fitted: Any) -> float:
        few, expected = self._expected_of_fit
        return posterior_error(fitted.predict_proba(few.astype(dtype)), expected, dtype)

    # The hardware's limit

    def _floor(self, operation: str, dtype: str) -> float:
        (n, _, num_classes), precision = self.shape, _precision(dtype)
        read, multiply_adds = self._row_costs(operation, dtype)
        label_bytes = 0 if operation == "fit" else self._label_bytes()
        proba_bytes = num_classes * np.dtype(precision).itemsize
        written = proba_bytes if operation == "predict_proba" else label_bytes
        return floor_seconds(n * read, n * written, n * multiply_adds, precision)

    def _row_costs(self, operation: str, dtype: str) -> tuple[int, float]:
        """The bytes read for one row, and its multiply-adds."""
        index_bytes, label_bytes = 4 * self.is_sparse, 4 * (operation == "fit")
        read = self.width * (np.dtype(dtype).itemsize + index_bytes) + label_bytes
        return read, costs.multiply_adds(self.model.form, operation, self.width, self.shape.classes)

    def _label_bytes(self) -> int:
        return 4


class GridProblem(Problem):
    """The rows are the points of a square mesh, which peers must build and we never do."""

    def __init__(self, name: str, shape: Shape, seed: int):
        self.side = max(math.isqrt(shape.rows), 2)
        super().__init__(name, Shape(self.side**2, 2, shape.classes), seed)

    def offers(self, interface: str, operation: str) -> bool:
        return operation != "fit"

    def axes(self, dtype: str) -> list[np.ndarray]:
        """Each spans its training column, in whole numbers if that does."""
        axes = []
        for column in self._training("float32")[0].T:
            axis = np.linspace(column.min(), column.max(), self.side, dtype=np.float32)
            axes.append((axis if (column % 1).any() else axis.round()).astype(dtype))
        return axes

    def _rows_to_draw(self) -> int:
        return 0

    def _scoring(self, interface: str, operation: str, dtype: str) -> Run:
        model = self._decider(operation, dtype)
        return partial(jb.decision_grid, model, *self.axes(dtype), output=_output(operation))

    def _on_rows(self, predict: Predictor, dtype: str) -> Run:
        axes = self.axes(dtype)
        return lambda: predict(np.stack(np.meshgrid(*axes, copy=False), axis=-1).reshape(-1, 2))

    def _exact_rows(self, indices: np.ndarray) -> np.ndarray:
        (xs, ys), (lines, columns) = self.axes("float64"), np.divmod(indices, self.side)
        return np.column_stack([xs[columns], ys[lines]])

    def check(self, operation: str, dtype: str, answers: Any) -> float:
        points = np.asarray(answers).reshape(self.shape.rows, *answers.shape[2:])
        return super().check(operation, dtype, points)

    def _row_costs(self, operation: str, dtype: str) -> tuple[int, float]:
        """Along a line of the mesh, a score is a function of one feature."""
        return 0, costs.multiply_adds(self.model.form, operation, 1, self.shape.classes)

    def _label_bytes(self) -> int:
        return np.min_scalar_type(-self.shape.classes).itemsize
