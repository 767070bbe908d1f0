"""The swing-up pendulum, with the dynamics, starts and reward of Gymnasium's Pendulum-v1."""

from poise.rigs.pendulum.rig import Pendulum
from poise.rigs.pendulum.task import SwingUp

__all__ = ["Pendulum", "SwingUp"]
