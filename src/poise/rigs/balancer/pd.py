"""The classical controller: a detector, PD, and the inverse kinematics."""

from typing import Any, NamedTuple

import jax.numpy as jnp

import poise
from poise.rigs.balancer.linkage import Linkage
from poise.rigs.balancer.rig import TRAVEL


class Gains(NamedTuple):
    """slope = position * error + speed * (its rate) - lead * (the slope asked for last)."""

    position: float
    speed: float
    lead: float
    """Allows for the tilt that has not yet shown in the ball's speed."""
    earlier_lead: float
    """The same for the slope before that."""
    steepest: float


SEARCHED = {
    0.0: Gains(2.441, 1.0609, 0.488, 0.2763, 0.4964),
    0.05: Gains(1.9163, 1.2809, 0.8308, 0.437, 0.4929),
    0.1: Gains(0.8782, 1.1322, 0.5863, 0.1096, 0.3965),
}
"""For each delay, from `benchmarks/balancer_pd_search.py`."""


class BalancerPd(poise.Controller):
    """It knows the cranks' angles only by counting its own commands, from level."""

    interval: float = poise.static()
    gains: Any
    linkage: Any
    limit: Any

    def reset(self) -> Any:
        return {
            "ball": jnp.zeros(2),
            "cranks": jnp.zeros(3),
            "slope": jnp.zeros(2),
            "started": jnp.zeros((), bool),
        }

    def step(self, memory: Any, signals: dict[str, Any], applied: dict[str, Any]) -> Any:
        gains, linkage, ball = Gains(*self.gains), Linkage(*self.linkage), signals["ball"]
        cranks = jnp.clip(memory["cranks"] + applied["crank_angles"], -TRAVEL, TRAVEL)
        normal = linkage.pose(cranks)[1]
        present = -normal[:2] / normal[2]
        speed = jnp.where(memory["started"], ball - memory["ball"], 0.0) / self.interval
        slope = gains.position * ball + gains.speed * speed
        slope -= gains.lead * present + gains.earlier_lead * memory["slope"]
        slope *= gains.steepest / jnp.maximum(jnp.linalg.norm(slope), gains.steepest)
        move = linkage.angles(slope, linkage.level_height) - cranks
        memory = {"ball": ball, "cranks": cranks, "slope": present, "started": jnp.ones((), bool)}
        return memory, {"crank_angles": jnp.clip(move, -self.limit, self.limit)}


def pd(problem: poise.Problem, gains: Gains | None = None) -> BalancerPd:
    """With the gains for the rig's delay, between those that were searched."""
    rig: Any = problem.rig
    table = jnp.array(list(SEARCHED.values())).T
    found = [float(jnp.interp(rig.delay, jnp.array(list(SEARCHED)), row)) for row in table]
    return BalancerPd(
        rig.decision_period,
        tuple(gains or found),
        tuple(rig.linkage),
        rig.limits("crank_angles")[1],
    )
