"""The host and the sketch for two servos, across a pseudo-terminal that can be tampered with."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from boards import SERVOS, Bench, built_for_host
from exports import needs
from hypothesis import given, settings
from hypothesis import strategies as st

from poise.runtime import Fault, packets
from poise.runtime.link import SerialLink
from poise.runtime.packets import Decoder, Frame, State, encoded

pytestmark = needs("cc", "c++")
MANIFEST = {"period": 0.1, "signals": {}, "commands": {}}


@pytest.fixture
def bench():
    with Bench(built_for_host(SERVOS.read_text())) as bench:
        yield bench


class Host:
    def __init__(self, bench, period=0.1, **options):
        self.bench, setup = bench, bench.setup(MANIFEST | {"period": period})
        self.clock, self.link = setup.clock, SerialLink(setup, bench.port, **options)

    def wait(self, seconds):
        """The pulses after so long."""
        for _ in range(round(seconds / 0.01)):
            self.clock.sleep_until(self.clock.now() + 0.01)
        return self.bench.world.first, self.bench.world.second

    def order(self, *pulses, ramp=0.0, wait=0.05):
        self.link.read()
        self.link.write({"pulses": pulses, "ramp": ramp})
        return self.wait(wait)

    def fault(self):
        """The name of the fault that carrying on leads to, which must come within a second."""
        began = self.clock.now()
        with pytest.raises(Fault) as raised:
            while self.clock.now() < began + 1:
                self.order(1111, 1111)
        return raised.value.name


@pytest.fixture
def host(bench):
    host = Host(bench)
    host.link.arm()
    assert host.order(1200, 1800) == (1200, 1800)
    yield host
    host.link.close()


def tapped(bench, way):
    """The list that gathers what passes."""
    passed = []
    setattr(bench, way, lambda data: passed.append(data) or data)
    return passed


def once(bench, way, extra):
    """Add bytes to the line."""
    waiting = [extra]
    setattr(bench, way, lambda data: (waiting.pop() if waiting else b"") + data)


def test_nothing_moves_until_armed_and_then_only_within_the_boards_limits(bench):
    host = Host(bench)
    with pytest.raises(Fault, match="not armed"):
        host.order(1200, 1800)
    host.link.board._send(packets.ORDERS, packets.packed([1200, 1800, 0]))  # nor would the board
    assert host.wait(0.05) == (0, 0)
    host.link.arm()
    assert host.wait(0.05) == (0, 0)
    assert host.order(100, 9000) == (1000, 2000)
    assert host.order(1400, 1000, ramp=0.2) == pytest.approx((1100, 1750), abs=3)
    host.link.safe()
    assert host.wait(0.01) == (0, 0)
    host.link.arm()
    assert host.order(1500, np.nan) == (0, 0)
    assert host.fault() == "controller"
    with pytest.raises(Fault, match="not armed"):
        host.order(1200, 1800)


def test_the_documented_sketch_gives_readings_and_takes_commands_by_name(root):
    sketch = re.search(r"```cpp\n(.*?)```", (root / "docs/firmware.md").read_text(), re.DOTALL)[1]
    filled = iter(
        ["readings[0] = 1; readings[1] = world[3];", "world[3] = *orders;", "world[3] = 0;"]
    )
    with Bench(built_for_host(re.sub(r"/\*.*?\*/", lambda _: next(filled), sketch))) as bench:
        with pytest.raises(Fault, match="must have 2 of 'torque'"):
            SerialLink(bench.setup(MANIFEST | {"commands": {"torque": {"shape": [2]}}}), bench.port)
        setup = bench.setup(MANIFEST | {"commands": {"torque": {"shape": []}}})
        link = SerialLink(setup, bench.port)
        link.arm()
        link.write({"torque": 0.5})
        setup.clock.sleep_until(bench.time + 0.05)
        readings = link.read()
    assert (link.commands, readings["angle"], readings["velocity"]) == (("torque",), 1, 0.5)
    assert 0 <= bench.time - readings["angle.time"] <= 0.011


CHILD = """
import sys, types
from poise.runtime import Fault
from poise.runtime.link import SerialLink

