"""What the tests of exports share."""

import json
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poise
from poise.export.c_library import CLibrary
from poise.export.c_source import CSource
from poise.export.lowering import lower_step
from poise.export.onnx_model import onnx_model
from poise.runtime import Bundle

SHORT = {"duration": 1.0}
"""For the levitator. Tests that all use it share what is compiled."""
WARNINGS = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def open_c(folder):
    files = {
        path.name: path.read_text() for kind in "hc" for path in Path(folder).glob(f"*.{kind}")
    }
    return CLibrary(json.loads(Path(folder, "manifest.json").read_text()), files)


def both_targets(function, shape):
    """A function of one array, as ONNX and as compiled C."""
    size = jax.eval_shape(lambda x: jnp.ravel(function(x)), jnp.zeros(shape)).shape

    def step(memory, signals, applied):
        return memory, {"y": jnp.ravel(function(signals["x"])).astype(jnp.float32)}

    graph = lower_step(step, (), {"x": shape}, {"y": size})
    zeros = np.zeros(size).tolist()
    command = {"unit": "", "shape": size, "mode": "absolute", "low": 0, "high": 1, "safe": 0}
    manifest = {
        **dict.fromkeys(("rig", "controller"), "test"),
        "period": 1.0,
        "delay_margin": None,
        "signals": {
            "x": {"unit": "", "shape": shape, "image": False, "seen": [0, 0], "possible": None}
        },
        "commands": {"y": command | {"resting": zeros}},
        "ignored": [],
        "memory": {},
        "self_test": {
            "tolerance": 0,
            "reset": [True],
            "signals": {"x": np.zeros(shape)},
            "applied": {"y": zeros},
            "commands": {"y": zeros},
        },
    }
    model = onnx_model(graph).SerializeToString()
    return Bundle(manifest, model), CLibrary(manifest, CSource(graph, manifest, "test").files)


class Watched(poise.Rig):
    """A cart seen in colour, with two actuators."""

    period = 0.1
    substeps = 1
    push = poise.Actuator("N", limit=1, shape=(2,))
    brake = poise.Actuator("", low=0.2, high=0.8, safe="hold")

    class State(poise.State):
        x = poise.variable("m")
        speed = poise.variable("m/s")

    speed = poise.Sensor("m/s", noise=0.05)

    @poise.Sensor(image=True, noise=0.02)
    def picture(self, state):
        columns = jnp.linspace(-1, 1, 12)[:, None] - jnp.sin(state.x) * jnp.array([1, 0.5, -1])
        return jnp.broadcast_to(jnp.exp(-8 * columns**2), (10, 12, 3))

    def derivative(self, state, push, brake):
        return self.State(x=state.speed, speed=push.sum() - state.x - brake * state.speed)


class Watch(poise.Task):
    duration = 30
    centre = poise.Goal("x", 0.0, within=0.1)
    starts = {"x": (-1, 1)}


def cnn_with_lstm(problem):
    """Untrained, with weights large enough to saturate."""
    plan = poise.PolicyPlan(
        frames=3, memory=8, activation="elu", convolutions=((4, 4, 2), (6, 3, 1))
    )
    policy, generator = (
        plan.build(problem, None, np.random.default_rng(0)),
        np.random.default_rng(1),
    )

    def stirred(weights, size):
        return np.float32(weights + size * generator.standard_normal(weights.shape))

    network = jax.tree.map(lambda weights: stirred(weights, 0.05), policy.network)
    output = jax.tree.map(lambda weights: stirred(weights, 0.6), network.output)
    network = type(network)(
        **vars(network) | {"output": output, "direct": stirred(network.direct, 0.3)}
    )
    normaliser = jax.tree.map(lambda values: stirred(values, 0.3), policy.normaliser)
    return type(policy)(**vars(policy) | {"network": network, "normaliser": normaliser})


def own_function(gap, setpoint, current, memory, dt):
    """A filter with history, a gain table, an integrator and a switch."""
    memory.initially(gaps=jnp.full(3, gap))
    memory.gaps = jnp.roll(memory.gaps, 1).at[0].set(gap)
    error, speed = memory.gaps[:2].mean() - setpoint, (gap - memory.gaps[2]) / (2 * dt)
    gain = jnp.interp(gap, jnp.array([0.005, 0.01, 0.015]), jnp.array([1900.0, 2200.0, 2400.0]))
    memory.total = jnp.clip(memory.total + 15_000 * error * dt, -4, 4)
    return 1.6 + gain * error + 45 * speed - 9 * (current - 0.81) + memory.total
