"""Whether a log shows the controller at work: its commands, their timing, and its inputs."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from poise.core.units import quantity
from poise.identify.logs import Log, Stretch
from poise.identify.timeline import usual_step
from poise.runtime import Fault
from poise.runtime.bundle import Exported
from poise.runtime.guards import Bridge

_EXACT, _PRINTED = 1e-3, 1e-2
"""Shares of an actuator's range by which a command may differ: in our logs, and in rounded ones."""
_OFTEN = 0.01
_LATEST = 5


class Answer(NamedTuple):
    """`sound` is None where the log cannot tell."""

    sound: bool | None
    text: str
    figures: dict[str, Any] = {}


def episodes_of(log: Log) -> list[list[Stretch]]:
    """The stretches over which the controller kept its memory."""
    if not all("episode" in one.columns for one in log.stretches):
        return [[one] for one in log.stretches]
    return [list(x) for _, x in itertools.groupby(log.stretches, lambda x: x.columns["episode"][0])]


def _column(stretches: Sequence[Stretch], name: str) -> np.ndarray:
    return np.concatenate([one.columns[name][one.logged] for one in stretches])


def _times(stretches: Sequence[Stretch]) -> np.ndarray:
    return np.concatenate([one.time[one.logged] for one in stretches])


def _rows(values: Mapping[str, np.ndarray], manifest: Mapping[str, Any]) -> np.ndarray:
    """Commands side by side, as shares of their ranges."""
    parts = [values[n] / (x["high"] - x["low"]) for n, x in manifest["commands"].items()]
    return np.hstack([part.reshape(len(part), -1) for part in parts])


def _recomputed(controller: Exported, log: Log, episode: Sequence[Stretch]) -> np.ndarray:
    manifest, hosted = controller.manifest, "episode" in episode[0].columns
    cameras = [name for name, one in manifest["signals"].items() if one["image"]]
    seen = [*manifest["signals"], *(x for x in manifest["detectors"] if x in episode[0].columns)]
    columns = {name: _column(episode, name) for name in seen}
    for name in manifest["commands"]:
        columns[name] = _column(episode, name + ".told" * (f"{name}.told" in episode[0].columns))
    frames = {name: log.recorded.frames(name) for name in cameras if log.recorded}
    bridge, found = Bridge(manifest["signals"], cameras), []
    controller.reset()
    controller.applied = controller.safe if hosted else controller.applied
    unknown = {name: np.full(one["shape"], np.nan) for name, one in manifest["commands"].items()}
    gaps = {
        name: np.isnan(columns[name]).reshape(len(columns[name]), -1).any(axis=1) for name in seen
    }
    for row in range(len(_times(episode))):
        lost = [name for name in seen if gaps[name][row]]
        readings = {name: columns[name][row] for name in manifest["signals"]}
        try:
            readings |= {name: frames[name][int(readings[name])] for name in cameras}
            found.append(controller.step(**bridge.signals(readings, lost)))
        except (Fault, ValueError, IndexError):
            found.append(unknown)
            controller.reset()
        controller.applied = {name: columns[name][row] for name in manifest["commands"]}
    return _rows({name: np.array([x[name] for x in found]) for name in unknown}, manifest)


def _likeness(logged: np.ndarray, own: np.ndarray) -> str:
    """A simple way in which the logged commands follow from the controller's."""

    def miss(first: np.ndarray, second: np.ndarray) -> float:
        return float(np.nanmedian(np.abs(first - second).max(axis=1)))

    usual = miss(logged, own)
    for late in range(1, min(_LATEST, len(own) - 1) + 1):
        if miss(logged[late:], own[:-late]) < usual / 10:
            return f" They match those of {late} step(s) earlier."
    both = np.isfinite(own).all(axis=1)
    if both.sum() > 10 and np.ptp(own[both]) > 0:
        gain, offset = np.polyfit(own[both].ravel(), logged[both].ravel(), 1)
        if miss(logged, gain * own + offset) < usual / 10:
            moved = f", moved by {offset:+.0%} of the range" * bool(abs(offset) > _PRINTED)
            return f" They are {gain:.3g} times the controller's{moved}."
    return ""


