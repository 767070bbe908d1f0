import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poise

UP, PERIOD, RADIUS = np.float32([0, 0, 1]), 1e-3, 0.02


def after(seconds, inertia, pull, velocity=(0, 0, 0), height=0.0, **surface):
    def tick(ball, _):
        ball = ball.pulled(jnp.array(pull), PERIOD)
        ball = ball.touching(UP, ball.position[2], PERIOD, **surface).moved(PERIOD)
        return ball, ball.position

    ball = poise.Ball(height * UP, jnp.float32(jnp.array(velocity)), jnp.zeros(3), RADIUS, inertia)
    return jax.lax.scan(tick, ball, length=round(seconds / PERIOD))


@pytest.mark.parametrize(("inertia", "share"), [(2 / 3, 3 / 5), (2 / 5, 5 / 7)])
def test_it_rolls_down_a_slope_and_a_push_slides_until_the_spin_has_caught_up(inertia, share):
    ball, _ = after(1.0, inertia, (1.0, 0, -9.81), friction=0.3)
    assert ball.velocity[0] == pytest.approx(share, rel=1e-3)
    assert ball.spin[1] * RADIUS == pytest.approx(share, rel=1e-3)
    sliding, rolling = (
        after(t, inertia, (0, 0, -9.81), (0.6, 0, 0), friction=0.3)[0] for t in (0.02, 0.2)
    )
    assert sliding.velocity[0] == pytest.approx(0.6 - 0.3 * 9.81 * 0.02, rel=1e-3)
    assert rolling.velocity[0] == pytest.approx(0.6 * share, rel=1e-3)


def test_it_bounces_to_the_square_of_its_restitution_and_never_sinks_in():
    _, path = after(1.0, 0.4, (0, 0, -9.81), height=0.5, friction=0.3, restitution=0.8)
    assert path[400:, 2].max() == pytest.approx(0.5 * 0.8**2, rel=0.02)
    assert path[:, 2].min() >= -1e-6


def test_rolling_resistance_holds_it_on_a_gentler_slope_only():
    surface = {"friction": 0.5, "rolling_resistance": 0.01}
    held, rolls = (after(1.0, 0.4, (pull, 0, -10), **surface)[0] for pull in (0.09, 0.3))
    assert abs(held.velocity[0]) < 1e-3
    assert rolls.velocity[0] == pytest.approx(5 / 7 * 0.2, rel=0.02)
