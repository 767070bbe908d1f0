import inspect
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from benches import FAKES, eventually, fake, make_bundle
from hypothesis import given, settings
from hypothesis import strategies as st

from poise.runtime import Fault, pins, pulser
from poise.runtime.pins import Lines, Pins
from poise.runtime.pulser import Motion, Pulser, Shared
from poise.runtime.recorder import read_log
from poise.runtime.running import run

STEP, DIRECTION, ENABLE, SWITCH = range(4)


class Motor:
    """A driver that counts edges, on a pulser whose time is simulated."""

    def __init__(self, switch_at=None):
        self.now, self.levels, self.steps, self.switch_at = 0.0, {ENABLE: 1}, [], switch_at
        self.shared = Shared(bytearray(Shared.size(1)), 1)
        wired = Pins([STEP], [DIRECTION], ENABLE, [] if switch_at is None else [SWITCH])
        motion = Motion(5_000, 50_000, 200, 100, 0.5, [False])
        self.pulser = Pulser(wired, motion, self.shared, Lines(self, 0, 1))

    def set_values(self, values):
        assert not {STEP, DIRECTION} <= values.keys(), "the direction needs its set-up time"
        if values.get(STEP) and not self.levels.get(STEP):
            assert self.levels[ENABLE] == 0
            self.steps.append((self.now, 1 if self.levels[DIRECTION] else -1))
        self.levels |= values

    def get_values(self, lines):
        return [int(self.position <= self.switch_at)]

    @property
    def position(self):
        return sum(way for _, way in self.steps)

    def arm(self):
        self.shared.slots[pulser.ARMED] += 1
        return self.go(0.14)

    def go(self, seconds, target=None, *, heard=True):
        if target is not None:
            self.shared.targets[0] = target
            self.shared.slots[pulser.TARGETED] = self.shared.slots[pulser.ARMED]
        until = self.now + seconds
        while (now := max(self.now, self.pulser.due)) < until:
            self.now = now
            if heard:
                self.shared.slots[pulser.BEAT] = now
            self.pulser.tick(now)
        self.now = until
        return self

    def hardest_acceleration(self):
        """From the edges alone, over spans long enough that single steps do not show."""
        times, ways = np.transpose(self.steps)
        grid = np.arange(0, self.now, 0.002)
        places = np.r_[0, np.cumsum(ways)][np.searchsorted(times, grid)]
        return np.abs(places[20:] - 2 * places[10:-10] + places[:-20]).max() / 0.02**2


@settings(max_examples=15)
@given(st.lists(st.tuples(st.floats(0.005, 0.1), st.integers(-600, 600)), min_size=1, max_size=4))
def test_moves_that_interrupt_each_other_keep_to_the_ramp_and_end_on_the_exact_count(moves):
    motor = Motor().arm()
    for seconds, target in [(0.01, 9), *moves]:
        motor.go(seconds, target)
    motor.go(0.6)
    assert motor.position == motor.shared.counts[0] == moves[-1][1]
    assert motor.hardest_acceleration() <= 50_000 + 2 / 0.02**2
    assert np.diff([time for time, _ in motor.steps]).min(initial=1) > 0.999 / 5_000
    assert not motor.pulser.moving


def test_nothing_moves_until_it_is_armed_and_the_drivers_have_woken():
    motor = Motor().go(0.2, 100)
    assert motor.levels == {ENABLE: 1}
    motor.shared.slots[pulser.ARMED] = 1
    assert not motor.go(0.125).shared.slots[pulser.READY]
    assert motor.go(0.1).shared.slots[pulser.READY]
    assert not motor.steps


def test_a_silent_host_brings_it_to_rest_where_it_stays_until_armed_again():
    motor = Motor().arm().go(0.2, 100_000).go(0.8, heard=False)
    # It speeds up for 0.1 s, goes on for 0.6 s, and brakes for 0.1 s.
    assert (stopped := motor.position) == pytest.approx(250 + 3_000 + 250, abs=15)
    assert motor.hardest_acceleration() <= 55_000
    assert motor.go(0.2, 0).position == stopped
    assert motor.arm().position == stopped
    assert motor.go(0.2, stopped - 50).position == stopped - 50


def test_lost_time_is_dropped_with_no_burst_and_the_ramp_begins_again():
    motor = Motor().arm().go(0.15, 2_000)
    before, motor.now = len(motor.steps), motor.now + 0.2
    assert len(motor.go(0.02).steps) - before == pytest.approx(50_000 * 0.02**2 / 2, abs=2)
    assert (motor.go(0.6).position, motor.shared.slots[pulser.STALLS]) == (2_000, 1)


def test_it_counts_from_its_switch_and_gives_up_on_one_that_never_closes():
    motor = Motor(switch_at=-40).arm().go(0.3)
    assert (motor.position, motor.shared.counts[0], motor.shared.slots[pulser.READY]) == (-40, 0, 1)
    assert motor.go(0.2, 25).position == -15
    lost = Motor(switch_at=-500).arm().go(1.0)
    assert (lost.position, lost.shared.slots[pulser.ASTRAY]) == (-100, 1)


