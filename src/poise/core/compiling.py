"""Compilation: its options, its cache, its clock, and running compiled work side by side."""

import functools
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import platformdirs

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORKER = "poise-worker"
# These are for XLA's processor back end. A GPU's knows them too, and passes over them.
FOR_NETWORKS: Mapping[str, Any] = {"xla_cpu_prefer_vector_width": 512}
# Despite its name, this preset also runs contacts and lookups up to three times as fast.
FOR_RIGS: Mapping[str, Any] = {**FOR_NETWORKS, "xla_cpu_opt_preset": "CPU_OPT_PRESET_FAST_COMPILE"}
# For a loop of kernels that take microseconds, which is less than handing them to threads does.
IN_ORDER = {**FOR_RIGS, "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}


def compiled(
    function: Callable[..., Result], tuning: Mapping[str, Any] = FOR_RIGS, **options: Any
) -> Callable[..., Result]:
    """`jax.jit`, for a function that is called from Python and not from other compiled code."""
    return jax.jit(function, compiler_options=dict(tuning), **options)


def on_cpu() -> bool:
    """Whether compiled code runs on the processor, as it does unless JAX has a GPU."""
    return jax.default_backend() == "cpu"


def use_cache() -> None:
    """Keep compiled code between runs, in the user's cache unless JAX has been given a folder.

    On a GPU, also make it multiply as exactly as a processor does.
    """
    if jax.config.jax_compilation_cache_dir is None:
        folder = platformdirs.user_cache_path("poise") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # A cache that cannot be read or written only costs time.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    if not on_cpu() and jax.config.jax_default_matmul_precision is None:
        # A GPU would round products to three digits, which a filter or a self-test cannot bear.
        jax.config.update("jax_default_matmul_precision", "highest")


def share_gpu() -> None:
    """Before JAX starts: take a GPU's memory as needed, and not three quarters of it at once."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@functools.cache
def workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(cores(), 8), thread_name_prefix=_WORKER)


def side_by_side(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map over threads. Small compiled programs keep one core busy each, and release the GIL."""
    items = list(items)
    if len(items) == 1 or threading.current_thread().name.startswith(_WORKER):
        # A worker must not wait for its own pool.
        return list(map(function, items))
    return list(workers().map(function, items))


class CompileClock:
    """Measures the seconds in which any thread traces, lowers or compiles."""

    def __init__(self) -> None:
        self._spans: list[tuple[float, float]] = []
        self._lock = threading.Lock()

    def __enter__(self) -> "CompileClock":
        jax.monitoring.register_event_duration_secs_listener(self._note)
        return self

    def __exit__(self, *error: object) -> None:
        jax.monitoring.unregister_event_duration_listener(self._note)

    def _note(self, event: str, duration_secs: float, **details: str | int) -> None:
        if event.startswith("/jax/core/compile/"):
            with self._lock:
                self._spans.append((time.monotonic() - duration_secs, time.monotonic()))

    @property
    def seconds(self) -> float:
        total, reached = 0.0, -1.0
        with self._lock:
            for start, end in sorted(self._spans):
                total += max(0.0, end - max(start, reached))
                reached = max(reached, end)
        return total
