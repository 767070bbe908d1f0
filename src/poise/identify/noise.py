"""The sensors' noise and the disturbances, estimated by maximum likelihood as a fit goes on."""

import math

import numpy as np

from poise.identify.evidence import Evidence
from poise.identify.predictor import Noise

JOLT = 5.0
_SLIGHT = 0.02**2
"""As a share of a reading's variance: an error that is no jolt, however quiet the sensor."""
_FLOOR = 1e-2
"""The least noise that the filter assumes, as a share of a reading's roughness."""
_TINY = 1e-13
"""The least variance, as a share of that of the quantity itself."""


def _rounding(evidence: Evidence) -> np.ndarray:
    return np.array([(evidence.rig.effects(x).resolution or 0) ** 2 / 12 for x in evidence.entries])


def _roughness(evidence: Evidence) -> np.ndarray:
    found = []
    for bends in np.diff(evidence.readings, 2, axis=0).T:
        squares = np.sort(bends[np.isfinite(bends)] ** 2)
        # The largest twentieth, which has the jumps, is 28% of a normal variance.
        found.append(squares[: math.ceil(0.95 * len(squares))].sum() / max(len(squares), 1) / 0.72)
    return np.maximum(np.array(found) / 6, _rounding(evidence))


def _spread(values: np.ndarray) -> np.ndarray:
    """Each column's variance, less its wildest values."""
    found = []
    for own in values.T:
        own = own[np.isfinite(own)]
        found.append(np.var(own.clip(*np.quantile(own, [0.01, 0.99]))) if len(own) else 0.0)
    return np.array(found)


class NoiseTuner:
    """`noise` is the estimate. At first it has the filter make no corrections."""

    def __init__(self, evidence: Evidence, limits: tuple[np.ndarray, np.ndarray]) -> None:
        self._evidence, self._widths = evidence, limits[1] - limits[0]
        self._rough = _roughness(evidence)
        """For each reading, the variance of white noise that would be as rough as it is."""
        self._spreads = _spread(evidence.readings) + self._rough + 1e-24
        self._least = _TINY * self._spreads + _rounding(evidence) + _FLOOR * self._rough
        self.disturbed = True
        """If not, the model is fitted as a free simulation."""
        self.forget()

    def forget(self) -> None:
        blank = np.zeros(len(self._widths))
        self.noise = Noise(blank, self._spreads, blank, np.float64(np.inf), _SLIGHT * self._spreads)
        self._paces = self._ways = np.zeros(len(blank) + len(self._spreads))

    @property
    def of_sensors(self) -> np.ndarray:
        """Each reading's variance, without any misfit that the estimate has taken up."""
        return np.minimum(self.noise.reading - _FLOOR * self._rough, self._rough)

    @property
    def stirred(self) -> set[str]:
        moved = self._spreads > 10 * self._rough + 1e-20
        return {name for name, one in zip(self._evidence.entries, moved, strict=True) if one}

    def to_declare(self) -> dict[str, float]:
        """Each sensor's standard deviation, less that of its declared steps."""
        variances = np.maximum(self.of_sensors - _rounding(self._evidence), 0.0)
        entries = np.array(self._evidence.entries)
        return {x: math.sqrt(variances[entries == x].mean()) for x, _ in self._evidence.sensors}

    def _unknown(self, states: np.ndarray) -> np.ndarray:
        """How uncertain a state is that nothing has been seen of: as much as it varies."""
        unknown = _spread(states)
        for entry, place in self._evidence.reads.items():
            unknown[place] = self._spreads[entry]
        least = 1e-12 + (1e-4 * self._evidence.rest) ** 2
        return np.where(self._slaved, 1e-30, unknown.clip(least, self._widths**2 / 16))

    def guess(self, states: np.ndarray, memories: np.ndarray) -> None:
        """Generously, from how the model moves in a few rows uncorrected."""
        # Some states only follow the others, as the height of a ball on a plate does. Noise on
        # those would make the model lose contact.
        self._slaved = np.mean(np.abs(memories) < 0.05, axis=0) > 0.5
        self._slaved[list(self._evidence.reads.values())] = False
        unknown, reading = self._unknown(states), np.maximum(self._rough, self._least)
        self.noise = self.noise._replace(process=1e-2 * unknown, reading=reading, unknown=unknown)

    def blame_the_sensors(self, *, for_good: bool = False) -> None:
        """Put the misfit down to noise in the readings, and not to disturbances."""
        self.disturbed = self.disturbed and not for_good
        process = 1e-6 * self.noise.process * self.disturbed
        self.noise = self.noise._replace(process=process, reading=0.1 * self._spreads)

    def resize(self, states: np.ndarray) -> None:
        """Take the states' sizes from better estimates of them."""
        unknown = self._unknown(states)
        grown = np.maximum(unknown / self.noise.unknown, 1.0)
        self.noise = self.noise._replace(process=grown * self.noise.process, unknown=unknown)

    def retune(self, scores: np.ndarray, jolted: float, *, wary: bool) -> None:
        """MacKay's rule scales each variance by what the errors show over what it implies. That
        is sped up while it keeps going the same way. Only a `wary` filter looks for jolts."""
        with np.errstate(all="ignore"):
            ways = np.nan_to_num(np.log(scores[0] / scores[1]), posinf=0, neginf=0)
        self._paces = np.where(ways * self._ways > 0, np.minimum(1.6 * self._paces, 8), 1.0)
        factors, self._ways = np.exp((ways * self._paces).clip(-3, 3)), ways
        if jolted > 0.1:  # so many are no knocks: the noise is too small
            factors = np.maximum(factors, 2.0)
        unknown, variances = self.noise.unknown, np.append(self.noise.process, self.noise.reading)
        process, reading = np.split(factors * variances, [len(unknown)])
        self.noise = self.noise._replace(
            process=process.clip(_TINY * unknown, unknown if self.disturbed else _TINY * unknown),
            reading=reading.clip(self._least, 1e4 * self._spreads),
            jolt=np.float64(JOLT if self.disturbed and wary else np.inf),
        )