def test_the_chip_is_chosen_by_its_label(monkeypatch, tmp_path):
    fake(monkeypatch, "gpiod")
    monkeypatch.setattr(pins, "CHIPS", tmp_path)
    Path("gpiochip0").write_text("gpio-brcmstb")
    Path("gpiochip4").write_text("pinctrl-rp1")
    pins.gpio_lines(None, Pins([1], [2], 3, [4])).request.release()
    assert levels("gpiochip4")[:, 1:].tolist() == [[1, 0], [2, 0], [3, 1], [-1, 0]]
    Path("gpiochip4.levels").unlink()
    with pytest.raises(Fault, match=r"no GPIO chip other\. There are: gpio-brcmstb, pinctrl-rp1"):
        pins.gpio_lines("other", Pins([1], [2], 3, []))


@pytest.mark.skipif(sys.platform != "linux", reason="gpiod is for Linux")
def test_the_fake_has_the_signatures_of_gpiod(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("gpiod")]:
        del sys.modules[name]
    import gpiod as real

    faked = fake(monkeypatch, "gpiod")
    assert faked.__file__ != real.__file__

    def names(library, path):
        found = library
        for part in path.split("."):
            found = getattr(found, part)
        return list(inspect.signature(found).parameters)

    methods = [f"LineRequest.{name}" for name in ("set_values", "get_values", "release")]
    for path in ("request_lines", "Chip", "Chip.get_info", *methods):
        assert names(faked, path) == names(real, path)
    assert set(names(faked, "LineSettings")) <= set(names(real, "LineSettings"))
    for kind in ("Value", "Direction", "Bias"):
        assert list(getattr(faked.line, kind).__members__) == list(
            getattr(real.line, kind).__members__
        )


def levels(chip="chip"):
    lines = (
        Path(f"{chip}.levels").read_text().split("\n")[:-1]
        if Path(f"{chip}.levels").exists()
        else []
    )
    return np.array([line.split() for line in lines], float).reshape(-1, 3)


def stepper_rig(watchdog=60):
    """It asks for 4.5 steps each period, for ever."""
    make_bundle(mode="increment", period=0.05, limit=0.009)
    Path("chip").write_text("any")
    Path("sensor.py").write_text("class Sensor:\n    def read(self):\n        return {'gap': -1.0}")
    Path("rig.toml").write_text(f"""
        safety = {{ hung = 60, late_steps = 1000 }}
        signals.gap.steady = true
        devices.sensor.kind = "sensor.py:Sensor"
        [devices.motor]
        kind = "steppers"
        chip = "./chip"
        step_pins = [{STEP}]
        dir_pins = [{DIRECTION}]
        enable_pin = {ENABLE}
        top_speed = 1000
        watchdog = {watchdog}""")


def rises():
    return int((levels()[:, 1:] == [STEP, 1]).all(axis=1).sum())


@pytest.fixture
def host(monkeypatch):
    """Starts a run in a process of its own, and waits until its motor turns."""
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(FAKES), *sys.path]))
    code = "import sys; from poise.runtime.command import main; sys.exit(main())"
    words = [sys.executable, "-c", code, "run", "bundle", "--hardware", "rig.toml", "--arm"]
    started = []

    def start():
        started.append(subprocess.Popen(words, stdout=subprocess.PIPE, text=True))
        eventually(lambda: rises() > 20 or started[0].poll() is not None)
        return started[0]

    yield start
    for process in started:
        with process:
            process.kill()


def test_after_kill_9_the_motors_stop_and_are_disabled_and_the_log_can_be_read(host):
    stepper_rig()
    process = host()
    steps = Path("logs/toy-1/steps.csv")
    eventually(lambda: steps.exists() and steps.read_text().count("engaged") > 4)
    process.send_signal(signal.SIGKILL)
    eventually(lambda: levels()[-1, 1] == -1)
    assert levels()[-2, 1:].tolist() == [ENABLE, 1]
    table = read_log("logs/toy-1").table()
    assert 0 < table["push.steps"][-1] <= rises()


def test_a_frozen_host_wakes_to_stopped_motors_and_a_fault(host):
    stepper_rig(watchdog=1)
    process = host()
    process.send_signal(signal.SIGSTOP)
    frozen = pulser.time.monotonic()
    eventually(lambda: pulser.time.monotonic() > frozen + 1.5)
    made = rises()
    process.send_signal(signal.SIGCONT)
    assert "Fault watchdog" in process.communicate()[0]
    assert (process.returncode, rises()) == (1, made)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("dir_pins = [1]", "dir_pins = [0]", "pin 0 is used twice"),
        ("dir_pins = [1]", "dir_pins = [1, 7]", "dir_pins has 2 entries, and there are 1 motors"),
        ("./chip", "./other", "lines cannot be claimed"),
        ("top_speed = 1000", "top_speed = 50", "needs a top_speed of 92"),
        ("safety =", "clock = 'simulated'\nsafety =", 'needs clock = "real"'),
    ],
)
def test_steppers_that_cannot_work_are_refused_unmoved(old, new, message, monkeypatch):
    fake(monkeypatch, "gpiod")
    stepper_rig()
    Path("rig.toml").write_text(Path("rig.toml").read_text().replace(old, new))
    with pytest.raises(Fault, match=rf"\[devices.motor\].*{message}"):
        run("bundle", hardware="rig.toml", seconds=1, arm=True)
    assert [ENABLE, 0] not in levels()[:, 1:].tolist()
