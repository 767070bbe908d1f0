"""The small graph that every export is written from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

FLOAT, INT, BOOL = "float32", "int32", "bool"

FUNCTIONS = ("sqrt", "exp", "log", "tanh", "sin", "cos", "tan", "asin", "acos", "atan", "erf")
UNARY = (*FUNCTIONS, "neg", "abs", "sigmoid", "floor", "ceil", "not", "cast")
COMPARISONS = ("lt", "le", "eq")
BINARY = ("add", "sub", "mul", "div", "rem", "pow", "max", "min", "and", "or", *COMPARISONS)
ELEMENTWISE = (*UNARY, *BINARY, "where")
"""The operands of these have the result's shape, or are single numbers."""


@dataclass(eq=False)
class Node:
    """One array. Besides those in `ELEMENTWISE`, `op` and its `detail` are one of:

    input (name), constant (array), reshape, expand, transpose (axes), slice (a range for each
    axis), concat (axis), take (flat indices into the first operand), sum, product, highest and
    lowest (over the last axis of a matrix), matmul (matrices, with one batch axis or none), and
    conv (strides and dilations; images are NHWC and filters HWIO, without padding).
    """

    op: str
    operands: tuple["Node", ...]
    shape: tuple[int, ...]
    type: str
    detail: Any = None
    origin: str = ""
    """The function that it came from."""
    in_network: bool = False

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))


@dataclass
class Graph:
    """A controller's step, which gives commands within their limits, and the next memory."""

    signals: dict[str, Node]
    applied: dict[str, Node]
    memory: dict[str, Node]
    initial: dict[str, np.ndarray]
    commands: dict[str, Node]
    next_memory: dict[str, Node]
    nodes: list[Node] = field(default_factory=list)
    """All that the outputs depend on, each after its operands."""


def type_of(dtype: Any) -> str:
    return {"b": BOOL, "i": INT, "u": INT}.get(np.dtype(dtype).kind, FLOAT)


class Builder:
    """Makes nodes. Operands may also be NumPy arrays or numbers."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.origin, self.in_network = "", False

    def node(
        self, op: str, operands: Sequence[Any], shape: Any, type: str, detail: Any = None
    ) -> Node:
        nodes = tuple(self.lift(operand) for operand in operands)
        made = Node(op, nodes, tuple(map(int, shape)), type, detail, self.origin, self.in_network)
        self.nodes.append(made)
        return made

    def lift(self, value: Any, type: str | None = None) -> Node:
        if isinstance(value, Node):
            return value
        array = np.asarray(value)
        array = array.astype(type or type_of(array.dtype))
        return self.node("constant", (), array.shape, str(array.dtype), array)

    def _moved(self, op: str, x: Any, shape: Any, detail: Any, on_array: Any) -> Node:
        x = self.lift(x)
        if x.op == "constant":
            return self.lift(on_array(x.detail))
        return self.node(op, [x], shape, x.type, detail)

    def reshape(self, x: Any, shape: Sequence[int]) -> Node:
        x, shape = self.lift(x), tuple(shape)
        x = x.operands[0] if x.op == "reshape" else x
        return (
            x
            if x.shape == shape
            else self._moved("reshape", x, shape, None, lambda a: a.reshape(shape))
        )

    def expand(self, x: Any, shape: Sequence[int]) -> Node:
        x, shape = self.lift(x), tuple(shape)
        x = self.reshape(x, (1,) * (len(shape) - len(x.shape)) + x.shape)
        return (
            x
            if x.shape == shape
            else self._moved("expand", x, shape, None, lambda a: np.broadcast_to(a, shape))
        )

    def transpose(self, x: Any, axes: Sequence[int]) -> Node:
        x, axes = self.lift(x), tuple(map(int, axes))
        shape, long = [x.shape[axis] for axis in axes], [axis for axis in axes if x.shape[axis] > 1]
        if long == sorted(long):
            return self.reshape(x, shape)
        return self._moved("transpose", x, shape, axes, lambda a: a.transpose(axes))

    def slice(self, x: Any, ranges: Sequence[range]) -> Node:
        x = self.lift(x)
        if list(ranges) == [range(side) for side in x.shape]:
            return x
        picks = np.ix_(*(np.array(one, int) for one in ranges))
        return self._moved("slice", x, map(len, ranges), tuple(ranges), lambda a: a[picks])

    def concat(self, parts: Sequence[Any], axis: int) -> Node:
        nodes = [node for node in map(self.lift, parts) if node.size]
        shape = list(nodes[0].shape)
        shape[axis] = sum(node.shape[axis] for node in nodes)
        return (
            nodes[0] if len(nodes) == 1 else self.node("concat", nodes, shape, nodes[0].type, axis)
        )

    def cast(self, x: Any, type: str) -> Node:
        x = self.lift(x, type)
        return x if x.type == type else self.node("cast", [x], x.shape, type)

    def __call__(self, op: str, *operands: Any) -> Node:
        """An elementwise operation. Plain numbers take the type of the other operands."""
        values = operands[op == "where" :]
        kind = next((x.type for x in values if isinstance(x, Node)), None)
        nodes = [self.lift(x) for x in operands[: op == "where"]] + [
            self.lift(x, kind) for x in values
        ]
        kind, shape = nodes[-1].type, np.broadcast_shapes(*(node.shape for node in nodes))
        if kind == BOOL and op not in (
            "and",
            "or",
            "not",
        ):  # runtimes have few operations on truths
            numbers = [
                x if op == "where" and k == 0 else self.cast(x, INT) for k, x in enumerate(nodes)
            ]
            return self.cast(self(op, *numbers), BOOL)
        for index, node in enumerate(nodes):
            if node.op == "constant" and (node.detail == node.detail.flat[0]).all():
                nodes[index] = self.lift(node.detail.flat[0])
            elif node.op == "constant" and node.size > 64:
                nodes[index] = self._compact(node)
            elif node.op == "expand" and node.operands[0].size == 1:
                nodes[index] = self.reshape(node.operands[0], ())
        inner = np.broadcast_shapes(*(node.shape for node in nodes))
        nodes = [self.expand(node, inner) if node.shape else node for node in nodes]
        return self.expand(self.node(op, nodes, inner, BOOL if op in COMPARISONS else kind), shape)

    def _compact(self, constant: Node) -> Node:
        """A constant stored without its repeats, such as a bias that was spread over an image."""
        array = constant.detail
        for axis in range(array.ndim):
            first = array.take([0], axis)
            array = first if (array == first).all() else array
        same = array.shape == constant.shape
        return constant if same else self.node("expand", [array], constant.shape, constant.type)

    def needed_for(self, outputs: Sequence[Node]) -> list[Node]:
        needed = set(outputs)
        for node in reversed(self.nodes):
            if node in needed:
                needed.update(node.operands)
        return [node for node in self.nodes if node in needed]
