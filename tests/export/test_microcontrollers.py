"""The exported C on emulated processors, and on the board's core behind a pseudo-terminal."""

import json
import re
from dataclasses import replace
from pathlib import Path
from subprocess import DEVNULL

import numpy as np
import pytest
from boards import (
    FIRMWARE,
    LEVITATOR,
    SERVOS,
    Bench,
    built_for_host,
    built_for_uno,
    emulated,
    maglev_sketch,
    on_uno,
    run,
    run_on,
)
from exports import SHORT, WARNINGS, needs
from libraries import library_of, quickly_exported

import poise
from poise import InputError
from poise.export.c_library import CLibrary
from poise.identify import conduct
from poise.identify.logs import Expected, read_logs
from poise.runtime import Fault
from poise.runtime.board_controller import BoardController
from poise.runtime.packets import State, fingerprint

on_host = needs("cc", "c++")

ON_M4 = """
#include <stdio.h>
#include "maglev.h"

int main(void) {
    static maglev_controller controller;
    printf("passed %d size %u\\n", maglev_self_test(&controller), (unsigned)sizeof controller);
    return 0;
}
"""


@needs("arm-none-eabi-gcc", "qemu-system-arm")
def test_the_policy_fits_a_cortex_m4_and_passes_its_self_test_there():
    estimate = quickly_exported("maglev", "pretrained", to="c", out="c", settings=SHORT).footprint
    Path("main.c").write_text(ON_M4)
    compiler = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-Os", "-Ic"]
    compiler += ["--specs=picolibc.specs", *WARNINGS]
    memory = {"flash": 0, "flash_size": 0x200000, "ram": 0x20000000, "ram_size": 0x200000}
    symbols = [f"-Wl,--defsym=__{name}={value}" for name, value in memory.items()]
    run(
        *compiler,
        "--oslib=semihost",
        "--crt0=semihost",
        *symbols,
        "c/maglev.c",
        "main.c",
        "-lm",
        "-o",
        "test.elf",
    )
    said = run(
        "qemu-system-arm",
        "-M",
        "mps2-an386",
        "-semihosting-config",
        "enable=on",
        "-nographic",
        "-kernel",
        "test.elf",
        stdin=DEVNULL,
    )
    assert "passed 1" in said

    # All that the controller brings with it, libm included, and nothing else.
    run(*compiler, "-fstack-usage", "-c", "c/maglev.c")
    run(*compiler, "-nostartfiles", "-Wl,-e,maglev_self_test", "maglev.o", "-lm", "-o", "alone.elf")
    flash = sum(map(int, run("arm-none-eabi-size", "alone.elf").splitlines()[1].split()[:2]))
    stack = sum(int(line.split()[1]) for line in Path("maglev.su").read_text().splitlines())
    ram = int(re.search(r"size (\d+)", said)[1]) + stack
    print(f"flash {flash}, RAM {ram}, estimated {estimate}")
    assert flash <= 16 * 1024
    assert ram <= 1024
    assert (estimate.flash_bytes, estimate.ram_bytes) == pytest.approx((flash, ram), rel=0.25)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return quickly_exported(
        "maglev", "lqg", to="arduino", out=tmp_path_factory.mktemp("maglev")
    ).out


@pytest.fixture(scope="module")
def levitator(tmp_path_factory):
    """With the signals of examples/hall_maglev.py. benchmarks/firmware.py flies its real export."""
    folder, signals = tmp_path_factory.mktemp("levitator"), {"hall": ()}
    return library_of(
        folder, "levitator", lambda x: {"duty": x["hall"] / 8000}, signals, {"duty": ()}
    )


@needs("arduino-builder", "avr-gcc", "simavr")
def test_the_lqg_keeps_its_rate_on_an_uno_beside_the_link(library):
    sensing = """static uint16_t state = 1;
  state = state * 25173 + 13849;
  signals->gap = 0.008f + state * 6e-8f;
  signals->current = 0.8f;
  return true;"""
    uno = on_uno(maglev_sketch(library, sensing, "OCR2B = commands->voltage;"), library, 0.0097)
    print(uno)
    assert uno.state == State.ARMED
    assert uno.steps >= 490
    assert 125 < uno.slowest < 1000  # emulated microseconds
    assert uno.ram < 1600


@needs("arduino-builder", "avr-gcc")
def test_the_levitator_builds_for_an_uno(levitator):
    assert built_for_uno(LEVITATOR.read_text(), levitator)[2] < 1600


