"""Two servos that tilt a marked board, and their calibration by the camera and the ball."""

import math
from typing import Any

import numpy as np

from .loop import Fault
from .servos import PulseTable, Servos

_AXES = ("east", "north")
_POINTS = 7
_SETTLING = 0.3
_LEAST_TILT = math.radians(1)
_LEANING, _PACE = math.radians(3), math.radians(1)
"""The level is looked for within this tilt of the middle, at this tilt a second."""
_ROLLED = 0.003
_PATIENCE = 50
"""Steps for which something may be out of sight, or the ball still rolling."""


class TiltServos(Servos):
    """`calibrate` needs a `MarkedBoard`'s readings. It keeps within the pulses that are given."""

    _held: np.ndarray | None = None

    def _pulses(self) -> np.ndarray:
        return super()._pulses() if self._held is None else self._held

    def calibrate(self, session: Any) -> dict[str, Any]:
        if self.position.shape != (2,) or "slope" not in session.step():
            raise Fault("tilt-servos calibrate two axes, with a marked-board device.", "setup")
        session.place("Put the ball in a corridor, away from any hole.")
        try:
            table = self._swept(session)
            level = np.zeros(2)
            for axis in range(2):
                # Friction and delay make the ball as late to start one way as the other.
                level[axis] = np.mean(
                    [self._start(session, table, level, axis, k) for k in (1, -1)]
                )
        finally:
            self._held = None
        angles = (np.array(table.angles) - level[:, None]).tolist()
        self.table, self.position = table._replace(angles=angles), np.zeros(2)
        for axis, channel in enumerate(table.channels):
            pulses, ends = table.pulses[axis], np.degrees(angles[axis])
            session.say(
                f"Servo {channel} tilts it {_AXES[axis]}, from {ends[0]:.1f} degrees at "
                f"{pulses[0]:.0f} us to {ends[-1]:.1f} at {pulses[-1]:.0f}. It is level at "
                f"{self._pulses()[channel]:.0f}."
            )
        return self.table._asdict()

    def _seen(self, session: Any, name: str) -> np.ndarray:
        for _ in range(_PATIENCE):
            if np.isfinite(value := session.step().get(name, math.nan)).all():
                return value
        what = "ball" if name == "ball" else "four markers"
        raise Fault(f"the camera does not see the {what}. Check the colours.", "calibration")

    def _swept(self, session: Any) -> PulseTable:
        """Move each servo up and down its range, and fit the slope that the camera sees."""
        spans = {k: (min(x), max(x)) for k, x in zip(*self._given[:2], strict=True)}
        middle = np.array([np.mean(spans[channel]) for channel in range(2)])
        found: dict[int, Any] = {}
        for channel in range(2):
            pulses = np.linspace(*spans[channel], _POINTS)
            visited, slopes = np.r_[pulses, pulses[::-1]], list[np.ndarray]()
            for pulse in visited:
                self._held = np.where(np.arange(2) == channel, pulse, middle)
                session.wait(_SETTLING * (1 if slopes else 3))
                slopes.append(self._seen(session, "slope"))
            moved = np.ptp(slopes, axis=0)
            axis = int(moved.argmax())
            if moved[axis] < max(_LEAST_TILT, 2 * moved[1 - axis]) or axis in found:
                east, north = np.degrees(moved)
                raise Fault(
                    f"servo {channel} tilts the board by {east:.1f} degrees east and {north:.1f} "
                    "north, and must have an axis of its own. Check its supply and its linkage.",
                    "calibration",
                )
            curve = np.polynomial.Polynomial.fit(visited, np.array(slopes)[:, axis], 3)
            found[axis] = channel, pulses, curve(pulses) - curve(middle[channel])
        try:
            return PulseTable(*zip(found[0], found[1], strict=True)).checked(2)
        except ValueError as error:
            raise Fault(f"as measured, {error}. Give a narrower range.", "calibration") from None

    def _start(self, session: Any, table: PulseTable, level: Any, axis: int, way: int) -> float:
        """The tilt at which the ball has left a wall, as the board slowly leans the other way."""
        tilt = level.copy()
        tilt[axis] = -way * _LEANING
        self._held = table.pulses_for(tilt)
        session.wait(2 * _SETTLING)
        places = [self._seen(session, "ball")[axis]]
        while len(places) < _PATIENCE and (len(places) < 5 or np.ptp(places[-5:]) > _ROLLED / 3):
            places.append(self._seen(session, "ball")[axis])
        wall, rolled, change = np.mean(places[-5:]), 0.0, way * _PACE * session.period
        while way * tilt[axis] < _LEANING:
            tilt[axis] += change
            self._held = table.pulses_for(tilt)
            before, rolled = rolled, way * (self._seen(session, "ball")[axis] - wall)
            if rolled > _ROLLED:
                return tilt[axis] - change * (rolled - _ROLLED) / (rolled - before)
        raise Fault(
            f"the ball does not roll {_AXES[axis]} and back within {math.degrees(_LEANING):g} "
            "degrees of the middle pulse. Level the board roughly, and clean it.",
            "calibration",
        )
