"""The experiments of `calibrate` on a plate, a ball and a camera."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .detectors import blobs
from .identifying import Response, Trial, dither, heaving, identify
from .loop import Fault
from .session import Session
from .sight import TOO_LARGE, spotted

# Places are in half heights of the picture.
_MIDDLE, _EDGE, _SLOW, _MOVED = 0.3, 0.55, 0.6, 0.015
_PATIENCE = 90.0
_MOST_DROPS = 15
_HELD_SECONDS = 25.0
_GOOD_FIT = 0.35
Steering = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From the ball's place and speed to the actuators' positions."""


def ball_colour(frame: np.ndarray, size: float) -> tuple[float, float] | None:
    """The hue and saturation of the most vivid patch near the middle that has the ball's size."""
    import cv2

    pixels, found = frame.shape[0] * frame.shape[1], []
    for hue in range(0, 360, 20):
        for blob in blobs(frame, (hue, 20, 0.35, 0.08), least=size * pixels / 4, most=3):
            if blob.pixels < TOO_LARGE * size * pixels and np.hypot(*blob.place(frame)) < _MIDDLE:
                rows, columns = np.indices(frame.shape[:2])
                core = np.hypot(rows - blob.row, columns - blob.column) < 0.4 * blob.pixels**0.5
                if core.any():
                    middle = np.median(frame[core][:, :3], axis=0).astype(np.float32) / 255
                    found.append(cv2.cvtColor(middle[None, None], cv2.COLOR_RGB2HSV)[0, 0, :2])
    best = max(found, key=lambda one: one[1], default=None)
    return None if best is None or best[1] < 0.35 else (float(best[0]), float(best[1]))


def detector_colour(hue: float, saturation: float) -> list[float]:
    """Half the saturation is where a pixel on the ball's edge is half covered."""
    return [round(hue, 1), 20.0, round(max(0.53 * saturation, 0.25), 3), 0.08]


