"""A ball that flies, bounces, slides and rolls, by impulses."""

from typing import Any, NamedTuple

import jax.numpy as jnp


def dot(first: Any, second: Any) -> Any:
    """Of three entries, written out: over a batch of episodes that is far faster than a sum."""
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


def _at_most(vector: Any, length: Any) -> Any:
    return vector * jnp.minimum(1.0, length / jnp.sqrt(dot(vector, vector) + 1e-30))


class Ball(NamedTuple):
    """For one tick: `pulled`, then `touching` for each surface near it, then `moved`."""

    position: Any
    velocity: Any
    spin: Any
    radius: Any
    inertia: Any
    """As a share of mass times radius squared: 2/5 if it is solid, and 2/3 for a shell."""

    def pulled(
        self, acceleration: Any, period: float, drag: Any = 0.0, spin_drag: Any = 0.0
    ) -> "Ball":
        """The drags are the shares of velocity and spin that are lost a second."""
        velocity = self.velocity * (1 - drag * period) + acceleration * period
        return self._replace(velocity=velocity, spin=self.spin * (1 - spin_drag * period))

    def touching(
        self,
        normal: Any,
        gap: Any,
        period: float,
        *,
        friction: Any,
        restitution: Any = 0.0,
        bounces_from: Any = 0.0,
        rolling_resistance: Any = 0.0,
        surface_velocity: Any = 0.0,
    ) -> "Ball":
        """After the impulse from a surface that is `gap` away, against its unit `normal`.

        The surface acts if the ball would reach it within this tick, so no speed passes through.
        Friction is Coulomb's, so the ball slides until its spin has caught up. It bounces only
        from the speed `bounces_from`, since otherwise it would never come to rest.
        """
        relative = self.velocity - surface_velocity
        closing = -dot(relative, normal)
        push = jnp.maximum(closing - jnp.maximum(gap, 0.0) / period, 0.0)
        bounces = (push > 0) & (closing > bounces_from) & (restitution > 0)
        push = jnp.where(bounces, (1 + restitution) * closing, push)
        arm, turning = -self.radius * normal, self.inertia * self.radius**2
        rolling = self.spin - dot(self.spin, normal) * normal
        spin = self.spin - _at_most(rolling, rolling_resistance * push * self.radius / turning)
        slip = relative + closing * normal + jnp.cross(spin, arm)
        grip = _at_most(-slip * (self.inertia / (1 + self.inertia)), friction * push)
        return self._replace(
            position=self.position + jnp.maximum(-gap, 0.0) * normal,
            velocity=self.velocity + push * normal + grip,
            spin=spin + jnp.cross(arm, grip) / turning,
        )

    def moved(self, period: float) -> "Ball":
        return self._replace(position=self.position + self.velocity * period)