TIMING_PULSES = """
#include <avr/sleep.h>

static void report() {
  for (uint8_t pin : PINS) {
    Serial.print(pulseIn(pin, HIGH, 50000));
    Serial.print(' ');
  }
}

void loop() {
  const float orders[] = {1234, 1876, 0};
  wdt_disable();
  DDRB = 0;  // simavr shows a timer's output only on a pin that is an input
  report();
  act(orders);
  TCCR1B ^= _BV(CS11);  // simavr takes up new widths only when the timer starts
  TCCR1B ^= _BV(CS11);
  delay(40);
  report();
  safe();
  report();
  Serial.println();
  Serial.flush();
  cli();
  sleep_enable();
  sleep_cpu();
}
"""


@needs("arduino-builder", "avr-gcc", "simavr")
def test_an_unos_timer_makes_the_servos_pulses_and_stops_them():
    sketch = SERVOS.read_text().split("void loop()")[0] + TIMING_PULSES
    said = emulated(built_for_uno(sketch, FIRMWARE)[0])
    widths = map(int, re.search(r"(\d+ ){6}", said)[0].split())
    assert list(widths) == pytest.approx([0, 0, 1234, 1876, 0, 0], rel=0.01)


@pytest.fixture
def bench(library):
    with Bench(built_for_host(maglev_sketch(library), library)) as bench:
        bench.set(seed=2027, gap=0.0105, held=1)
        yield bench


@on_host
def test_the_board_holds_the_ball_while_the_host_records_every_step(bench, library):
    bench.events = [(1.5, lambda: bench.set(speed=0.05))]
    ran, log = run_on(bench, library, "[signals.setpoint]\nvalue = 0.0095", seconds=2.5, arm=True)
    assert (ran.fault, ran.episodes, ran.counts["board"]["unlogged"]) == (None, [], 0)
    assert len(log["time"]) == ran.steps > 1900
    assert np.diff(log["time"]) == pytest.approx(0.001)
    assert log["setpoint"] == pytest.approx(0.0095)
    assert log["gap"][900:1100].max() > 0.0098  # the tap
    late = [world for world in bench.history if 2 < world.time < 2.5]
    assert [world.gap for world in late] == pytest.approx([0.0095] * len(late), abs=0.0002)
    assert {np.float32(world.coil) for world in late} <= set(np.float32(log["voltage"]))
    assert not any(world.coil for world in bench.history if world.time < 0.5)
    assert bench.world.coil == 0


@on_host
def test_a_board_is_excited_through_its_reference_and_its_log_is_replayed_in_c(bench, library):
    manifest = json.loads((library / "manifest.json").read_text())
    with pytest.raises(poise.InputError, match='Use a sketch for kind = "serial"'):
        run_on(bench, library, experiment="coil", arm=True)
    tables = "[experiments.excite]\ndwell = 0.1\nseconds = 2"
    ran, log = run_on(bench, library, tables, experiment="excite", arm=True)
    low, high = manifest["signals"]["setpoint"]["seen"]
    assert ran.fault is None and low < log["setpoint"].min() < log["setpoint"].max() < high
    assert np.ptp(log["setpoint"]) > 0.002
    (read,) = read_logs([ran.log], Expected(manifest))
    files = {name: (library / "src" / name).read_text() for name in ("maglev.h", "maglev.c")}
    assert conduct.commands(CLibrary(manifest, files), read).sound
    assert conduct.timing(manifest, read).sound


@on_host
def test_in_shadow_the_board_computes_and_moves_nothing(bench, library):
    ran, log = run_on(bench, library, seconds=0.7)
    assert ran.fault is None
    assert log["voltage"].max() > 1
    assert not any(world.coil for world in bench.history)


@on_host
def test_a_lost_ball_turns_the_coil_off_until_it_is_put_back(bench, library):
    bench.events = [
        (0.8, lambda: bench.set(speed=1)),
        (1.2, lambda: bench.set(gap=0.01, held=1)),
    ]
    ran, _ = run_on(bench, library, seconds=2.2, arm=True)
    assert (ran.fault, ran.episodes) == (None, ["lost"])
    assert not any(world.coil for world in bench.history if 0.83 < world.time < 1.7)
    assert max(abs(w.gap - 0.01) for w in bench.history if 2 < w.time < 2.2) < 0.0003


@on_host
@pytest.mark.parametrize(
    ("harm", "name"), [({"spoilt": 1}, "controller"), ({"work": 1500}, "overrun")]
)
def test_a_fault_on_the_board_is_safe_at_once_and_named(bench, library, harm, name):
    bench.events = [(0.7, lambda: bench.set(**harm))]
    ran, _ = run_on(bench, library, seconds=1, arm=True)
    assert ran.fault == name
    assert any(world.coil for world in bench.history)
    assert not any(world.coil for world in bench.history if world.time > 0.72)


