"""One network for every policy and critic: convolutions, an LSTM and dense layers, each optional.

Vectors have their batch axis last, if they have one, since small matrices multiply faster that way.
Images have it first.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from poise.core.controller import Part, static
from poise.core.errors import InputError


@jax.custom_jvp
def _relu(values: Any) -> Any:
    return jnp.maximum(values, 0)


# The slope is read off the output, so that a layer need not also store its input.
_relu.defjvps(lambda change, output, _: jnp.where(output > 0, change, 0))

ACTIVATIONS: dict[str, Any] = {"tanh": jnp.tanh, "relu": _relu, "elu": jax.nn.elu}
LAYERS = "network_layers"
"""Marks, in a trace, the part of a controller that may be quantised."""


def _orthogonal(generator: np.random.Generator, rows: int, columns: int, gain: float) -> np.ndarray:
    tall = generator.standard_normal((max(rows, columns), min(rows, columns)))
    basis, triangle = np.linalg.qr(tall)
    basis = basis * np.sign(np.diag(triangle))
    return np.ascontiguousarray(gain * (basis if rows >= columns else basis.T), np.float32)


class Dense(Part):
    weight: Any
    bias: Any

    def __call__(self, values: Any) -> Any:
        return self.weight @ values + self.bias.reshape(-1, *[1] * (values.ndim - 1))


class _TurnedDense(Dense):
    """The same layer for a single vector, with its weight transposed."""

    def __call__(self, values: Any) -> Any:
        return values @ self.weight + self.bias


def _dense(generator: np.random.Generator, inputs: int, outputs: int, gain: float) -> Dense:
    return Dense(_orthogonal(generator, outputs, inputs, gain), np.zeros(outputs, np.float32))


class Convolution(Part):
    weight: Any
    """Shape (height, width, channels, filters)."""
    bias: Any
    stride: int = static()

    def __call__(self, images: Any) -> Any:
        order = ("NHWC", "HWIO", "NHWC")
        strides = (self.stride, self.stride)
        found = jax.lax.conv_general_dilated(
            images, self.weight, strides, "VALID", None, None, order
        )
        return found + self.bias


class Lstm(Part):
    gates: Dense

    def __call__(self, memory: Any, values: Any) -> tuple[Any, Any]:
        output, cell = jnp.split(memory, 2)
        admit, keep, new, show = jnp.split(self.gates(jnp.concatenate([values, output])), 4)
        cell = jax.nn.sigmoid(keep + 1) * cell + jax.nn.sigmoid(admit) * jnp.tanh(new)
        output = jax.nn.sigmoid(show) * jnp.tanh(cell)
        return jnp.concatenate([output, cell]), output


class Network(Part):
    convolutions: tuple[Convolution, ...]
    hidden: tuple[Dense, ...]
    lstm: Lstm | None
    output: Dense
    direct: Any
    """A linear path from the vector to the output, on which a linear teacher fits exactly."""
    activation: str = static()
    pixels: tuple[float, float] = static(default=(0.0, 255.0))
    """The shift and the scale of an image's bytes."""

    @property
    def memory_size(self) -> int:
        return 0 if self.lstm is None else len(self.lstm.gates.bias) // 2

    @property
    def width(self) -> int:
        """The most inputs or outputs of any layer."""
        return max(max(leaf.shape) for leaf in jax.tree.leaves(self))

    def for_rows(self) -> "Network":
        """The same for single vectors, laid out for `vmap` to stack those as rows."""

        def turned(part: Any) -> Any:
            return _TurnedDense(part.weight.T, part.bias) if isinstance(part, Dense) else part

        return jax.tree.map(turned, self, is_leaf=lambda part: isinstance(part, Dense))

    def __call__(self, memory: Any, vector: Any, image: Any = None) -> tuple[Any, Any]:
        """The next memory and the output. `image` is bytes, of shape (height, width, channels)."""
        return self.head(memory, self.body(vector, image), vector)

    @jax.named_scope(LAYERS)
    def body(self, vector: Any, image: Any) -> Any:
        """The layers before any memory, which can take a whole sequence at once."""
        activate, values = ACTIVATIONS[self.activation], vector
        if image is not None:
            maps = image.reshape(-1, *image.shape[-3:]).astype(jnp.float32)
            maps = (maps - self.pixels[0]) * (1 / self.pixels[1])
            for convolution in self.convolutions:
                maps = activate(convolution(maps))
            seen = maps.reshape(len(maps), -1).T.reshape(-1, *vector.shape[1:])
            values = jnp.concatenate([seen, vector])
        for layer in self.hidden:
            values = activate(layer(values))
        return values

    def head(self, memory: Any, values: Any, vector: Any) -> tuple[Any, Any]:
        with jax.named_scope(LAYERS):
            if self.lstm is not None:
                memory, values = self.lstm(memory, values)
            output = self.output(values)
        return memory, output if self.direct is None else output + self.direct @ vector

    def with_outputs(self, count: int) -> "Network":
        """The same with only its first outputs, or with further ones that start at zero."""

        def resized(rows: Any) -> Any:
            more = jnp.zeros((max(count - len(rows), 0), *rows.shape[1:]), rows.dtype)
            return jnp.concatenate([rows[:count], more])

        output, direct = jax.tree.map(resized, (self.output, self.direct))
        return dataclasses.replace(self, output=output, direct=direct)


def new_network(
    generator: np.random.Generator,
    inputs: int,
    hidden: Sequence[int],
    outputs: int,
    *,
    activation: str = "tanh",
    image: tuple[int, ...] | None = None,
    convolutions: Sequence[tuple[int, int, int]] = (),
    memory: int = 0,
    direct: bool = False,
    pixels: tuple[float, float] = (0.0, 255.0),
) -> Network:
    """A network whose output starts near zero. Each convolution is (filters, size, stride)."""
    gain = 1.0 if activation == "tanh" else math.sqrt(2)
    width, filtering, layers = inputs, [], []
    if image is not None:
        rows, columns, channels = image
        for filters, size, stride in convolutions:
            weight = _orthogonal(generator, size * size * channels, filters, gain)
            weight = weight.reshape(size, size, channels, filters)
            filtering.append(Convolution(weight, np.zeros(filters, np.float32), stride))
            rows, columns = ((side - size) // stride + 1 for side in (rows, columns))
            channels = filters
        if min(rows, columns) < 1:
            raise InputError(
                f"An image of {image[0]} x {image[1]} is too small for {convolutions}."
            )
        width += rows * columns * channels
    for size in hidden:
        layers.append(_dense(generator, width, size, gain))
        width = size
    lstm = Lstm(_dense(generator, width + memory, 4 * memory, 1.0)) if memory else None
    output = _dense(generator, memory or width, outputs, 0.01)
    path = np.zeros((outputs, inputs), np.float32) if direct and inputs else None
    return Network(tuple(filtering), tuple(layers), lstm, output, path, activation, pixels)
