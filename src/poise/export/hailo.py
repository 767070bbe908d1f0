"""A policy's network alone, and all that Hailo's compiler asks for."""

import io
from importlib.resources import files
from typing import Any

import jax
import numpy as np
import onnxruntime
from onnx import ModelProto, TensorProto, checker, helper, numpy_helper

from poise.control.problem import Problem
from poise.core.compiling import compiled
from poise.core.controller import Controller
from poise.core.errors import InputError, PoiseError
from poise.export.vectors import TOLERANCE, Recording
from poise.learn.policy import Policy, stacked

SAMPLES = 1_024
"""The least that Hailo's optimiser wants."""
_REFERENCES = 16
_OPSET, _IR_VERSION = 11, 6


def require_plain(controller: Controller) -> Policy:
    if not isinstance(controller, Policy) or controller.frames is None:
        raise InputError("--to hailo takes a policy's convolutional network, and this has none.")
    if controller.network.memory_size or len(controller.normaliser.mean):
        raise InputError(
            "--to hailo takes a network with no memory, whose only input is the camera."
        )
    return controller


def _plain_model(policy: Policy, shape: tuple[int, ...]) -> ModelProto:
    """Only Conv, Flatten, Gemm and the activation, since Reshape and Transpose often fail there."""
    network, (rows, columns, channels) = jax.device_get(policy.network), shape
    nodes: list[Any] = []
    constants: list[Any] = []

    def add(op: str, *arrays: np.ndarray, **attributes: Any) -> None:
        name = f"{op.lower()}{len(nodes)}"
        inputs = [f"{name}.{index}" for index in range(len(arrays))]
        constants.extend(map(numpy_helper.from_array, map(np.ascontiguousarray, arrays), inputs))
        before = nodes[-1].output[0] if nodes else "frames"
        nodes.append(helper.make_node(op, [before, *inputs], [name], name, **attributes))

    for layer in network.convolutions:
        size = layer.weight.shape[:2]
        weight = layer.weight.transpose(3, 2, 0, 1)
        add("Conv", weight, layer.bias, kernel_shape=size, strides=[layer.stride] * 2)
        add(network.activation.title())
    add("Flatten")
    filters = len(network.convolutions[-1].bias) if network.convolutions else channels
    for index, dense in enumerate([*network.hidden, network.output]):
        weight = dense.weight
        if index == 0:  # Flatten takes the maps channel by channel
            weight = weight.reshape(len(weight), -1, filters).swapaxes(1, 2).reshape(weight.shape)
        add("Gemm", weight, dense.bias, transB=1)
        if dense is not network.output:
            add(network.activation.title())
    nodes[-1].output[0] = "action"
    ends = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, sides)]
        for name, sides in (
            ("frames", (1, channels, rows, columns)),
            ("action", (1, len(network.output.bias))),
        )
    )
    model = helper.make_model(
        helper.make_graph(nodes, "network", next(ends), next(ends), constants),
        producer_name="poise",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    checker.check_model(model, full_check=True)
    return model


@compiled
def _stacks(policy: Policy, signals: Any, applied: Any) -> Any:
    def one(memory: Any, now: Any) -> tuple[Any, Any]:
        memory = policy.act(memory, now, applied)[0]
        return memory, stacked(memory["frames"])

    return jax.lax.scan(one, policy.reset(), signals)[1]


def _npy(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def hailo_files(problem: Problem, policy: Policy, recording: Recording) -> dict[str, str | bytes]:
    resting = problem.simulator.rest.command
    stacks = np.concatenate([_stacks(policy, one, resting) for one in recording.episodes])
    stacks = stacks[np.linspace(0, len(stacks) - 1, SAMPLES).astype(int)]
    model, tested = _plain_model(policy, stacks.shape[1:]), stacks[:: SAMPLES // _REFERENCES]
    actions = np.asarray(policy.network(None, np.zeros((0, len(tested)), np.float32), tested)[1]).T
    (shift, scale), content = policy.network.pixels, model.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    inputs = np.float32((tested.transpose(0, 3, 1, 2) - shift) / scale)
    found = np.concatenate([session.run(None, {"frames": one[None]})[0] for one in inputs])
    if not np.abs(found - actions).max() <= 2 * TOLERANCE:
        raise PoiseError("The plain network differs from the policy's, so nothing was written.")
    count, templates = stacks.shape[-1], files("poise.export") / "templates"
    return {
        "network.onnx": content,
        "network.alls": f"scaling = normalization({[shift] * count}, {[scale] * count})\n",
        "calibration.npy": _npy(stacks),
        "reference_frames.npy": _npy(tested),
        "reference_actions.npy": _npy(actions),
        "check_on_chip.py": (templates / "check_on_chip.py.txt").read_text(),
        "README.md": (templates / "hailo.md.txt").read_text(),
    }
