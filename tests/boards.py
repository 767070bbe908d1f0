"""Sketches built for this computer or for an Uno, and a bench that runs one behind a terminal."""

import contextlib
import functools
import os
import re
import shutil
import subprocess
import tempfile
import tty
from pathlib import Path
from types import SimpleNamespace

from exports import WARNINGS

import poise
from poise.runtime import SimulatedClock
from poise.runtime.hardware import Setup
from poise.runtime.recorder import read_log

MOCKS = Path(__file__).parent / "firmware"
FIRMWARE = Path(__file__).parents[1] / "src/poise/export/firmware"
SERVOS = FIRMWARE / "examples/two_servos/two_servos.ino"
LEVITATOR = Path(__file__).parents[1] / "examples/hall_levitator/hall_levitator.ino"
SANITISERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
QUIET = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}  # nothing is allocated
WORLD = {"coil": 3, "first": 9, "second": 10} | {
    name: 16 + k
    for k, name in enumerate(("baud", "work", "gap", "speed", "current", "held", "seed", "spoilt"))
}


def run(*words, timeout=120, **options):
    done = subprocess.run(
        list(map(str, words)), capture_output=True, errors="replace", timeout=timeout, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@functools.cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="poise-boards-")


def _folder():
    return Path(tempfile.mkdtemp(dir=_scratch().name))


@functools.cache
def objects(*sources):
    """C files, compiled with the sanitisers."""
    folder = _folder()
    run("cc", *WARNINGS, *SANITISERS, "-c", *sources, cwd=folder)
    return sorted(folder.iterdir())


def core():
    return objects(*sorted(FIRMWARE.glob("src/*.c")))


@functools.cache
def built_for_host(sketch, library=FIRMWARE):
    """The program of a sketch's text, on the mock of Arduino."""
    folder = _folder()
    (folder / "sketch.h").write_text(sketch)
    own = [file for file in library.glob("src/*.c") if not (FIRMWARE / "src" / file.name).exists()]
    flags = [*WARNINGS[1:], *SANITISERS, "-I.", f"-I{MOCKS}", f"-I{library / 'src'}"]
    flags += ["-DHALL"] * ("HALL_PIN" in sketch)
    linked = [*core(), *(objects(*own) if own else ())]
    run("c++", *flags, MOCKS / "bench.cpp", *linked, cwd=folder)
    return folder / "a.out"


def built_for_uno(sketch, library):
    """The program of a sketch's text, and the bytes of flash and of static RAM that it takes."""
    folder, cache = _folder(), Path(_scratch().name, "cores")
    for part in (folder / "sketch", folder / "build", cache):
        part.mkdir(exist_ok=True)
    (folder / "sketch/sketch.ino").write_text(sketch)
    shutil.copytree(library, folder / "libraries/own")
    said = run(
        "arduino-builder",
        "-compile",
        "-fqbn=arduino:avr:uno",
        "-warnings=all",
        "-hardware=/usr/share/arduino/hardware",
        "-hardware=/usr/share/arduino-builder",
        "-tools=/usr/bin",
        # Debian's Arduino core uses a constant that its C++ compiler does not define.
        "-prefs=compiler.cpp.extra_flags=-DDECIMAL_DIG=9",
        f"-libraries={folder / 'libraries'}",
        f"-build-path={folder / 'build'}",
        f"-build-cache={cache}",
        folder / "sketch/sketch.ino",
    )
    assert not re.search(rf"{re.escape(str(folder))}\S*:\d+:\d+: warning", said), said
    flash, ram = map(int, re.findall(r"uses? (\d+) bytes", said))
    return folder / "build/sketch.ino.elf", flash, ram


def emulated(program):
    return run("simavr", "-m", "atmega328p", "-f", 16_000_000, program)


