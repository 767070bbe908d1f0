import json

import numpy as np
import pytest
from toys import Cart, Park

import poise

pytestmark = pytest.mark.usefixtures("unoptimised")


def said(checked, topic):
    return [(found.level, found.text) for found in checked.findings if found.topic == topic]


def test_the_levitator_is_sound_and_its_matrices_come_as_json(cli):
    status, output, _ = cli("check", "maglev", "--json")
    found = json.loads(output)
    assert (status, {finding["level"] for finding in found["findings"]}) == (0, {"ok"})
    assert max(np.linalg.eigvals(found["continuous"]["A"]).real) == pytest.approx(44.29, abs=0.01)
    assert np.shape(found["discrete"]["D"]) == (2, 1)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("delay=0.03", "too slow"),
        ("period=0.05", "too slow"),
        (
            "voltage.high=1.8",
            "With magnet_constant = 1.95e-05: Holding gap = 10 mm takes voltage = 2.01 V",
        ),
    ],
)
def test_a_rate_delay_or_actuator_that_cannot_hold_it_is_named(setting, message, cli):
    status, output, _ = cli("check", "maglev", "--set", setting)
    assert status == 1
    assert message in " ".join(output.split())
    assert "cannot be held" in output


class Sloppy(Cart):
    spare: float = poise.parameter(1.0, "deg", vary=0.1)
    odd: float = poise.parameter(1.0, "wibbles")

    def derivative(self, state, force):
        return self.State(position=state.speed * self.odd, speed=(force + self.load) * self.mass)


def test_wrong_units_and_idle_parameters_are_noted_at_their_lines():
    checked = poise.check(Sloppy(), task=Park())
    units = "\n".join(text for _, text in said(checked, "units"))
    assert "the rate of speed does not come out in 'm/s' per second" in units
    assert "rate of position" not in units
    assert "spare is in deg, which is not SI" in units
    assert "'wibbles' of odd is not known" in units
    ((level, text),) = said(checked, "parameters")
    assert level == "note"
    assert "changing spare changed no state" in text
    assert 'spare: float = poise.parameter(1.0, "deg"' in text


def test_a_delay_typed_in_milliseconds_is_a_problem():
    ((level, text),) = said(poise.check(Cart(delay=30), task=Park()), "rate and delay")
    assert level == "problem"
    assert "Are the delays in seconds?" in text


def test_too_coarse_a_step_is_a_problem_and_an_unset_parameter_is_none():
    class Stiff(Cart):
        unset = poise.parameter(None, "m")

        def derivative(self, state, force):
            return self.State(position=state.speed, speed=70 * (force - state.speed))

    ((level, text),) = said(poise.check(Stiff(), task=Park()), "step size")
    assert level == "problem"
    assert "Set substeps = " in text


def test_a_swing_up_is_beyond_a_linear_controller_but_no_problem():
    checked = poise.check("pendulum")
    assert checked.sound
    assert checked.continuous is None
    assert "will learn without a linear teacher" in checked.verdict
