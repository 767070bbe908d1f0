"""A fit in plain words, and as a settings file."""

import json
from collections.abc import Container, Iterable, Mapping
from typing import Any

import numpy as np

from poise.core.rig import Rig
from poise.core.settings import VERSION
from poise.core.units import quantity
from poise.identify.estimates import Estimate
from poise.identify.fitting import Outcome
from poise.identify.validation import Validation

_ODD = 15
_LEAST_VARIATION = 0.1
"""What is declared to vary drifts by more than a fit's interval: coils warm, and bearings wear."""


def listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def explanation(validation: Validation, rig: Rig, stirred: Container[str] = ()) -> list[str]:
    """A sentence for each sensor."""
    span = "whole runs" if validation.horizon is None else quantity(validation.horizon, "s")
    lines = []
    for name, score in validation.scores.items():
        miss, motion = (quantity(x, rig.unit(name)) for x in (score.rmse, score.motion))
        opening = {
            "well": f"The model explains {name} well",
            "partly": f"The model explains {name} only in part",
            "badly": f"The model does not explain {name}",
            "still": f"There was no excitation of {name}, which is little more than noise",
        }[score.grade]
        if score.grade == "still" and name in stirred:
            opening = (
                f"The held-out rows of {name} are too still to check the fit on (see --validate)"
            )
        lines.append(
            f"{opening}: simulated over {span}, it is off by {miss} rms in a motion of {motion}."
        )
    if validation.jolts:
        lines.append(
            f"{validation.jolts:,} of {len(validation.rows):,} rows jumped as if knocked, and the "
            "simulation was restarted after them."
        )
    return lines


def _having(estimates: Mapping[str, Estimate], status: str) -> list[str]:
    return [name for name, one in estimates.items() if one.status == status]


def _tangles(estimates: Mapping[str, Estimate]) -> list[list[str]]:
    groups: list[set[str]] = []
    for name, one in estimates.items():
        if one.status == "tangled":
            group = {name, *one.with_}
            touching = [other for other in groups if other & group]
            groups = [x for x in groups if x not in touching] + [group.union(*touching)]
    return [[name for name in estimates if name in group] for group in groups]


def verdict(outcome: Outcome) -> list[str]:
    found, evidence = outcome.estimates, outcome.evidence
    lines = explanation(outcome.validation, evidence.rig, outcome.stirred) or [
        "No held-out reading could be scored."
    ]
    steady = np.ptp(evidence.commands, axis=0).max() == 0
    if steady:
        lines.append("There was no excitation: the commands never change.")
    for name, times in evidence.glitches.items():
        lines.append(
            f"{len(times):,} lone reading(s) of {name} leapt away, first at {times[0]:g} s, and "
            "were left out."
        )
    if outcome.vanished:
        lines.append(
            f"Trust none of this: the fit drove {listed(outcome.vanished)} to where nothing "
            "happens. The rig did not respond, or did so the other way round. Check the wiring "
            "and the signs; --columns SIGNAL=-COLUMN reverses one."
        )
    elif names := _having(found, "doubtful"):
        lines.append(
            f"Do not trust {listed(names)}, for which the logs that count are not explained. "
            "Something is missing from the equations, a unit or a sign is wrong, or a parameter "
            "that is wrong was not free."
        )
    for group in _tangles(found):
        lines.append(
            f"{listed(group)} cannot be told apart: the logs fix only a combination. The values "
            "given fit together, but each alone may be far off. Measure one, and leave it out "
            "of --free."
        )
    if names := _having(found, "unknown"):
        lines.append(
            f"The logs say too little about {listed(names)}, so nothing was changed there. "
            "More excitation may help: see `poise run --experiment`."
        )
    if names := [name for name, one in found.items() if one.at_bound]:
        lines.append(
            f"The fit stopped at a bound of {listed(names)}, which bends the others too; "
            "--bounds moves that."
        )
    ratios = {
        n: x.value / x.given
        for n, x in found.items()
        if x.given and x.status == "fitted" and x.value
    }
    if names := [
        n for n, x in ratios.items() if not 1 / _ODD < x < _ODD and x > 0 and "delay" not in n
    ]:
        lines.append(
            f"Check the units of the logs and of their times: the fit changed {listed(names)} by "
            f"over {_ODD} times."
        )
    if not outcome.settled:
        lines.append("The search had not settled when it stopped. Try better guesses with --set.")
    return lines


def _range(name: str, one: Estimate, rig: Rig) -> list[float]:
    declared = rig.parameters[name]
    drift = _LEAST_VARIATION if declared.between else min(declared.vary, _LEAST_VARIATION)
    reach = drift * abs(one.value)
    if one.status == "fitted":
        reach = max(reach, one.interval[1] - one.value, one.value - one.interval[0])
    if name.rpartition(".")[2] == "delay":
        reach = max(reach, rig.decision_period / 2 if name == "delay" else 0.0)
    least = min(one.interval[0], one.value / 2) if declared.low >= 0 else declared.low
    return [max(one.value - reach, least, declared.low), min(one.value + reach, declared.high)]


def settings_text(outcome: Outcome, given: Mapping[str, Any]) -> str:
    """TOML for `--config`: the settings that were `given`, and over them what can be trusted."""
    rig, scores = outcome.evidence.rig, outcome.validation.scores
    trusted = {n: x for n, x in outcome.estimates.items() if x.status in ("fitted", "tangled")}
    values = {name: one.value for name, one in trusted.items()}
    for name, noise in outcome.noise.items():
        if name in scores and scores[name].grade == "well":
            values[rig.effect_names(name)["noise"]] = noise
    ranges = {f"vary.{name}": _range(name, one, rig) for name, one in trusted.items()}

    def line(key: str, value: Any) -> str:
        if key in values | ranges:
            value = np.vectorize(lambda x: float(f"{x:.6g}"))(value).tolist()
        quoted, text = (json.dumps(x, ensure_ascii=False) for x in (key, value))
        return f"{key if key.isascii() and key.isidentifier() else quoted} = {text}"

    lines = [
        "# From poise fit. Give it to train, evaluate and export as --config.",
        f"version = {VERSION}",
    ]
    lines += [line(key, value) for key, value in given.items() if key not in values | ranges]
    lines += ["", *(line(key, value) for key, value in values.items())]
    lines += [
        f"# {name} = {one.value:.6g} is {one.status}, so it is left as it was."
        for name, one in outcome.estimates.items()
        if name not in trusted
    ]
    lines += ["", "# Training draws from these. Widen any that drift on your rig."]
    return "\n".join([*lines, *(line(key, span) for key, span in ranges.items())]) + "\n"
