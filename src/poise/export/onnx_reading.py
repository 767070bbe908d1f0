"""An exported ONNX model as a controller again, so that the compiled loop can judge it.

ONNX Runtime takes one step of one episode at a time. Read back into JAX, the same operations and
weights run in batches, a hundred times as fast.
"""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax import lax
from onnx import helper, numpy_helper

from poise.core.controller import Controller, Signals, static
from poise.export.graph import FUNCTIONS

_PLAIN = (
    *FUNCTIONS,
    "neg",
    "abs",
    "floor",
    "ceil",
    "add",
    "sub",
    "mul",
    "div",
    "pow",
    "max",
    "min",
)
_REDUCTIONS = {"Sum": jnp.sum, "Prod": jnp.prod, "Max": jnp.max, "Min": jnp.min}


def _slice(x: Any, starts: Any, stops: Any, axes: Any, steps: Any) -> Any:
    return x[tuple(map(slice, starts.tolist(), stops.tolist(), steps.tolist()))]


def _quantise(x: Any, scale: Any, zero: Any) -> Any:
    whole = np.iinfo(zero.dtype)
    return jnp.clip(jnp.round(x / scale) + zero, whole.min, whole.max)


def _dequantise(x: Any, scale: Any, zero: Any = np.int8(0), axis: int = 1) -> Any:
    shape = [-1 if k == axis % x.ndim else 1 for k in range(x.ndim)]
    return (x.astype(np.float32) - zero.reshape(shape)) * scale.reshape(shape)


OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name.title(): getattr(lax, name) for name in _PLAIN},
    **{
        f"Reduce{name}": lambda x, *_, reduce=reduce, **__: reduce(x, axis=1)
        for name, reduce in _REDUCTIONS.items()
    },
    "Sigmoid": jax.nn.sigmoid,
    "Mod": lambda x, y, fmod: lax.rem(x, y),
    "Not": jnp.logical_not,
    "And": jnp.logical_and,
    "Or": jnp.logical_or,
    "Less": jnp.less,
    "LessOrEqual": jnp.less_equal,
    "Equal": jnp.equal,
    "Where": jnp.where,
    "Cast": lambda x, to: x.astype(helper.tensor_dtype_to_np_dtype(to)),
    "Identity": jnp.asarray,
    "Reshape": lambda x, shape: x.reshape(shape.tolist()),
    "Expand": lambda x, shape: jnp.broadcast_to(x, shape.tolist()),
    "Transpose": lambda x, perm: x.transpose(perm),
    "Slice": _slice,
    "Concat": lambda *parts, axis: jnp.concatenate(parts, axis),
    "Gather": lambda x, places: jnp.asarray(x)[places],
    "MatMul": jnp.matmul,
    "Conv": lambda x, filters, strides, dilations: lax.conv_general_dilated(
        x, filters, strides, "VALID", rhs_dilation=dilations
    ),
    "QuantizeLinear": _quantise,
    "DequantizeLinear": _dequantise,
}
"""Each of ONNX's operations, as far as `onnx_model` and the quantiser use it."""


def model_inputs(memory: Mapping[str, Any], signals: Signals, applied: Signals) -> dict[str, Any]:
    """Under the names that the model gives them."""
    sides = {"memory.": memory, "": signals, "applied.": applied}
    return {prefix + name: x for prefix, side in sides.items() for name, x in side.items()}


def outputs_of(model: bytes, inputs: Mapping[str, Any]) -> dict[str, Any]:
    graph = onnx.load_from_string(model).graph
    values = {one.name: numpy_helper.to_array(one) for one in graph.initializer}
    values |= {one.name: inputs[one.name] for one in graph.input}
    for node in graph.node:
        given = {one.name: helper.get_attribute_value(one) for one in node.attribute}
        operands = (values[name] for name in node.input)
        values[node.output[0]] = OPERATIONS[node.op_type](*operands, **given)
    return {one.name: values[one.name] for one in graph.output}


class ModelController(Controller):
    model: bytes = static()
    initial: dict[str, Any]
    """The first memory."""

    def reset(self) -> Any:
        return self.initial

    def step(self, memory: Any, signals: Signals, applied: Signals) -> tuple[Any, Signals]:
        found = outputs_of(self.model, model_inputs(memory, signals, applied))
        return {n: found[f"next.{n}"] for n in memory}, {name: found[name] for name in applied}
