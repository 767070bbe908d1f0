"""A ball on a plate under a camera, as a user's own device. It needs only NumPy and OpenCV."""

import collections
import math

import cv2
import numpy as np

_BEARINGS = np.radians([90, 210, 330])
LEGS = np.array([np.cos(_BEARINGS), np.sin(_BEARINGS)])
LEVER = 0.045 / 0.079
"""The slope for a crank's angle, if the other two go the other way by half of that."""
SCALE = np.array([6.9, -6.25])
"""Half heights of the picture to the right and down, for a metre of x and y."""
_ROLLING, _RISE, _SWELL, _RADIUS = 0.6 * 9.81, -0.13, 0.22, 0.138
_TICK, _SIDE = 0.005, 96
EXPECTED = {
    "pull": (-_ROLLING * LEVER * 2 / 3 * SCALE[:, None] * LEGS).tolist(),
    "shift": [[0.0] * 3, [_RISE / 3] * 3],
    "swell": [_SWELL / 3] * 3,
    "drift": [0.0, 0.0],
    "size": math.pi * _RADIUS**2 / 4,
    "lag": 0.0,
    "misfit": 0.0,
}


class Plate:
    """Crank k is turned by motor `order[k]`. `turn` is clockwise, and it and `tilt` are degrees."""

    simulated = True

    def __init__(
        self,
        setup,
        order=(0, 1, 2),
        signs=(1, 1, 1),
        turn: float = 0.0,
        zoom: float = 1.0,
        tilt=(0.0, 0.0),
        delay: float = 0.0,
        colour=(255, 125, 12),
        drops: int = 0,
    ):
        self._clock, self._order, self._signs, self._drops = setup.clock, list(order), signs, drops
        self._turn, self._zoom, self._colour = np.exp(1j * math.radians(turn)), zoom, colour
        self._downhill, self._time = np.radians(tilt), setup.clock.now()
        self._generator, self.motors = np.random.default_rng(0), np.zeros(3)
        self.ball, self.speed, self._nudge_at = np.full(2, 9.0), np.zeros(2), math.inf
        self._past = collections.deque([(self.ball, 0.0)], round(delay / _TICK) + 1)

    @property
    def cranks(self):
        return self.motors[self._order] * self._signs

    def begin(self, calm=False):
        self._catch_up()
        self.ball = self._generator.uniform(-1, 1, 2) * (0.005 if calm else 0.04)
        self.speed, self._began = np.zeros(2), self._time
        self._nudge_at = self._time + 0.4 if calm and self._drops > 0 else math.inf
        self._drops -= 1
        self._past.extend([(self.ball, self.cranks.mean())] * self._past.maxlen)

    def outcome(self):
        self._catch_up()
        return "failed" if self.ball[0] > 1 else "lasted" if self._time > self._began + 6 else None

    def _catch_up(self):
        pull = _ROLLING * (self._downhill - LEVER * 2 / 3 * LEGS @ self.cranks)
        heave = self.cranks.mean()
        while self._time < self._clock.now() - _TICK / 2:
            self._time += _TICK
            if math.hypot(*self.ball) > 0.115 or self._time > self._nudge_at:
                self.ball = np.full(2, 9.0)
            else:
                change = (pull - 0.3 * self.speed) * _TICK
                self.ball, self.speed = (
                    self.ball + (self.speed + change / 2) * _TICK,
                    self.speed + change,
                )
            self._past.append((self.ball, heave))

    def read(self):
        self._catch_up()
        (ball, heave), fine = self._past[0], 4 * _SIDE
        place = complex(*(SCALE * ball + [0, _RISE * heave])) * self._turn * self._zoom
        centre = [round(16 * ((x + 1) * fine / 2 - 0.5)) for x in (place.real, place.imag)]
        radius = _RADIUS * self._zoom * math.exp(_SWELL * heave / 2) * fine / 2 - 0.5
        frame = np.full((fine, fine, 3), 190, np.uint8)
        cv2.circle(frame, centre, round(16 * radius), self._colour, -1, shift=4)
        return {"image": cv2.resize(frame, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)}

    def write(self, commands):
        self._catch_up()
        self.motors = self.motors + commands["crank_angles"]

    def safe(self):
        """Increments stop by themselves."""
