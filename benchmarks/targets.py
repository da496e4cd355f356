"""The ratios that we hold ourselves to on a CPU."""

from benchmarks.models import MODELS
from benchmarks.tasks import SKLEARN, Key, Shape, Target

TEXT = Shape(200_000, 50_000, 20)
# For float32 labels from NumPy rows, against the fastest peer.
LABELS: dict[tuple[str, Shape], float] = {
    ("QDA", Shape(2**23, 2, 2)): 25,
    ("QDA", Shape(2**21, 8, 8)): 10,
    ("QDA", Shape(2**20, 16, 10)): 3,
    ("QDA", Shape(2**18, 64, 10)): 2,
    ("GaussianNB", Shape(2**23, 2, 2)): 45,
    ("GaussianNB", Shape(2**20, 16, 10)): 35,
    ("GaussianNB", Shape(2**18, 64, 10)): 20,
    ("GaussianNB", Shape(2**15, 512, 100)): 40,
    ("LDA", Shape(2**23, 2, 2)): 3,
    ("LDA", Shape(2**20, 16, 10)): 3,
    ("LDA", Shape(2**18, 64, 10)): 2,
    ("LDA", Shape(2**15, 512, 100)): 1,
    ("MultinomialNB", TEXT): 2,
}
# These are against scikit-learn.
GRIDS: dict[Shape, float] = {Shape(4096**2, 2, 2): 100, Shape(4096**2, 2, 6): 50}
FIGURES = {Shape(2048**2, 2, 2): Target(5), Shape(2048**2, 2, 6): Target(5)}
CROSS_VALIDATION = Target(0.5)
_ONE_ROW = {"model": 4, "model-numpy": 4, "estimator": 1}
_MIN_FIT_ROWS = 100_000
_MIN_GENERAL_ROWS = 10_000


def _against_sklearn(key: Key, labels: float | None) -> float | None:
    if labels and key.operation in ("predict", "predict_proba"):
        return max(labels / 2, 1)
    if key.operation == "fit" and key.shape.rows >= _MIN_FIT_ROWS:
        return 5 if key.model in ("QDA", "LDA") else 2
    if key.operation == "predict" and key.interface == "grid":
        return GRIDS.get(key.shape)
    if key.operation == "predict" and key.shape.rows == 1:
        return _ONE_ROW.get(key.interface)
    return None


def target_for(key: Key) -> Target | None:
    is_from_numpy = key.interface in ("batch", "estimator")
    labels = LABELS.get((key.model, key.shape)) if is_from_numpy else None
    if labels and (key.operation, key.dtype) == ("predict", "float32"):
        return Target(labels)
    if MODELS[key.model].peer_name == SKLEARN and (ratio := _against_sklearn(key, labels)):
        return Target(ratio, SKLEARN)
    return Target(2, yields_to_floor=True) if key.shape.rows >= _MIN_GENERAL_ROWS else None
