import jax
import numpy as np

from poise.core.integrate import runge_kutta


def test_the_error_falls_with_the_fourth_power_of_the_step():
    with jax.enable_x64(True):
        errors = [
            abs(
                float(runge_kutta(lambda x: x * (1 - x), np.float64(0.1), 2.0, n))
                - 1 / (1 + 9 / np.e**2)
            )
            for n in (8, 16, 32)
        ]
    assert np.allclose(np.log2(np.divide(errors[:-1], errors[1:])), 4, atol=0.2)
