"""Operations and random compositions of them: ONNX and C against JAX."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from exports import both_targets, needs
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax

import poise
from poise.export.lowering import lower_step
from poise.export.onnx_model import onnx_model
from poise.export.onnx_reading import OPERATIONS, outputs_of

pytestmark = [needs("cc"), pytest.mark.usefixtures("unoptimised")]


def weights(*shape):
    return np.float32(np.random.default_rng(sum(shape)).uniform(-1, 1, shape) / shape[0] ** 0.5)


def index(x, count):
    """A whole number that depends on the input, from below 0 to beyond `count`."""
    return jnp.floor(count * (0.5 + jnp.tanh(x.ravel()[0]))).astype(int)


def convolved(x, **options):
    return (
        lax.conv_general_dilated(x[None, None], weights(3, 1, 2, 2), **options)[0].reshape(-1, 1).T
    )


# Each takes a matrix to a matrix.
SMOOTH = {
    "arithmetic": lambda x: (1 - x) * x / (2 + x**2) - x / 3 + (x**2 + 1) ** -2,
    "roots": lambda x: jnp.sqrt(jnp.abs(x) + 1) + lax.rsqrt(x * x + 1) + (x * x + 1) ** 0.3,
    "exponentials": lambda x: (
        jnp.exp(-x * x) + jnp.log(x * x + 1) + jnp.log1p(x * x) + jnp.exp2(-x * x)
    ),
    "activations": lambda x: jnp.tanh(x) + jax.nn.elu(x) - jax.nn.relu(x) + jax.nn.sigmoid(x),
    "more activations": lambda x: jax.nn.gelu(x, False) - jax.nn.softplus(x) + jax.nn.softmax(x),
    "circular": lambda x: jnp.sin(x) * jnp.cos(x) + jnp.tan(jnp.tanh(x)) + jnp.arctan(x),
    "inverse": lambda x: jnp.arcsin(jnp.tanh(x) / 2) * jnp.arccos(jnp.sin(x) / 2),
    "hyperbolic": lambda x: jnp.sinh(jnp.tanh(x)) + jnp.cosh(jnp.sin(x)) + jnp.cbrt(x * x + 1),
    "limits": lambda x: (
        jnp.clip(jnp.clip(x, -1, 0.5), -1, 2) + jnp.maximum(x, x[:1]) + lax.clamp(0.0, x, 1.0)
    ),
    "transpose": lambda x: x.T,
    "reshape": lambda x: x.reshape(x.shape[::-1]),
    "slices": lambda x: x[::-1, ::2] + x[:1, ::2][:, ::-1],
    "join": lambda x: jnp.concatenate([x, jnp.ones((len(x), 1)), 2 * x[:, :2]], axis=1),
    "stack": lambda x: jnp.stack(list(x[:3])[::-1], axis=1),
    "pad and roll": lambda x: jnp.roll(jnp.pad(x, ((1, 0), (0, 2)), constant_values=0.5), 1, 0),
    "tile": lambda x: jnp.tile(x[:2], (2, 1)),
    "weights": lambda x: weights(len(x), 7).T @ x @ weights(x.shape[1], 3),
    "sparse weights": lambda x: x @ np.eye(x.shape[1], dtype=np.float32)[::-1],
    "own product": lambda x: jnp.tanh(x @ x.T / x.shape[1]),
    "batched product": lambda x: jnp.einsum("bi,bj->bij", x[:, :2], x[:, :3]).sum(1),
    "reductions": lambda x: x.mean(0) + x.max(1, keepdims=True) - x.min() + jnp.tanh(x).prod(0),
    "running sum": lambda x: jnp.cumsum(x, 0) / len(x),
    "convolution": lambda x: convolved(x, window_strides=(2, 1), padding="SAME")[:, :40],
    "dilated": lambda x: convolved(
        x, window_strides=(1, 2), padding=[(2, 0), (1, 1)], rhs_dilation=(2, 1)
    )[:, :40],
    "filter": lambda x: jnp.convolve(x[0], weights(3), "full")[None],
    "loop": lambda x: lax.scan(
        lambda c, row: (jnp.tanh(c + row), c * row), x[0], x[:4], reverse=True
    )[1],
    "table": lambda x: jnp.interp(x, np.float32([-2, -1, 0.3, 2]), weights(4)),
    "fixed writes": lambda x: (
        x.at[0].set(1.0).at[:, -1].add(x[:, 0]).at[np.array([0, 0]), 0].mul(2.0)
    ),
}
# These jump, so they come first in a composition, where all targets see the very same input.
JUMPING = {
    "rounding": lambda x: (
        jnp.round(2 * x) + jnp.floor(x) - jnp.ceil(x) + lax.round(2 * x) + jnp.sign(x)
    ),
    "remainders": lambda x: poise.wrap(4 * x) + x % 0.75 + jnp.fmod(x, 0.5),
    "bearing": lambda x: jnp.arctan2(x, x[::-1]),
    "logic": lambda x: jnp.where(
        ((x > 0) ^ (x <= 1)) & ~(x == 0.5) | (x != x[0]), x, jnp.isfinite(x)
    ),
    "truths": lambda x: (
        jnp.where(x > 0, x > 1, x < -1) + 1.0 * (x > 0).any(0) - (x > -2).all(1, keepdims=True)
    ),
    "whole numbers": lambda x: (
        ((3 * x).astype(int) * 3 - 1) // 2 % 5 - abs(-x.astype(int)) + 1.0 * (7 // x.astype(int))
    ),
    "bytes": lambda x: (200 * x).astype(jnp.uint8) / 255,
    "best place": lambda x: x + jnp.argmax(x, 0) - jnp.argmin(x),
    "branches": lambda x: lax.switch(index(x, 3), [jnp.sin, jnp.negative, lambda x: x[::-1]], x),
    "row": lambda x: x + x[index(x, len(x))],
    "window": lambda x: lax.dynamic_slice(x, (index(x, 3), 1), (2, 2)),
    "lookup": lambda x: jnp.asarray(weights(9, 2))[(3 * x).astype(int), index(x, 2)],
    "filled lookup": lambda x: jnp.take(
        x, (3 * x[0]).astype(int), axis=0, mode="fill", fill_value=7
    ),
    "lookup by row": lambda x: jnp.take_along_axis(x, jnp.abs(x[:, :2]).astype(int) % 2, axis=1),
    "ring buffer": lambda x: x.at[index(x, len(x))].set(x[0] + 1).at[1, index(x, 2)].add(3.0),
    "block write": lambda x: lax.dynamic_update_slice(x, -x[:2, :2], (index(x, 2), index(-x, 3))),
}


def agree(function, shape):
    expected, generator = jax.jit(function), np.random.default_rng(0)
    targets = both_targets(function, shape)
    for trial in range(6):
        x = np.float32(generator.uniform(-2.5, 2.5, shape))
        x = np.round(4 * x) / 4 + 0.0 if trial % 2 else x  # ties, zeros and halves too
        for target in targets:
            assert np.allclose(
                target.step(x=x)["y"], np.ravel(expected(x)), rtol=1e-4, atol=1e-4
            ), type(target)


@pytest.mark.parametrize("shape", [(3, 2), (9, 8)], ids=["unrolled", "in loops"])
@pytest.mark.parametrize("name", SMOOTH | JUMPING)
def test_each_operation(name, shape):
    agree((SMOOTH | JUMPING)[name], shape)


def test_every_operation_is_the_same_when_the_model_is_read_back_into_jax():
    def every(x):
        return jnp.concatenate([jnp.float32(one(x)).ravel() for one in (SMOOTH | JUMPING).values()])

    x = np.float32(np.random.default_rng(0).uniform(-2.5, 2.5, (3, 2)))
    size = jax.eval_shape(every, x).shape
    graph = lower_step(
        lambda m, given, _: (m, {"y": every(given["x"])}), (), {"x": (3, 2)}, {"y": size}
    )
    model = onnx_model(graph)
    assert {node.op_type for node in model.graph.node} == {
        n for n in OPERATIONS if "Linear" not in n
    }
    inputs, content = {"x": x, "applied.y": np.zeros(size, np.float32)}, model.SerializeToString()
    expected = onnxruntime.InferenceSession(content).run(None, inputs)[0]
    found = jax.jit(outputs_of, static_argnums=0)(content, inputs)["y"]
    assert np.allclose(found, expected, rtol=1e-4, atol=1e-4)


@settings(max_examples=14)
@given(
    st.tuples(st.integers(3, 10), st.integers(3, 10)),
    st.sampled_from(list(JUMPING)),
    st.lists(st.sampled_from(list(SMOOTH)), min_size=2, max_size=6),
)
def test_random_compositions(shape, first, others):
    def composed(x):
        values = functools.reduce(
            lambda kept, name: [*kept, SMOOTH[name](kept[-1])], others, [JUMPING[first](x)]
        )
        # Reading early values at the end shows whether their space was reused too soon.
        return jnp.concatenate([jnp.float32(value).ravel() for value in values[::-2]])

    agree(composed, shape)


def sorts(x):
    return jnp.sort(x)


def loops(x):
    return lax.while_loop(lambda x: x[0] < 1, lambda x: x + 1, x)


def calls_back(x):
    return jax.pure_callback(np.sin, x, x)


def transforms(x):
    return jnp.fft.fft(x).real


@pytest.mark.parametrize(
    ("function", "name"),
    [(sorts, "sort"), (loops, "while"), (calls_back, "pure_callback"), (transforms, "jit|fft")],
)
def test_a_missing_operation_is_refused_by_name_at_the_users_line(function, name):
    line = function.__code__.co_firstlineno + 1
    with pytest.raises(
        poise.InputError, match=rf"test_lowering.py, line {line}: the operation '({name})'"
    ):
        lower_step(
            lambda memory, signals, _: (memory, {"y": function(signals["x"])}),
            (),
            {"x": (3,)},
            {"y": (3,)},
        )