def commands(controller: Exported, log: Log) -> Answer:
    """The controller gets the logged signals, and is told the logged commands as those applied."""
    manifest, first = controller.manifest, log.stretches[0].columns
    about = log.recorded.about if log.recorded else {}
    if lacking := [name for name in manifest["signals"] if name not in first]:
        return Answer(None, f"The log has no {', '.join(lacking)}, so they cannot be worked out.")
    episodes, parts = episodes_of(log), []
    suffix = ".wanted" * all(f"{name}.wanted" in first for name in manifest["commands"])
    for episode in episodes:
        logged = _rows({n: _column(episode, n + suffix) for n in manifest["commands"]}, manifest)
        # Unless its start is known, the controller's memory needs time to catch up.
        skipped = 0 if suffix or not manifest["memory"] else len(logged) // 2
        parts.append(
            [x[skipped:] for x in (_times(episode), logged, _recomputed(controller, log, episode))]
        )
    times, logged, own = (np.concatenate(part) for part in zip(*parts, strict=True))
    misses = np.nan_to_num(np.abs(logged - own).max(axis=1), nan=1.0)
    wrong = misses > (_EXACT if log.recorded and not manifest["int8"] else _PRINTED)
    figures = {"compared": len(wrong), "different": int(wrong.sum()), "worst": float(misses.max())}
    other = about.get("bundle_sha256", manifest["sha256"]) != manifest["sha256"]
    notes = f" The log was made with another bundle, of {about.get('controller')}." * other
    if about.get("dropped"):
        notes += f" The log lacks {about['dropped']:,} rows, whose effect on the memory is unknown."
    if not about.get("armed", True):
        notes += " It was a shadow run, so they were not carried out."
    elif suffix and "experiment" not in about:
        applied = _rows({n: _column(log.stretches, n) for n in manifest["commands"]}, manifest)
        if (cut := np.mean(np.abs(applied - logged).max(axis=1) > _EXACT)) > _OFTEN:
            notes += f" The hardware file's limits, or the travel, cut {cut:.0%} of them."
    if wrong.mean() <= (0 if suffix else _OFTEN):
        scope = "" if suffix or not manifest["memory"] else ", in the later half of each run"
        return Answer(
            True, f"They are the controller's, over {len(wrong):,} steps{scope}.{notes}", figures
        )
    text = (
        f"{wrong.sum():,} of {len(wrong):,} are not the controller's, first at "
        f"{times[wrong][0]:.3f} s, and by up to {misses.max():.0%} of the range."
    )
    return Answer(False, text + _likeness(logged, own) + notes, figures)


def timing(manifest: Mapping[str, Any], log: Log) -> Answer:
    period, margin = manifest["period"], manifest["delay_margin"]
    episodes = [_times(one) for one in episodes_of(log)]
    steps, usual = (
        np.concatenate([np.diff(one) for one in episodes]),
        usual_step(max(episodes, key=len)),
    )
    missed = int(np.maximum(np.round(steps / period) - 1, 0).sum())
    figures = {"period": usual, "missed": missed, "longest": float(steps.max())}
    if abs(usual / period - 1) > 0.02:
        made = f"the controller was made for {quantity(period, 's')}"
        return Answer(
            False, f"The log has a step every {quantity(usual, 's')}, and {made}.", figures
        )
    jitter = float(np.quantile(np.abs(steps - period), 0.99))
    sound = (
        missed <= _OFTEN * len(steps)
        and steps.max() <= period + max(margin or 0, period)
        and jitter < period / 4
    )
    text = (
        f"{missed:,} of {len(steps) + missed:,} steps are missing. The longest took "
        f"{quantity(steps.max(), 's')}, for a period of {quantity(period, 's')}."
    )
    first = log.stretches[0].columns
    if ages := [_column(log.stretches, x) for x in first if x.endswith(".age") and "work" in first]:
        lag = np.nanmax([x.reshape(len(x), -1).max(axis=1) for x in ages], axis=0)
    else:
        lag = np.zeros(1)
    if "work" in first and (
        latency := float(np.nanquantile(lag + _column(log.stretches, "work"), 0.95))
    ):
        figures["latency"], sound = latency, sound and (margin is None or latency <= margin)
        text += f" From reading to command took up to {quantity(latency, 's')} in 95% of steps"
        text += "." if margin is None else f", and the controller bears {quantity(margin, 's')}."
    return Answer(bool(sound), text, figures)


def _strays(manifest: Mapping[str, Any], log: Log) -> Iterator[tuple[str, float, str]]:
    times = _times(log.stretches)
    for name in dict.fromkeys([*manifest["signals"], *manifest["detectors"]]):
        declared = manifest["signals"].get(name)
        if name not in log.stretches[0].columns or (declared and declared["image"]):
            continue
        values = _column(log.stretches, name).reshape(len(times), -1)
        if name in manifest["detectors"] and (lost := np.isnan(values).any(axis=1)).any():
            when = f"in {lost.mean():.1%} of steps, first at {times[lost][0]:.3f} s"
            text = f"{name} was lost from view {when}."
            yield f"{name}.lost", float(lost.mean()), text
        if declared:
            (low, high), unit = declared["seen"], declared["unit"]
            spare = 0.05 * (high - low) + 1e-6 * abs(high)
            outside = ((values < low - spare) | (values > high + spare)).any(axis=1)
            ends = [
                quantity(float(x), unit) for x in (np.nanmin(values), np.nanmax(values), low, high)
            ]
            when = f"in {outside.mean():.1%} of steps, first at {times[np.argmax(outside)]:.3f} s"
            text = "{} went from {} to {}, and in simulation from {} to {}; it was outside {}."
            yield name, float(outside.mean()), text.format(name, *ends, when)


def ranges(manifest: Mapping[str, Any], log: Log) -> Answer:
    found = list(_strays(manifest, log))
    figures = {name: share for name, share, _ in found}
    if strays := [text for _, share, text in found if share]:
        return Answer(max(figures.values()) <= _OFTEN, " ".join(strays), figures)
    if not any(name in manifest["signals"] for name in figures):
        return Answer(None, "Pictures are not checked. Compare the two in the log's PNG file.")
    return Answer(True, "They stayed within what the controller met in simulation.", figures)
