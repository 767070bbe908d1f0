import shutil

import numpy as np
import pytest
from libraries import quickly_exported

import poise
from poise.core.saving import load_controller, save_controller

pytestmark = pytest.mark.usefixtures("unoptimised")


class Cart(poise.Rig):
    """An infrared sensor, whose voltage falls with the inverse of the distance."""

    strength: float = poise.parameter(0.2, "V m", vary=0.2)
    offset: float = poise.parameter(0.0, "V", between=(-0.1, 0.1))
    period = 0.05
    substeps = 1
    speed = poise.Actuator("m/s", limit=1)

    class State(poise.State):
        distance = poise.variable("m", low=0.1, high=0.9)

    @poise.Sensor("V", noise=1e-3, high=3, measures="distance")
    def infrared(self, state):
        return self.offset + self.strength / state.distance

    def derivative(self, state, speed):
        return self.State(distance=speed)


class Park(poise.Task):
    duration = 2
    target = poise.Goal("distance", 0.4, within=0.01, between=(0.2, 0.7))


def test_a_curve_is_fitted_to_readings_at_measured_places_and_its_inverse_is_exported():
    places, random = np.repeat([0.15, 0.25, 0.4, 0.6, 0.8] * 2, 20), np.random.default_rng(0)
    volts = 0.05 + 0.27 / places + 1e-3 * random.normal(size=len(places))
    np.savetxt("ruler.csv", np.c_[places, volts], header="ruler infrared")
    columns = "held.distance=ruler,speed=0"
    found = poise.fit(Cart, "ruler.csv", columns=columns, starts=1, free="strength,offset")
    assert [x.value for x in found.parameters.values()] == pytest.approx([0.27, 0.05], abs=1e-3)
    quickly_exported(Cart, "pid:kp=1", config=found.config, to="onnx", out="bundle")
    bundle = poise.runtime.load("bundle")
    for place in (0.12, 0.3, 0.85):
        command = bundle.step(infrared=0.05 + 0.27 / place, target=0.4)["speed"]
        assert command == pytest.approx(0.4 - place, abs=3e-3)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_lqg_sees_a_straight_sensor_and_is_saved_and_exported_with_its_curve(tmp_path):
    problem = poise.load_problem(Cart)
    save_controller(
        tmp_path / "c.safetensors",
        poise.lqg(problem, poise.LqgWeights()),
        {"interface": problem.interface},
    )
    controller, _ = load_controller(tmp_path / "c.safetensors", problem.interface)
    (curve,) = controller.estimator.curves
    straight = [float(curve(0.2 / place)) for place in (0.2, 0.4, 0.6, 0.8)]
    assert np.diff(straight) == pytest.approx(np.diff(straight)[0], rel=0.02)
    assert straight[1] == pytest.approx(0.5, rel=0.01)
    exported = quickly_exported(
        Cart, controller, to="c", out="c", settings={"vary.strength": 0, "offset": 0}
    )
    assert (exported.checked, exported.success_rate) == ("c", 1)
    np.savetxt(
        "log.csv", [[0.05 * k, 0.5, 0.4, 0] for k in range(40)], header="t infrared target speed"
    )
    assert poise.api.replay("c", "log.csv").answers["commands"].sound


def test_a_sensor_must_measure_a_variable_with_limits():
    class Wrong(Cart):
        @poise.Sensor("V", measures="distnce")
        def infrared(self, state):
            return state.distance

    with pytest.raises(poise.InputError, match="Did you mean 'distance'"):
        poise.load_problem(Wrong, task=Park)
