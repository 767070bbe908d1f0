"""The exported C on emulated processors, and the sketch's logic on a mock of Arduino."""

import re
import subprocess
from pathlib import Path

import pytest
from exports import WARNINGS, needs

import poise


def run(*words, **options):
    done = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, timeout=120, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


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
    estimate = poise.api.export("maglev", "pretrained", to="c", out="c").footprint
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
        stdin=subprocess.DEVNULL,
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
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    poise.api.export("maglev", "lqg", to="arduino", out=folder / "maglev")
    return folder


def sketch_of(libraries):
    return libraries / "maglev/examples/maglev_loop/maglev_loop.ino"


def build_for_uno(sketch, libraries):
    Path("build").mkdir()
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
        f"-libraries={libraries}",
        f"-build-path={Path('build').resolve()}",
        sketch,
    )
    assert not re.search(r"maglev\S*:\d+:\d+: warning", said)
    return said


@needs("arduino-builder", "avr-gcc")
def test_the_lqg_sketch_builds_for_an_uno(libraries):
    said = build_for_uno(sketch_of(libraries), libraries)
    assert int(re.search(r"Global variables use (\d+) bytes", said)[1]) < 1024


COUNTING = """
#include <avr/sleep.h>
#include <maglev.h>

maglev_controller controller;

void setup() {
  Serial.begin(115200);
  const bool passed = maglev_self_test(&controller);
  maglev_init(&controller, 0.001f);
  TCCR1A = 0;
  TCCR1B = 2;  // one count for eight cycles
  uint32_t longest = 0;
  bool sound = true;
  for (int k = 0; k < 300; ++k) {
    const maglev_signals signals = {
        random(8000, 12000) * 1e-6f, random(500, 1100) * 1e-3f, 0.0097f};
    maglev_commands commands;
    TCNT1 = 0;
    sound &= maglev_step(&controller, &signals, &commands);
    const uint32_t cycles = TCNT1 * 8UL;
    longest = max(longest, cycles);
  }
  Serial.print(passed && sound ? "passed cycles " : "failed cycles ");
  Serial.println(longest);
  Serial.flush();
  cli();
  sleep_enable();
  sleep_cpu();
}

void loop() {}
"""


@needs("arduino-builder", "avr-gcc", "simavr")
def test_the_lqg_step_takes_under_a_millisecond_of_an_unos_cycles(libraries):
    Path("count").mkdir()
    Path("count/count.ino").write_text(COUNTING)
    build_for_uno("count/count.ino", libraries)
    said = run("simavr", "-m", "atmega328p", "-f", 16_000_000, "build/count.ino.elf")
    cycles = int(re.search(r"passed cycles (\d+)", said)[1])
    print(f"cycles {cycles}")
    assert 2_000 < cycles < 16_000


MOCK = """
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static uint32_t now = 4294960000u, work = 0;  // micros() wraps around during the test
static float gap = 0.0105f;
static uint32_t micros() { return now; }
static struct {
  const char *keys = "";
  void begin(long) {}
  int read() { return *keys ? *keys++ : -1; }
  int availableForWrite() { return 63; }
  void println(const char *text) { printf("[%s]", text); }
} Serial;

#include "sketch.h"

static void wait(int time) { for (int k = 0; k < time; k += 50) { loop(); now += 50; } }
static void send(const char *text) { for (Serial.keys = text; *Serial.keys;) loop(); }

int main() {
  setup();
  send("disarm\\nalarm\\narmed\\n"); wait(3000);
  send("arm\\r\\n"); wait(10000);
  gap = NAN; wait(1000); gap = 0.0105f; wait(3000);
  send("arm\\n"); wait(3000); send("\\n"); wait(3000);
  send("ARM\\n"); wait(1000); send("arm\\n"); wait(3000);
  send("arm\\n"); wait(1000); work = 1500; wait(3000);
}
"""


def on_mock(libraries, change=("", "")):
    sketch = sketch_of(libraries).read_text().replace(*change)
    filled = "*signals = {gap, 0.8f, 0.01f}; now += work; return true;"
    sketch = sketch.replace("(void)signals;\n  return false;", filled)
    Path("sketch.h").write_text(
        sketch.replace("(void)commands;", "putchar(commands->voltage ? '+' : '0');")
    )
    Path("mock.cpp").write_text(MOCK)
    source = libraries / "maglev/src"
    run("cc", "-c", source / "maglev.c")
    run("c++", "-Wall", "-Werror", f"-I{source}", "mock.cpp", "maglev.o")
    return run("./a.out")


@needs("cc", "c++")
def test_the_sketch_moves_only_when_armed_keeps_its_rate_and_latches_faults(libraries):
    hint = "[send: arm, then a newline]"
    assert on_mock(libraries) == (
        f"0[disarmed][ready; {hint[1:]}{hint * 3}"
        "[armed]++++++++++0[fault: an impossible reading or command]"
        f"[armed]+++0[disarmed][armed]+0[disarmed]{hint}[armed]+0[fault: too slow for the period]"
    )


@needs("cc", "c++")
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (("= 1000UL", "= 2000UL"), "wrong period"),
        (("tested = maglev", "tested = !maglev"), "the self-test failed"),
    ],
)
def test_a_wrong_rate_or_a_failed_self_test_cannot_arm(change, reason, libraries):
    said = on_mock(libraries, change)
    assert f"cannot arm: {reason}" in said
    assert "+" not in said
