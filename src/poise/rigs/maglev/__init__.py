"""Magnetic levitation: a fast, unstable plant whose magnet drifts."""

from poise.rigs.maglev.rig import Maglev
from poise.rigs.maglev.task import Hold

__all__ = ["Hold", "Maglev"]
