"""Quantising a model's network to 8 bits, calibrated on what it meets in closed loop."""

import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static

from poise.core.errors import InputError
from poise.export.lowering import named_memory
from poise.export.onnx_reading import model_inputs
from poise.export.vectors import Recording

TOLERANCE = 0.02
"""Of the self-test: processors round to 8 bits a little differently."""
_STEPS, _SAMPLES = 50_000, 2_000


def quantisable(model: onnx.ModelProto) -> list[str]:
    """The network's products. Activations, filters and the direct path stay in floating point."""
    nodes = model.graph.node
    names = [
        n.name for n in nodes if n.name.startswith("network.") and n.op_type in ("MatMul", "Conv")
    ]
    if not names:
        raise InputError("--int8 quantises a network, and this controller has none.")
    return names


class _Calibration(CalibrationDataReader):
    """The model's inputs through recorded episodes: evenly, and wherever a command jumps most."""

    def __init__(self, model: onnx.ModelProto, recording: Recording) -> None:
        self._types = {
            one.name: onnx.helper.tensor_dtype_to_np_dtype(one.type.tensor_type.elem_type)
            for one in model.graph.input
        }
        self._inputs = self._each(recording)

    def _each(self, recording: Recording) -> Iterator[dict[str, np.ndarray]]:
        lengths = [len(next(iter(episode.values()))) for episode in recording.episodes]
        count = max(int(np.searchsorted(np.cumsum(lengths), _STEPS)), 3)
        ticks = np.concatenate([np.arange(length) for length in lengths[:count]])
        signals = jax.tree.map(lambda *each: np.concatenate(each), *recording.episodes[:count])
        even, largest = iter(ticks % max(len(ticks) // _SAMPLES, 1) == 0), 0.0
        for steps in recording.replay.stretches(ticks == 0, signals):
            inputs = model_inputs(named_memory(steps.memory), steps.signals, steps.applied)
            moves = [np.abs(x - steps.applied[name]) for name, x in steps.commands.items()]
            for row, jump in enumerate(np.hstack([x.reshape(len(x), -1) for x in moves]).sum(1)):
                largest = max(largest * 0.999, jump)
                if next(even) or jump > 0.8 * largest:
                    yield {n: np.asarray(inputs[n][row], kind) for n, kind in self._types.items()}

    def get_next(self) -> Any:
        return next(self._inputs, None)


def quantised(model: onnx.ModelProto, recording: Recording) -> bytes:
    calibration = _Calibration(model, recording)
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        logging.disable(logging.WARNING)  # its advice to pre-process: every shape is known already
        try:
            quantize_static(
                source,
                target,
                calibration,
                QuantFormat.QDQ,
                per_channel=True,
                # Full 8-bit weights overflow in the dot products of x86 processors without VNNI.
                reduce_range=True,
                activation_type=QuantType.QInt8,
                weight_type=QuantType.QInt8,
                nodes_to_quantize=quantisable(model),
            )
        finally:
            logging.disable(logging.NOTSET)
        return target.read_bytes()
