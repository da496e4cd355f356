"""The switch between XLA and the fused kernels, and the devices that the kernels run on."""

from contextlib import AbstractContextManager
from importlib.util import find_spec
from typing import Any, Literal

import jax

from jaxbayes.inputs import check_choice

Backend = Literal["auto", "xla", "mosaic", "interpreter"]

# "auto" takes the fused kernels on these compute capabilities. Add "9.0" once
# `python -m benchmarks.gpu_check` has passed on such a GPU.
PROVEN_CAPABILITIES: tuple[str, ...] = ()

_HOPPER = "9.0"  # the only architecture with `wgmma`
_OLDEST_JAX = {"mosaic": (0, 11, 2), "interpreter": (0, 12, 2)}

# Part of every `jit` cache key, so a caller's own jitted function follows the switch too.
_requested = jax.make_user_context("auto")


def use_backend(backend: Backend) -> AbstractContextManager[Any]:
    """A context in which this thread scores rows with the given back end.

    Args:
        backend: "auto", the default; "xla"; "mosaic", the fused kernels for Hopper GPUs; or
            "interpreter", which simulates those kernels slowly on a CPU. Scoring raises
            `ValueError` if the last two cannot serve the device, the model or the dtype.

    >>> import jaxbayes as jb
    >>> with jb.use_backend("xla"):
    ...     jb.from_gaussians([[0.0], [2.0]], [[1.0]]).predict([[1.5]]).tolist()
    [1]
    """
    check_choice("backend", backend, Backend)
    return _requested(backend)


def requested() -> Backend:
    return _requested.value


def obstacle(backend: Backend, device: Any) -> str | None:
    """Why the back end cannot run on this device and installation, if it cannot."""
    if backend not in _OLDEST_JAX:
        return None
    if backend == "mosaic" and _capability(device) != _HOPPER:
        return f"it needs a Hopper GPU, such as an H100, but the device is {device.device_kind}"
    if jax.__version_info__ < _OLDEST_JAX[backend]:
        oldest = ".".join(map(str, _OLDEST_JAX[backend]))
        return f"it needs JAX {oldest} or later, but this is {jax.__version__}"
    return None if find_spec("absl") else "it needs the absl-py package"


def resolved(backend: Backend, device: Any) -> Backend:
    """What runs on this device. "auto" is left only where it may take the fused kernels."""
    if backend == "auto":
        is_proven = _capability(device) in PROVEN_CAPABILITIES
        return "auto" if is_proven and not obstacle("mosaic", device) else "xla"
    if reason := obstacle(backend, device):
        raise refusal(backend, reason)
    return backend


def refusal(backend: Backend, reason: str) -> ValueError:
    return ValueError(f"the {backend!r} back end cannot serve this call: {reason}; use 'auto'")


def _capability(device: Any) -> str | None:
    return getattr(device, "compute_capability", None)
