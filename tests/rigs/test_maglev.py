import numpy as np
import pytest
from scipy.integrate import solve_ivp
from toys import Constant, one_episode

import poise
from poise.api.controllers import maker
from poise.api.loading import describe


def results(*controllers, **options):
    return poise.evaluate("maglev", *controllers, episodes=128, **options).results


def test_the_plant_agrees_with_scipy_and_the_gap_comes_in_ten_bit_steps():
    fixed = [f"vary.{name}=0" for name in ("magnet_constant", "resistance", "inductance")]
    trace = one_episode(poise.load_problem("maglev", settings=fixed), Constant({"voltage": 1.0}))

    def rates(time, x):
        return [x[1], 9.81 - 3e-5 / 0.02 * (x[2] / x[0]) ** 2, (1.0 - 2 * x[2]) / 0.05]

    start = [trace.steps.before[name][0] for name in ("gap", "speed", "current")]
    expected = solve_ivp(rates, (0, 0.02), start, rtol=1e-10, atol=1e-12).y[:, -1]
    assert [trace.steps.state[name][19] for name in ("gap", "speed", "current")] == pytest.approx(
        expected, rel=1e-4
    )
    counts = trace.signals["gap"][:20] / (0.02 / 1024)
    assert np.allclose(counts, np.round(counts), atol=1e-3)


def test_lqr_reproduces_the_published_rms_column():
    found = [1e3 * result.metrics["rms_error"] for result in results("lqr")]
    assert found == pytest.approx([0.77, 0.31, 0.04, 0.27, 0.46], rel=0.15)


@pytest.mark.parametrize("controller", ["lqg", "pretrained", "pretrained:scratch"])
def test_it_holds_through_drift_a_tap_and_a_change_of_setpoint(controller):
    for result in results(controller):
        assert result.successes == 128
        assert result.metrics["rms_error"] <= 0.06e-3
    (tap,), (step,) = results(controller, suite="tap"), results(controller, suite="setpoint")
    assert tap.successes == step.successes == 128
    assert 0 < tap.metrics["settling_time"] < 0.2
    assert 0.02 < step.metrics["settling_time"] <= 0.07


def test_the_published_recipe_has_the_published_inputs_and_action(maglev):
    policy = maker(describe("maglev"), maglev, "pretrained:published")()
    signals = {"gap": 0.011, "current": 0.8087 * 1.2, "setpoint": 0.01}
    inputs = policy.normaliser(policy.features.step(policy.features.reset(), signals, {})[1])
    assert np.allclose(inputs, [0.1, 0, 0.2], atol=1e-4)
    assert [policy.commands(np.float32([a]))["voltage"] for a in (-1, 0, 1)] == [0, 6, 12]


def test_all_shipped_weights_name_the_command_that_made_them():
    for rig in poise.api.rigs():
        assert "default" in rig["pretrained"]
        for name, command in rig["pretrained"].items():
            recipe = name if name in rig["recipes"] else "default"  # one of its stages
            wanted = f"poise train {rig['name']} --recipe {recipe} --seed 0"
            command = command.replace(f" --task {rig['tasks'][0]}", "")
            assert command in (wanted, wanted.replace(" --recipe default", ""))
