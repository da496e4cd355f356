import gc

import jax
import pytest
from hypothesis import settings

import jaxbayes as jb
from jaxbayes.kernels import backends, tuning

# Users may turn these on, so the library must never rely on implicit promotion.
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_num_cpu_devices", 4)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="module")
def release_compiled_programs():
    """Each holds memory mappings, and the whole suite's would pass Linux's limit on those."""
    yield
    jax.clear_caches()
    gc.collect()


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=["cpu", "accelerator"])
def each_tuning(request, monkeypatch):
    """The formulations that either kind of device would get, run on the device at hand."""
    chosen = getattr(tuning, request.param.upper())
    monkeypatch.setattr(tuning, "current", lambda: chosen)


def _using(name):
    if reason := backends.obstacle(name, jax.devices()[0]):
        pytest.skip(reason)
    if name == "interpreter" and jax.default_backend() != "cpu":
        pytest.skip("the interpreter stands in for a GPU")
    with jb.use_backend(name):
        yield name


@pytest.fixture(params=["xla", "interpreter", "mosaic"])
def each_backend(request):
    """Every back end that can run here, forced."""
    yield from _using(request.param)


@pytest.fixture(params=["interpreter", "mosaic"])
def each_fused_backend(request):
    yield from _using(request.param)


@pytest.fixture
def compilations():
    """A list that gains an item for each program that XLA compiles."""
    events = []

    def listener(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listener)
    yield events
    jax.monitoring.unregister_event_duration_listener(listener)
