"""What `run` and `calibrate` share: opening the bench, and leaving it safe however they end."""

import contextlib
import datetime
import gc
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from .bench import Bench, as_fault
from .bundle import BundleError, read_manifest
from .calibration import Calibration
from .hardware import Hardware, Setup, read_hardware
from .loop import Clock, Fault, RealClock, Schedule, SimulatedClock
from .options import folded
from .recorder import Recorder, new_log_folder
from .status import Say, Status
from .watchdog import Watchdog

_CLOCKS: dict[str, Callable[[], Clock]] = {"real": RealClock, "simulated": SimulatedClock}


def described(bundle: str | Path, hardware: str | Path) -> tuple[dict[str, Any], Hardware]:
    """A bundle's manifest, and a hardware file that fits it."""
    try:
        manifest = read_manifest(Path(bundle))
    except BundleError as error:
        raise Fault(str(error), "setup") from None
    if "bench" not in manifest:
        raise Fault(f"{bundle} does not say how it is run on a rig. Export it again.", "setup")
    return manifest, read_hardware(Path(hardware), manifest)


def clock_for(hardware: Hardware, clock: str | Clock | None) -> Clock:
    chosen = clock or hardware.clock
    if not isinstance(chosen, str):
        return chosen
    if folded(chosen) not in _CLOCKS:
        raise Fault(f"The clock is real or simulated, not '{chosen}'.", "setup")
    return _CLOCKS[folded(chosen)]()


def _stop(*arguments: Any) -> None:
    raise KeyboardInterrupt


@contextlib.contextmanager
def _handling(handler: Any) -> Iterator[None]:
    """Treat Ctrl-C, `kill` and a lost connection alike."""
    numbers = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    numbers = [one for one in numbers if signal.getsignal(one) is not signal.SIG_IGN]  # nohup
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)


@contextlib.contextmanager
def _punctual() -> Iterator[None]:
    """Keep other threads and the garbage collector from holding the loop up for milliseconds."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(interval)


class Sitting:
    """One use of a rig, with its log."""

    def __init__(
        self,
        manifest: Mapping[str, Any],
        hardware: Hardware,
        calibration: Calibration,
        clock: Clock,
        *,
        armed: bool,
        progress: Say | None,
        scripts: Callable[..., Any] | None,
    ) -> None:
        self.clock, self.period, self._calibration = clock, manifest["period"], calibration
        self.status, self.armed = Status(progress), armed
        self.recorder: Recorder | None = None
        self.fault: Fault | None = None
        self.stopped = False
        self.about: dict[str, Any] = {}
        self.summary: dict[str, Any] = {}
        self.schedule = Schedule(clock, self.period)
        self._watchdog: Watchdog | None = None
        self._inputs: dict[str, Any] = {}
        folder, say = hardware.file.parent, self.status.say
        setup = Setup("", manifest, folder, clock, armed, {}, {}, self.record, say, scripts)
        self.bench = Bench(hardware, calibration, setup)

    def record(self, table: str, row: Mapping[str, Any]) -> None:
        if self.recorder:
            self.recorder.record(table, row)

    def carry_out(self, prepare: Callable[[], None], work: Callable[[], None], out: Any) -> None:
        """Open and test the devices, `prepare`, begin the log, and do the `work` on the clock.

        Bad input is raised. Any other fault is left in `fault`, and an interruption is none.
        """
        self.status.start()
        try:
            with _handling(_stop):
                self.bench.open()
                self.bench.self_test()
                prepare()
                self._begin_log(None if out is None else Path(out))
                self._timed(work)
        except KeyboardInterrupt:
            self.stopped = True
            self.status.say("Stopped.")
        except Exception as error:
            self.fault = as_fault(error)
        finally:
            with _handling(signal.SIG_IGN):
                self._end()
        if self.fault and self.fault.name == "setup":
            raise self.fault

    def _begin_log(self, out: Path | None) -> None:
        manifest, hardware = self.bench.manifest, self.bench.hardware
        about = {key: manifest[key] for key in ("rig", "controller", "period", "commands")}
        about |= {
            "signals": {name: one["unit"] for name, one in manifest["signals"].items()},
            "bundle_sha256": manifest["sha256"],
            "began": datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
            "armed": self.armed,
            "clock": "simulated" if self.clock.simulated else "real",
            "hardware": hardware.file.read_text(encoding="utf-8-sig"),
            "calibration": self._calibration.as_json(),
        }
        self.recorder = Recorder(new_log_folder(out, manifest["rig"]), about | self.about)

    def _timed(self, work: Callable[[], None]) -> None:
        self.period = getattr(self.bench.board, "period", 0.02) if self.bench.board else self.period
        with contextlib.ExitStack() as stack:
            if not self.clock.simulated:
                stack.enter_context(_punctual())
                patience = self.period + self.bench.hardware.safety.hung
                self._watchdog = stack.enter_context(Watchdog(patience, self._rescue))
                self._watchdog.feed()
            self.schedule = Schedule(self.clock, self.period)
            work()

    @property
    def time(self) -> float:
        return self.clock.now() - self.schedule.began

    def end_step(self, row: dict[str, Any], *, found: bool) -> None:
        """Log a step and wait for the next. `found` says that nothing was lost from view."""
        assert self.recorder is not None
        for name in filter(row.__contains__, self.bench.cameras):
            if found or name not in self._inputs:
                self._inputs[name] = row[name]
            if not self.bench.hardware.log_frames:
                del row[name]
        self.recorder.record("steps", row)
        self.schedule.wait()
        if (late := self.schedule.late_in_a_row) >= self.bench.hardware.safety.late_steps:
            message = f"{late} steps in a row took longer than the period of {self.period:g} s."
            raise Fault(message, "overrun")
        if self._watchdog:
            self._watchdog.feed()
        else:
            self.recorder.breathe()

    def _safe(self) -> None:
        try:
            self.bench.safe()
        except Fault as fault:
            self.status.say(str(fault))
            self.fault = self.fault or fault

    def _rescue(self) -> None:
        self.bench.may_hang = True
        self._safe()

    def _end(self) -> None:
        self.bench.may_hang = bool(self.stopped or self.fault) and not self.clock.simulated
        self._safe()
        self.bench.close(hung=bool(self.fault and self.fault.name in ("hung", "unsafe")))
        self.summary |= {
            "missed_deadlines": self.schedule.missed,
            "fault": self.fault and self.fault.name,
            "message": self.fault and str(self.fault),
            "counts": {
                n: dict(x.counts) for n, x in self.bench.devices.items() if hasattr(x, "counts")
            },
        }
        if self.recorder:
            for name in self._inputs.keys() & self.bench.sight.frames.keys():
                picture = self.bench.sight.beside_training(name, self._inputs[name])
                self.recorder.attach(f"{name}.png", picture)
            self.recorder.close(self.summary)
            if self.recorder.error:
                self.status.say(f"The log is cut short: {self.recorder.error}.")
        self.status.close()
