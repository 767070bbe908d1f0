"""Quantising a model's network to 8 bits, calibrated on what it meets in closed loop."""

import logging
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static

from poise.core.errors import InputError
from poise.export.vectors import Recording
from poise.runtime.bundle import Bundle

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

    def __init__(self, bundle: Bundle, recording: Recording) -> None:
        self._inputs = self._each(bundle, recording)

    def _each(self, bundle: Bundle, recording: Recording) -> Iterator[dict[str, np.ndarray]]:
        lengths = np.cumsum([len(next(iter(episode.values()))) for episode in recording.episodes])
        count = max(int(np.searchsorted(lengths, _STEPS)), 3)
        every, largest = max(lengths[:count][-1] // _SAMPLES, 1), 0.0
        for episode in recording.episodes[:count]:
            bundle.reset()
            for index, row in enumerate(zip(*episode.values(), strict=True)):
                signals, before = dict(zip(episode, row, strict=True)), bundle.applied
                inputs, commands = bundle.inputs(signals), bundle.step(**signals)
                jump = sum(
                    np.abs(np.subtract(commands[name], before[name])).sum() for name in commands
                )
                largest = max(largest * 0.999, jump)
                if index % every == 0 or jump > 0.8 * largest:
                    yield inputs

    def get_next(self) -> Any:
        return next(self._inputs, None)


def quantised(model: onnx.ModelProto, manifest: Mapping[str, Any], recording: Recording) -> bytes:
    calibration = _Calibration(Bundle(manifest, model.SerializeToString()), recording)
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