def on_uno(sketch, library, reference):
    """What a sketch says of itself after half a second, armed, on an emulated Uno."""
    host = f"#define REFERENCE {reference}\n{(MOCKS / 'scripted_host.h').read_text()}"
    program, flash, ram = built_for_uno(
        sketch.replace("void loop() { poise_loop(); }", host), library
    )
    said = emulated(program)
    names = "state", "reason", "steps", "unlogged", "slowest"
    found = re.search(" ".join(rf"{name} (?P<{name}>\d+)" for name in names), said)
    assert found, said[-500:]
    return SimpleNamespace(**{name: int(found[name]) for name in names}, flash=flash, ram=ram)


def maglev_sketch(library, sensing=None, acting="world[3] = commands->voltage;"):
    """The exported sketch, filled in as a user would; by default, for the bench's plant."""
    sensing = (
        sensing
        or """elapsed += world[WORK];
  signals->gap = round((world[GAP] + 50e-6 * noise()) / (0.02 / 1024)) * (0.02 / 1024);
  signals->current = world[SPOILT] ? NAN : world[CURRENT] + 5e-3 * noise();
  return signals->gap > 0.002f && signals->gap < 0.018f;"""
    )
    sketch = (library / "examples/maglev_loop/maglev_loop.ino").read_text()
    return sketch.replace("(void)signals;\n  return false;", sensing).replace(
        "(void)commands;", acting
    )


class Bench(contextlib.AbstractContextManager):
    """A board behind a pseudo-terminal, whose time passes only in `advance_to`.

    `up` and `down` may change the bytes on their way to the board and from it. `events` is a list
    of times, each with a function to call then. `history` has the world after each advance.
    """

    def __init__(self, program):
        self._program, self.time, self.events, self.history = program, 0.0, [], []
        self.up = self.down = lambda data: data
        self._terminal, self._other_end = os.openpty()
        tty.setraw(self._other_end)
        os.set_blocking(self._terminal, False)
        self.port = os.ttyname(self._other_end)
        self._boot()

    def _boot(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen([self._program], **pipes, text=True, env=QUIET)
        self._booted = self.time
        self.advance_to(self.time)

    def _halt(self):
        self._process.communicate()
        assert self._process.returncode == 0

    def reboot(self):
        self._halt()
        self._boot()

    def unplug(self):
        if self._terminal is not None:
            os.close(self._terminal)
            os.close(self._other_end)
        self._terminal = None

    def __exit__(self, *_):
        self.unplug()
        self._halt()

    def fileno(self):
        return self._terminal

    def set(self, **values):
        for name, value in values.items():
            print("set", WORLD[name], value, file=self._process.stdin)

    def advance_to(self, time):
        arriving = b""
        with contextlib.suppress(BlockingIOError):
            while self._terminal is not None:
                arriving += os.read(self._terminal, 4096)
        until = round((time - self._booted) * 1e6)
        print("run", until, f"x{self.up(arriving).hex()}", file=self._process.stdin, flush=True)
        sent, *world = self._process.stdout.readline().split()
        self.time = time
        self.world = SimpleNamespace(time=time, **{n: float(world[k]) for n, k in WORLD.items()})
        self.history.append(self.world)
        with contextlib.suppress(BlockingIOError):
            if self._terminal is not None:
                os.write(self._terminal, self.down(bytes.fromhex(sent[1:])))
        while self.events and self.events[0][0] <= time:
            self.events.pop(0)[1]()

    def clock(self):
        """A simulated clock that this bench follows."""
        clock = SimulatedClock()
        clock.sleep_until(self.time)
        clock.followers.append(self.advance_to)
        return clock

    def setup(self, manifest):
        return Setup("board", manifest, Path(), self.clock(), armed=True)


def run_on(bench, library, tables="", **options):
    """`poise run` with the controller on the bench's board, and the log of the board's steps."""
    Path("board.toml").write_text(
        f'[devices.board]\nkind = "board"\nport = "{bench.port}"\n{tables}'
    )
    ran = poise.api.run(library, hardware="board.toml", clock=bench.clock(), **options)
    return ran, read_log(ran.log).table("board")
