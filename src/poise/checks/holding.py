"""Whether this rate, delay and actuator can hold this plant at its goal."""

import dataclasses
from collections.abc import Iterator

import jax
import numpy as np

from poise.checks.findings import Finding
from poise.control.equilibrium import DesignError, Unholdable, equilibrium, rest_in_words
from poise.control.modes import modes, require_holdable
from poise.control.problem import Problem
from poise.core.random import episode_seeds
from poise.core.sensing import lateness
from poise.core.units import quantity

_COMFORTABLE, _HOPELESS = 0.25, 1.0
"""Bounds on an unstable pole times the delay. Any controller's peak sensitivity is at least the
exponential of that product, before noise, limits and other lags take their share."""


def check_equilibrium(problem: Problem) -> Iterator[Finding]:
    """At the set values, and with each parameter that varies at either end of its range."""
    try:
        rest = problem.equilibrium
    except DesignError as error:
        yield Finding(
            "problem" if isinstance(error, Unholdable) else "note", "equilibrium", str(error)
        )
        return
    yield Finding("ok", "equilibrium", f"At rest on the goal: {rest_in_words(problem.rig, rest)}.")
    base = problem.simulator
    for name, span in problem.ranges.items():
        for value in span:
            rig, task = base.rig.replace({name: value}), base.task.replace({name: value})
            try:
                equilibrium(dataclasses.replace(base, rig=rig, task=task))
            except DesignError as error:
                level = "problem" if isinstance(error, Unholdable) else "note"
                yield Finding(level, "equilibrium", f"With {name} = {value:g}: {error}")  # type: ignore[arg-type]


def _pole(pole: complex) -> str:
    real = 0.0 if abs(pole.real) < 1e-6 else pole.real
    return f"{real:.4g} ± {pole.imag:.4g}j" if pole.imag > 1e-6 else f"{real:.4g}"


def check_modes(problem: Problem) -> Iterator[Finding]:
    found, secant = (modes(model) for model in problem.models)
    poles = ", ".join(_pole(mode.pole) for mode in found if mode.pole.imag > -1e-6)
    growth = "None is unstable."
    if found[0].unstable:
        growth = f"Left alone, errors double every {quantity(found[0].doubling_time, 's')}."
    yield Finding("ok", "poles", f"{poles} per second. {growth}")
    for topic, quality, means, verb in (
        ("controllability", "controllable", "actuators", "reach"),
        ("observability", "observable", "sensors", "see"),
    ):
        lacking = [mode.state for mode in found if not getattr(mode, quality)]
        names = ", ".join(f"'{name}'" for name in dict.fromkeys(lacking))
        if not lacking:
            yield Finding("ok", topic, f"The {means} {verb} every mode.")
        elif all(getattr(mode, quality) for mode in secant):
            yield Finding(
                "ok",
                topic,
                f"The {means} {verb} {names} only in larger motions, as with free play.",
            )
        else:
            yield Finding("note", topic, f"The {means} do not {verb} a mode in {names}.")
    try:
        require_holdable(problem.models)
    except DesignError as error:
        yield Finding(
            "problem" if isinstance(error, Unholdable) else "note", "stability", str(error)
        )


def check_timing(problem: Problem) -> Iterator[Finding]:
    rig = problem.rig.replace({name: high for name, (_, high) in problem.ranges.items()})
    period, fastest = rig.decision_period, modes(problem.model)[0]
    acting = min(rig.effects(name).delay or 0.0 for name in rig.actuators)
    lags = {
        name: acting + lateness(rig, name, 0.5) + max(rig.effects(name).period or 0.0, period) / 2
        for name in rig.sensors
    }
    late, slowest = min(lags.values()), max(lags, key=lambda name: lags[name])
    text = f"A command acts {quantity(late, 's')} after what it answers, counting half a period"
    if lags[slowest] > late:
        text += f", by the quickest sensor, and {quantity(lags[slowest], 's')} by {slowest}"
    text += "."
    if lags[slowest] > problem.task.judged_from / 5:
        due = f"The goal is due after {problem.task.judged_from:g} s. Are the delays in seconds?"
        yield Finding(
            "problem" if late > problem.task.judged_from else "note",
            "rate and delay",
            f"{text} {due}",
        )
        if not fastest.unstable:
            return
    if not fastest.unstable:
        yield Finding(
            "ok", "rate and delay", f"{text} The rig is not unstable, so that only slows it."
        )
        return
    product = fastest.pole.real * late
    room = f"{quantity(_COMFORTABLE / fastest.pole.real, 's')}"
    if product < _COMFORTABLE:
        yield Finding("ok", "rate and delay", f"{text} Up to about {room} is comfortable.")
    else:
        grown = f"{text} An error grows {np.exp(min(product, 50)):.3g} times in that time"
        advice = f"Shorten the period or the delay until this is under {room}."
        if product < _HOPELESS:
            yield Finding("note", "rate and delay", f"{grown}, which is tight. {advice}")
        else:
            yield Finding("problem", "rate and delay", f"{grown}, which is too slow. {advice}")


def check_authority(problem: Problem) -> Iterator[Finding]:
    """In the linear model, a real unstable mode runs away once full effort cannot turn it back."""
    model, linear, simulator = problem.model, problem.linearisation, problem.simulator
    poles, vectors = np.linalg.eig(model.A.T)
    fastest = int(np.argmax(np.abs(poles)))
    if not modes(model)[0].unstable or poles[fastest].imag or poles[fastest].real < 1:
        yield Finding("ok", "actuators", "They can hold the goal within their limits.")
        return
    weights, rig = vectors[:, fastest].real, problem.rig
    seeds = episode_seeds(0, "authority", 512)
    starts = jax.jit(jax.vmap(lambda seed: simulator.begin(seed).state))(seeds)
    rest = problem.equilibrium.state
    away = [np.reshape(rig.difference(n, starts[n], rest[n]), (512, -1)) for n in rest.variables]
    offsets = np.hstack(away) @ weights[: sum(part.shape[1] for part in away)]
    efforts = (np.array([rig.limits(name) for name in model.inputs]).T - linear.command) * (
        weights @ model.B
    )
    growth = (poles[fastest].real - 1) * offsets
    share = np.mean(
        (growth + efforts.min(axis=0).sum() < 0) & (growth + efforts.max(axis=0).sum() > 0)
    )
    text = (
        f"By the linear model, they are strong enough to catch {share:.0%} of the starts directly."
    )
    advice = " The rest need a swing-up, a stronger actuator or nearer starts."
    yield (
        Finding("ok", "actuators", text)
        if share > 0.995
        else Finding("note", "actuators", text + advice)
    )
