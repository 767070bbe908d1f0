"""An exported controller: a manifest and an ONNX model, run without JAX."""

import abc
import hashlib
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .loop import Fault, require_period

MANIFEST = "manifest.json"
MODEL = "controller.onnx"
FORMAT, VERSION = "poise-bundle", 1


class BundleError(Exception):
    """A bundle is missing, damaged or newer, or fails its self-test."""


def manifest_digest(manifest: Mapping[str, Any]) -> str:
    content = {key: value for key, value in manifest.items() if key != "sha256"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


class Exported(abc.ABC):
    """A controller that a manifest describes.

    `applied` is a dict of the commands last carried out. It follows the controller's own; assign
    to it before the next step if the rig did anything else.
    """

    def __init__(self, manifest: Mapping[str, Any]) -> None:
        self.manifest, self.period = manifest, manifest["period"]
        self.applied: Mapping[str, Any] = {}

    def reset(self) -> None:
        """Clear the memory, as at the start of an episode."""
        self.applied = {name: one["resting"] for name, one in self.manifest["commands"].items()}

    @property
    def safe(self) -> dict[str, Any]:
        """The commands to carry out after a `Fault`."""
        return {
            name: self.applied[name]
            if one["safe"] == "hold"
            else np.full(one["shape"], one["safe"])[()]
            for name, one in self.manifest["commands"].items()
        }

    @abc.abstractmethod
    def step(self, **signals: Any) -> dict[str, Any]:
        """Commands by name, from every measurement and reference by name."""

    def replay(self, vectors: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """The commands for recorded signals. It is told the recorded commands as those applied,
        since without a rig to answer them its own could run away."""
        rows = []
        for index, reset in enumerate(vectors["reset"]):
            if reset:
                self.reset()
            else:
                self.applied = {name: each[index] for name, each in vectors["applied"].items()}
            rows.append(
                self.step(**{name: each[index] for name, each in vectors["signals"].items()})
            )
        self.reset()
        return {name: np.array([row[name] for row in rows]) for name in self.manifest["commands"]}

    def worst_error(self, vectors: Mapping[str, Any]) -> float:
        """The largest difference from recorded commands, as a share of the actuator's range."""
        found = self.replay(vectors)
        return max(
            float(np.abs(found[name] - vectors["commands"][name]).max())
            / (one["high"] - one["low"])
            for name, one in self.manifest["commands"].items()
        )


class Bundle(Exported):
    """Get one from `load`."""

    def __init__(self, manifest: Mapping[str, Any], model: bytes) -> None:
        import onnxruntime

        super().__init__(manifest)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._signals = {name: tuple(one["shape"]) for name, one in manifest["signals"].items()}
        self._blank = {
            f"memory.{name}": np.full(one["shape"], one["initial"], one["type"])
            for name, one in manifest["memory"].items()
        }
        self._outputs = [*manifest["commands"], *(f"next.{name}" for name in manifest["memory"])]
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._memory = self._blank
        self._fault: Fault | None = None

    def inputs(self, signals: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """All that the model takes for the next step."""
        if signals.keys() - self.manifest["ignored"] != self._signals.keys():
            raise TypeError(f"step takes {', '.join(self._signals)}, not {', '.join(signals)}.")
        if (
            not isinstance(self.applied, Mapping)
            or self.applied.keys() != self.manifest["commands"].keys()
        ):
            raise TypeError(f"applied must be a dict of {', '.join(self.manifest['commands'])}.")
        inputs = dict(self._memory)
        for name, shape in self._signals.items():
            inputs[name] = value = np.asarray(signals[name], np.float32)
            if value.shape != shape:
                raise ValueError(f"{name} must have shape {shape}, not {value.shape}.")
            declared = self.manifest["signals"][name]
            if shape and declared["image"] and np.asarray(signals[name]).dtype == np.uint8:
                inputs[name] = value = value / np.float32(255)
            # NumPy's reductions would be most of a small controller's step.
            least, most = (value.min(), value.max()) if shape else (value.item(),) * 2
            if not (math.isfinite(least) and math.isfinite(most)):
                raise Fault(f"the signal {name} is not finite.")
            if (ends := declared["possible"]) and not ends[0] <= least <= most <= ends[1]:
                raise Fault(f"the signal {name} is beyond what its sensor can read. Is it in SI?")
        for name, value in self.applied.items():
            inputs[f"applied.{name}"] = np.asarray(value, np.float32)
        return inputs

    def step(self, **signals: Any) -> dict[str, Any]:
        """Commands by name. After a `Fault`, every step raises it again until `reset`."""
        if self._fault is not None:
            raise Fault(f"it has not been reset since {self._fault}")
        try:
            return self._step(signals)
        except Fault as fault:
            self._fault = fault
            raise

    def _step(self, signals: Mapping[str, Any]) -> dict[str, Any]:
        results = self.session.run(self._outputs, self.inputs(signals))
        commands = {}
        for name, value in zip(self.manifest["commands"], results, strict=False):
            commands[name] = value if value.ndim else value.item()
            if not (np.isfinite(value).all() if value.ndim else math.isfinite(commands[name])):
                raise Fault(f"the command {name} was {value}.")
        self._memory = dict(zip(self._blank, results[len(commands) :], strict=True))
        self.applied = commands
        return dict(commands)


def _content(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise BundleError(f"Cannot read {error.filename}: {error.strerror}.") from None


def read_manifest(folder: Path) -> dict[str, Any]:
    """The manifest of any export, with or without a model."""
    if folder.is_file():
        raise BundleError(f"{folder} is a file. A bundle is the whole folder.")
    try:
        manifest = json.loads(_content(folder / MANIFEST))
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise ValueError("it is not a Poise manifest")
        if isinstance(manifest.get("version"), int) and manifest["version"] > VERSION:
            raise BundleError(
                f"{folder} was written by a newer Poise: it has format version "
                f"{manifest['version']}, and this one reads up to {VERSION}."
            )
        if manifest.get("sha256") != manifest_digest(manifest):
            raise ValueError("its content does not match its checksum")
    except ValueError as error:
        raise BundleError(f"{folder / MANIFEST} is damaged or was edited: {error}.") from None
    return manifest


def _read(folder: Path) -> tuple[dict[str, Any], bytes]:
    manifest = read_manifest(folder)
    if "model_sha256" not in manifest:
        raise BundleError(f"{folder} holds C source. Export it with --to onnx to load it here.")
    model = _content(folder / MODEL)
    if hashlib.sha256(model).hexdigest() != manifest["model_sha256"]:
        raise BundleError(f"{folder / MODEL} is damaged, or is not the model of its manifest.")
    return manifest, model


def load(folder: str | Path, *, period: float | None = None) -> Bundle:
    """Open a bundle and run its self-test. Give the loop's `period` to refuse a wrong one."""
    bundle = Bundle(*_read(Path(folder)))
    test = bundle.manifest["self_test"]
    try:
        require_period(bundle.period, bundle.period if period is None else period)
        error = bundle.worst_error(test)
    except Fault as fault:
        raise BundleError(f"{folder} cannot be used: {fault}") from None
    if not error <= test["tolerance"]:
        raise BundleError(
            f"{folder} fails its self-test here: a command is off by {error:.2g} of its range, "
            f"and {test['tolerance']:g} is allowed."
        )
    return bundle