@on_host
def test_a_slow_line_logs_unbroken_stretches_and_counts_the_rest(bench, library):
    bench.set(baud=115_200)
    ran, log = run_on(bench, library, seconds=1.5, arm=True)
    assert ran.fault is None
    assert len(log["time"]) + ran.counts["board"]["unlogged"] == ran.steps > len(log["time"])
    assert np.diff(np.flatnonzero(np.diff(log["time"]) > 0.0015)).min() >= 32


def opened(bench, library, **changes):
    manifest = json.loads((library / "manifest.json").read_text()) | changes
    return BoardController(bench.setup(manifest), bench.port), fingerprint(manifest)


@on_host
def test_neither_end_arms_with_a_wrong_rate_or_another_controller(bench, library):
    for changes, message in (({"period": 0.002}, "period"), ({"self_test": {}}, "another")):
        with pytest.raises(Fault, match=message):
            opened(bench, library, **changes)
    link, own = opened(bench, library)
    for asked, message in (((own, 2000), "period"), ((own ^ 1, 1000), "another")):
        with pytest.raises(Fault, match=f"will not arm.*{message}"):
            link.board.arm(*asked)
    assert not any(world.coil for world in bench.history)


@on_host
def test_a_sketch_with_a_failed_self_test_or_an_edited_period_cannot_arm(library):
    tampering = """if (access("broken", F_OK)) job.period = 2000;
  else job.self_test = [] { return false; };
  poise_setup(job);"""
    program = built_for_host(
        maglev_sketch(library).replace("poise_setup(job);", tampering), library
    )
    with Bench(program) as bench:
        link, own = opened(bench, library, period=0.002)
        with pytest.raises(Fault, match=r"will not arm.*period"):
            link.board.arm(own, 2000)
        link.close()
        Path("broken").touch()
        bench.reboot()
        with pytest.raises(Fault, match="failed the self-test"):
            opened(bench, library)


@on_host
def test_the_levitator_needs_its_calibration_once_and_stops_when_the_magnet_falls(levitator):
    with Bench(built_for_host(LEVITATOR.read_text(), levitator)) as bench:
        link, own = opened(bench, levitator)
        with pytest.raises(Fault, match="needs a calibration"):
            link.board.arm(own, 1000)
        with pytest.raises(Fault, match="for zero, at_height"):
            link.self_test()
        link.board.calibrate({"zero": 530, "at_height": 350})
        link.close()
        bench.reboot()
        bench.set(gap=0.021, held=1)
        link, _ = opened(bench, levitator)
        assert link.read()["hall"] == pytest.approx(512 + 1.8e-3 / 0.021**3, abs=4)
        link.board.arm(own, 1000)
        link.board.order([])
        bench.advance_to(bench.time + 0.01)
        assert bench.world.coil == pytest.approx(255 * 710 / 8000, abs=1)
        bench.advance_to(bench.time + 0.15)
        assert bench.world.coil == 0
        with pytest.raises(Fault, match="lost"):
            link.read()


@on_host
def test_arrays_and_any_names_keep_their_places_on_the_wire(tmp_path):
    signals, commands = {"aim */": (2,), "float": (), "Güte": (2,)}, {"b": (), "a": (2,)}

    def step(given):
        return {"b": given["float"], "a": given["aim */"] * given["Güte"]}

    library = library_of(tmp_path / "own", "poise", step, signals, commands, ["aim */"], "hold")
    sketch = (library / "examples/poise__loop/poise__loop.ino").read_text()
    sensing = "signals->float_ = 1; signals->gute[0] = 2; signals->gute[1] = 3; return true;"
    with Bench(built_for_host(sketch.replace("return false;", sensing), library)) as bench:
        rows, manifest = [], json.loads((library / "manifest.json").read_text())
        setup = replace(bench.setup(manifest), record=lambda _, row: rows.append(row))
        link = BoardController(setup, bench.port, settle=0)
        link.arm()
        link.write({"aim */": [5, 7]})
        setup.clock.sleep_until(bench.time + 0.01)
        link.close()
    found = {name: np.ravel(value).tolist() for name, value in rows[0].items()}
    assert found == {
        "time": [0],
        "float": [1],
        "Güte": [2, 3],
        "aim */": [5, 7],
        "b": [1],
        "a": [10, 21],
    }
    with pytest.raises(InputError, match="up to 24 numbers"):
        library_of(tmp_path / "large", "large", lambda x: {"y": x["x"]}, {"x": (13,)}, {"y": (13,)})
