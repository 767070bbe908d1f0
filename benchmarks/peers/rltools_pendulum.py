"""The fixed work in RLtools, with a C++ environment. RL_TOOLS_DISABLE_MKL=1 chooses OpenBLAS."""

import os
import re
import subprocess
import time
from importlib.metadata import version
from pathlib import Path

import fixed_work as work
from rltools import PPO

began = time.perf_counter()
module = PPO(
    {"path": str(Path(__file__).resolve().with_suffix(""))},
    interface_name="openblas" if "RL_TOOLS_DISABLE_MKL" in os.environ else "mkl",
    force_blas=True,
    force_recompile=True,
    enable_evaluation=False,
    N_ENVIRONMENTS=work.ENVIRONMENTS,
    ON_POLICY_RUNNER_STEPS_PER_ENV=work.HORIZON,
    STEP_LIMIT=work.UPDATES,
    N_EPOCHS=work.EPOCHS,
    BATCH_SIZE=work.MINIBATCH,
    ACTOR_HIDDEN_DIM=work.WIDTH,
    CRITIC_HIDDEN_DIM=work.WIDTH,
    OPTIMIZER_ALPHA=work.RATE,
    GAMMA=work.DISCOUNT,
    LAMBDA=work.SMOOTHING,
    EPSILON_CLIP=work.CLIP,
    ACTION_ENTROPY_COEFFICIENT=0.0,
    INITIAL_ACTION_STD=2.0,
)
compile_seconds = time.perf_counter() - began


def blas():
    """The library in which the module's matrix products run. Without one, the figure is false."""
    wanted = subprocess.check_output(["nm", "-D", "--undefined-only", module.__file__], text=True)
    loaded = re.findall(r"lib(mkl_core|openblas)", Path("/proc/self/maps").read_text())
    if "cblas_sgemm" not in wanted or not loaded:
        raise SystemExit("RLtools is not linked to MKL or OpenBLAS. Install libopenblas-dev.")
    return {"mkl_core": "MKL", "openblas": "OpenBLAS"}[loaded[0]]


def train(seed):
    began, state = time.perf_counter(), module.State(seed)
    for _ in range(work.UPDATES):
        state.step()
    return time.perf_counter() - began, lambda seen: [2 * state.action(row)[0] for row in seen]


work.report(train, compile_seconds, f"RLtools {version('rltools')}, {blas()}")