class Prober:
    """`probe` is the manifest's."""

    def __init__(self, session: Session, probe: dict[str, Any], colour: Any = None) -> None:
        self._session, self._probe, self.colour = session, probe, colour
        self.expected = Response.from_json(probe["expected"])
        self.drive = session.bench.drives[probe["actuator"]]
        self._camera = session.manifest["detectors"][probe["detector"]]["camera"]
        self._dither = dither(np.random.default_rng(0), len(self.drive.position), session.period)
        self._on_plate, self.placings = False, 0

    @property
    def frame(self) -> np.ndarray:
        return self._session.bench.sight.frames[self._camera]

    def _go(self, position: Any, pace: float = 1.0) -> None:
        self._session.step({self.drive.name: self.drive.towards(position, pace)})

    def _reach(self, position: Any) -> None:
        position = np.clip(position, *self.drive.travel)
        while np.abs(self.drive.position - position).max() > 1e-9:
            self._go(position, 1 / 3)

    def jog(self) -> None:
        """Let the person bring the plate to about level, and count from there."""
        drive, unit = self.drive, self._session.manifest["commands"][self.drive.name]["unit"]
        scale, unit = (math.pi / 180, "degrees") if unit == "rad" else (1.0, unit)
        travel, count = drive.travel, len(drive.position)
        drive.travel = travel[0] - travel[1], travel[1] - travel[0]
        prompt = f"Jog until the plate is about level: MOTOR or all, and {unit}; Enter if it is."
        while answer := self._session.ask(prompt).strip().lower():
            try:
                which, amount = answer.split()
                chosen = [which in ("all", str(motor + 1)) for motor in range(count)]
                if not (any(chosen) and abs(move := float(amount) * scale) <= drive.travel[1]):
                    raise ValueError
                self._reach(drive.position + move * np.array(chosen))
            except ValueError:
                most = f"{drive.travel[1] / scale:.3g}"
                self._session.say(f"Type a motor from 1 to {count} and up to {most}, as in: 2 -1.5")
        drive.travel, drive.rest = travel, drive.rest - drive.position
        drive.position = np.zeros(count)

    def _seen(self) -> tuple[np.ndarray, float]:
        found = self.colour and spotted(self.frame, self.colour, self.expected.size)
        return found or (np.full(2, np.nan), np.nan)

    def _await_ball(self, level: Any) -> None:
        session = self._session
        if self._on_plate:
            return
        if self.placings == _MOST_DROPS:
            raise Fault(
                f"the ball was placed {_MOST_DROPS} times, and its answer to the probes is still "
                "unclear. Jog the plate nearer to level, and see that every motor turns.",
                "calibration",
            )
        self._reach(level)
        session.step()
        self.placings += 1
        session.place("Put the ball in the middle of the plate, and let go.")
        before = np.full(2, np.nan)
        for _ in range(round(_PATIENCE / session.period)):
            if np.isnan(self._seen()[1]) and (found := ball_colour(self.frame, self.expected.size)):
                self.colour = detector_colour(*found)
            place = self._seen()[0]
            if np.hypot(*place) < _MIDDLE and np.hypot(*(place - before)) < _SLOW * session.period:
                self._on_plate = True
                return
            before = place
            session.step()
        message = f"no vivid ball came to rest near the middle of the picture in {_PATIENCE:g} s."
        raise Fault(message, "no-ball")

    def _following(self, seconds: float) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
        """The ball's place, speed and share at each step, for as long as it is on the plate."""
        period, place, speed, unseen = self._session.period, self._seen()[0], np.zeros(2), 0.0
        for _ in range(round(seconds / period)):
            now, share = self._seen()
            unseen = unseen + period if np.isnan(share) else 0.0
            now = place + speed * period if unseen else now
            place, speed = now, (now - place) / period
            if unseen > 0.25 or not np.hypot(*place) < _EDGE:
                self._on_plate = False
                return
            yield place, speed, share

    def _trial(self, steering: Steering, seconds: float) -> list[Trial]:
        rows = []
        for place, speed, share in self._following(seconds):
            time = self._session.time
            self._go(steering(place, speed))
            rows.append((time, place + 0 * share, share, self.drive.position))
        if not rows:
            return []
        trial = Trial(*map(np.array, zip(*rows, strict=True)))
        # Until it moves, it may still be in a hand.
        moved = np.flatnonzero(np.hypot(*(trial.places - trial.places[0]).T) > _MOVED)
        return [Trial(*(x[max(moved[0] - 3, 0) :] for x in trial))] if len(moved) else []

    def _holding(self, response: Response) -> Steering:
        """A gentle PD, which needs to know only how the ball answers in the picture."""
        inverse, level = np.linalg.pinv(response.pull), response.level
        rate, most = 1 / (2 * (response.lag + self._session.period) + 0.2), 3 * self._probe["step"]

        def steering(place: np.ndarray, speed: np.ndarray) -> np.ndarray:
            wanted = -inverse @ (rate**2 * place + 1.6 * rate * speed)
            return level + wanted * most / max(np.abs(wanted).max(), most)

        return steering

    def _usable(self, trials: list[Trial]) -> Response | None:
        found = self._session.meanwhile(lambda: identify(trials))
        if found is None or found.misfit > _GOOD_FIT:
            return None
        pulls = np.linalg.norm(found.pull, axis=0)
        if pulls.min() < 0.15 * pulls.max() and sum(len(one.times) for one in trials) > 60:
            message = f"motor {pulls.argmin() + 1} does not move the ball. Check its wires."
            raise Fault(message, "calibration")
        return found if pulls.min() > 0.3 * pulls.max() else None

    def measure(self) -> Response:
        """Probe in open loop until the ball can be held, and then for longer while it is."""
        step, period = self._probe["step"], self._session.period
        trials: list[Trial] = []
        rough = None
        while rough is None:
            self._on_plate = self._on_plate and len(trials) % 4 > 0  # it may be stuck
            self._await_ball(0.0)
            trials += self._trial(lambda *_: step * next(self._dither), 4.0) or self._stuck()
            self._go(0.0)
            rough = self._usable(trials)
        self._session.say("The plate can hold the ball now. Measuring; leave it alone.")
        self._on_plate &= bool(np.hypot(*self._seen()[0]) < _MIDDLE)
        trials, found = [], None
        while found is None:
            self._await_ball(rough.level)
            hold, heave = self._holding(rough), self._probe["heave"] * rough.heave
            pairs = zip(self._dither, heaving(period), strict=False)
            probes = (0.7 * step * one + heave * up for one, up in pairs)
            left = _HELD_SECONDS - sum(np.ptp(one.times) for one in trials)
            trials += self._trial(lambda *ball: hold(*ball) + next(probes), max(left, 5.0))  # noqa: B023
            if self._on_plate and (colour := self._calm(hold)):
                self.hue, self.saturation = colour
                found = self._usable(trials)
            self._on_plate = False
        self._reach(found.level)
        return found

    def _stuck(self) -> list[Trial]:
        self._on_plate = False
        return []

    def _calm(self, hold: Steering) -> tuple[float, float] | None:
        """Bring the ball to rest, and give its colour there."""
        quiet = 0.0
        for place, speed, _ in self._following(8.0):
            quiet = quiet + self._session.period if np.hypot(*speed) < 0.03 else 0.0
            if quiet > 0.45:
                break
            self._go(hold(place, speed))
        return ball_colour(self.frame, self.expected.size) if self._on_plate else None

    def doublets(self) -> None:
        """On a calibrated rig: from rest, move each actuator there and back in open loop."""
        session, hold = self._session, self._holding(self.expected._replace(drift=np.zeros(2)))
        held = max(round(0.3 / session.period), 1)
        for way in np.eye(len(self.drive.position)):
            while not (self._on_plate and self._calm(hold)):
                self._on_plate = False
                self._await_ball(0.0)
            self._go(0.0)
            session.phase, session.episode = "probe", session.episode + 1
            for side in itertools.chain(*([x] * held for x in (1, -1, -1, 1, 0))):
                self._go(side * self._probe["step"] * way)
            session.phase = "calibrating"
