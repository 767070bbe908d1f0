import gc
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

gc.set_threshold(200_000)  # as the command line does
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

# Workers and subprocesses inherit this, so they share compiled code but not the user's cache.
if "POISE_TEST_CACHE" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="poise-tests-")
    os.environ["POISE_TEST_CACHE"] = _cache.name
os.environ["JAX_COMPILATION_CACHE_DIR"] = os.environ["POISE_TEST_CACHE"]
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
# Tests spend their time compiling, and their workers already fill the cores.
os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=1 "
    "--xla_cpu_multi_thread_eigen=false "
    "--xla_backend_extra_options=xla_cpu_disable_tiled_emitter=true "
    "--xla_cpu_scheduler_type=CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"
)

LONGEST = ("test_balancer", "test_maze", "test_docs", "test_toy_rigs", "test_training")
QUICK = ("control", "core", "runtime", "sim")


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would begin with the files that have most tests


def pytest_collection_modifyitems(items):
    """The longest files first and the quick folders last, so that the workers finish together."""
    items.sort(key=lambda item: (item.path.stem not in LONGEST, item.path.parent.name in QUICK))


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def unoptimised():
    """For modules that compile much and run little: this halves the first and slows the second."""
    import jax

    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def no_report(monkeypatch):
    """For tests of training that do not look at its pictures, which are slow to draw."""
    monkeypatch.setattr("poise.views.report.write_report", lambda *given, **named: None)


@pytest.fixture
def short_films(monkeypatch):
    """For tests that write a report and do not count its animation's frames."""
    monkeypatch.setattr("poise.views.animation._FRAMES", 4)


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[1]


@pytest.fixture(scope="session")
def maglev():
    import poise

    return poise.load_problem("maglev")


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives its status, output and errors."""
    from poise.cli.main import run

    def call(*words):
        status = run([str(word) for word in words])
        return status, *capsys.readouterr()

    return call


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("POISE_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"No test may skip here: {report.longrepr}"
    return report