class Clock:  # the test says what time it is
    time = 0.0
    def now(self): return self.time
    def sleep_until(self, time): self.time = float(input(f"{time}\\n"))

manifest, clock = {"signals": {}, "commands": {}}, Clock()
link = SerialLink(types.SimpleNamespace(manifest=manifest, period=0.1, clock=clock), sys.argv[1])
link.arm()
try:
    while True:
        link.read()
        link.write({"pulses": [1200, 1800], "ramp": 0})
        clock.sleep_until(clock.now() + 0.1)
except Fault as fault:
    print(fault.name)
"""


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_the_board_goes_safe_alone_and_stays_so_until_armed_again(bench, blow):
    command, pipes = [sys.executable, "-c", CHILD, bench.port], {"stdin": -1, "stdout": -1}
    with subprocess.Popen(command, **pipes, text=True) as child:
        while (time := float(child.stdout.readline())) < 1:
            bench.advance_to(time)
            print(time, file=child.stdin, flush=True)
        child.send_signal(blow)
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
        ordered = bench.time
        for later in (0.24, 0.26, 2):
            bench.advance_to(ordered + later)
        assert [world.first for world in bench.history[-3:]] == [1200, 0, 0]
        child.send_signal(signal.SIGCONT)
        said = child.communicate(f"{bench.time}\n")[0]
    assert said == ("watchdog\n" if blow == signal.SIGSTOP else "")
    host = Host(bench)
    assert host.wait(0.1) == (0, 0)
    host.link.arm()
    assert host.order(1300, 1700) == (1300, 1700)


def test_a_host_that_has_long_been_idle_can_still_arm(bench):
    host = Host(bench)
    host.link.arm()
    host.wait(0.01)
    host.clock.sleep_until(8)  # the terminal's buffer overflows
    assert host.order(1300, 1700) == (1300, 1700)


def test_unplugged_both_ends_stop(host):
    host.bench.unplug()
    assert host.fault() == "link"
    host.link.safe()
    assert host.wait(0.25) == (0, 0)


@pytest.mark.parametrize(("way", "name"), [("up", "watchdog"), ("down", "link")])
def test_one_cut_wire_stops_both_ends(host, way, name):
    setattr(host.bench, way, lambda data: b"")
    assert host.fault() == name
    assert host.wait(0.01) == (0, 0)


def test_corrupt_frames_are_dropped_and_counted(host):
    host.bench.up = lambda data: data.replace(np.float32(1300).tobytes(), b"\x00\x80\xe2\x44")
    assert host.order(1300, 1700) == (1200, 1800)
    once(host.bench, "down", b"booting\r\n\xc0")
    assert host.order(1400, 1600) == (1400, 1600)
    host.link.read()
    assert host.link.counts == {"corrupt": 2, "repeated": 0, "late": 0}


def test_repeated_frames_are_dropped_and_counted(host):
    sent, answered = tapped(host.bench, "up"), tapped(host.bench, "down")
    host.order(1300, 1700)
    old, older = b"".join(sent), b"".join(answered)
    host.order(1400, 1600)
    once(host.bench, "up", old)
    once(host.bench, "down", older)
    assert host.wait(0.05) == (1400, 1600)
    assert host.link.board.refresh().row[:2] == (1400, 1600)
    assert host.link.counts["repeated"] == 1 + len(Decoder().frames(older)) > 2


def test_a_late_order_is_dropped_and_counted(host):
    held = []
    host.bench.up = lambda data: held.append(data) or b""
    host.wait(0.1)
    host.link.board.order([1250, 1750, 0])
    host.link.board.order([1300, 1700, 0])
    host.wait(0.01)
    first, second = Decoder().frames(b"".join(held))
    late = second._replace(time=(second.time - 250_000) % 2**32)
    once(host.bench, "up", encoded(first) + encoded(late))
    assert host.wait(0.05) == (1250, 1750)
    host.link.read()
    assert host.link.counts["late"] == 1


def test_a_line_that_lags_is_a_fault_though_frames_still_come(host):
    bench = host.bench

    def lagging(data):
        bench.events.append((bench.time + 0.3, lambda: os.write(bench.fileno(), data)))
        return b""

    bench.down = lagging
    assert host.fault() == "link"
    assert host.wait(0.3) == (0, 0)


def test_an_arming_that_was_sent_before_a_stop_does_not_undo_it(host):
    board = host.link.board
    board._send(packets.ORDERS, packets.packed([np.nan] * 3))
    board._send(packets.ARM, packets.arming(0, board.description.period, False))
    board._send(packets.ORDERS, packets.packed([1500, 1500, 0]))
    assert host.wait(0.05) == (0, 0)


def test_a_board_that_restarts_is_disarmed_and_deaf_to_what_was_under_way(bench):
    host = Host(bench)
    sent = tapped(bench, "up")
    host.link.arm()
    host.order(1200, 1800)
    bench.reboot()
    once(bench, "up", b"".join(sent))
    assert host.wait(0.05) == (0, 0)
    assert host.fault() == "reboot"


def test_a_calibration_outlasts_a_restart_unless_it_is_damaged(bench):
    def restarted():
        bench.reboot()
        return Host(bench)

    Host(bench, calibration={"Shortest": 1250.1}).link.close()
    host = restarted()
    assert "(stored): shortest = 1250.1, longest = 2000" in host.link.self_test()
    host.link.arm()
    assert host.order(1000, 1500) == (1250, 1500)
    host.link.close()
    Path("eeprom").write_bytes(Path("eeprom").read_bytes().replace(b"\xfa", b"\xfb"))
    assert "(not stored): shortest = 1000," in restarted().link.self_test()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calibration": {"shortist": 900}}, "Did you mean 'shortest'"),
        ({"calibration": {"shortest": "900"}}, "must be a number"),
        ({"period": 0.5}, "Set job.timeout"),
    ],
)
def test_settings_that_do_not_fit_the_board_are_refused(bench, options, message):
    with pytest.raises(Fault, match=message) as raised:
        Host(bench, **options)
    assert raised.value.name == "setup"
    assert not Path("eeprom").read_bytes()


def test_a_port_that_is_missing_taken_or_of_another_version_is_named(bench):
    with pytest.raises(Fault, match="nowhere cannot be opened"):
        SerialLink(bench.setup(MANIFEST), "nowhere")
    host = Host(bench)
    with pytest.raises(Fault, match="lock"):
        Host(bench)
    host.link.close()
    setup = bench.setup(MANIFEST)
    setup.clock.followers[:] = [lambda _: os.write(bench.fileno(), encoded(Frame(0, 0, 0), 2))]
    with pytest.raises(Fault, match="speaks version 2"):
        SerialLink(setup, bench.port)


def test_well_formed_nonsense_neither_crashes_an_end_nor_moves_a_servo(bench):
    host = Host(bench)
    board = host.link.board
    sizes = st.sampled_from([0, 4, 8, 9, 12, 15, 25, 37, packets.MAX_PAYLOAD])
    payloads = sizes.flatmap(lambda size: st.binary(min_size=size, max_size=size))

    @settings(max_examples=100)
    @given(st.sampled_from(b"hpaodcx"), payloads)
    def to_board(kind, payload):
        board._receive()
        board._send(kind, payload)
        assert host.wait(0.01) == (0, 0)

    @given(st.sampled_from(b"DCSLx"), payloads)
    def to_host(kind, payload):
        frame = Frame(kind, (board._heard + 1) % 2**16, 0, payload)
        os.write(bench.fileno(), encoded(frame))
        try:
            board._receive()
        except Fault as fault:
            assert (fault.name, payload[0]) == ("reboot", State.BOOTED)

    to_board()
    to_host()
    assert board.counts["corrupt"] > 10
