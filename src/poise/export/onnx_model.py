"""The graph as an ONNX model, with its memory as inputs and outputs."""

from typing import Any

import numpy as np
from onnx import ModelProto, checker, helper, numpy_helper

from poise.export.graph import Graph, Node

# Fixed, since `make_model` would stamp versions that older runtimes refuse.
_OPSET, _IR_VERSION = 17, 8
_NAMES = {"lt": "Less", "le": "LessOrEqual", "eq": "Equal", "matmul": "MatMul", "take": "Gather"}
_REDUCTIONS = {"product": "ReduceProd", "highest": "ReduceMax", "lowest": "ReduceMin"}


def _code(kind: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(kind))


class _Writer:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.names: dict[Node, str] = {}

    def constant(self, value: Any) -> str:
        self.constants.append(
            numpy_helper.from_array(np.asarray(value), f"constant.{len(self.constants)}")
        )
        return str(self.constants[-1].name)

    def numbers(self, values: Any) -> str:
        return self.constant(np.array(list(values), np.int64))

    def add(
        self, op: str, *inputs: str, scope: str = "step", output: str = "", **attributes: Any
    ) -> str:
        name = f"{scope}.{op}.{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output or name], name, **attributes))
        return output or name

    def operand(self, node: Node) -> str:
        if node not in self.names:
            self.names[node] = node.detail if node.op == "input" else self.constant(node.detail)
        return self.names[node]

    def write(self, node: Node) -> str:
        scope = "network" if node.in_network else "step"
        if node.op == "conv":
            return self._conv(node, scope)
        inputs = [self.operand(operand) for operand in node.operands]
        match node.op:
            case "reshape" | "expand":
                return self.add(node.op.title(), *inputs, self.numbers(node.shape))
            case "transpose":
                return self.add("Transpose", *inputs, perm=node.detail)
            case "slice":
                starts, steps = (
                    [getattr(one, end) for one in node.detail] for end in ("start", "step")
                )
                stops = [one.stop if one.stop >= 0 else -(2**62) for one in node.detail]
                return self.add(
                    "Slice", *inputs, *map(self.numbers, (starts, stops, range(len(starts)), steps))
                )
            case "concat":
                return self.add("Concat", *inputs, axis=node.detail)
            case "cast":
                return self.add("Cast", *inputs, to=_code(node.type))
            case "rem":
                return self.add("Mod", *inputs, fmod=1)
            case "sum":
                return self.add("ReduceSum", *inputs, self.numbers([1]), keepdims=0)
            case reduction if reduction in _REDUCTIONS:
                return self.add(_REDUCTIONS[reduction], *inputs, axes=[1], keepdims=0)
        return self.add(_NAMES.get(node.op, node.op.title()), *inputs, scope=scope)

    def _conv(self, node: Node, scope: str) -> str:
        (images, filters), (strides, dilations) = node.operands, node.detail
        if filters.op == "constant":
            weights = self.constant(filters.detail.transpose(3, 2, 0, 1))
        else:
            weights = self.add("Transpose", self.operand(filters), perm=(3, 2, 0, 1))
        planes = self.add("Transpose", self.operand(images), perm=(0, 3, 1, 2))
        maps = self.add("Conv", planes, weights, scope=scope, strides=strides, dilations=dilations)
        return self.add("Transpose", maps, perm=(0, 2, 3, 1))


def onnx_model(graph: Graph) -> ModelProto:
    writer = _Writer()
    for node in graph.nodes:
        if node.op not in ("input", "constant"):
            writer.names[node] = writer.write(node)
    outputs = graph.commands | {f"next.{name}": node for name, node in graph.next_memory.items()}
    for name, node in outputs.items():
        writer.add("Identity", writer.operand(node), output=name)
    inputs = {
        node.detail: node
        for side in (graph.signals, graph.applied, graph.memory)
        for node in side.values()
    }
    declared = (
        [
            helper.make_tensor_value_info(name, _code(node.type), node.shape)
            for name, node in side.items()
        ]
        for side in (inputs, outputs)
    )
    whole = helper.make_graph(
        writer.nodes, "controller", next(declared), next(declared), writer.constants
    )
    model = helper.make_model(
        whole,
        producer_name="poise",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    checker.check_model(model, full_check=True)
    return model
