"""What runs beside a rig, real or simulated. It imports neither JAX nor the rest of Poise."""

from .bundle import Bundle, BundleError, load
from .loop import Clock, Device, Fault, HostController, SimulatedClock, run_loop

__all__ = [
    "Bundle",
    "BundleError",
    "Clock",
    "Device",
    "Fault",
    "HostController",
    "SimulatedClock",
    "load",
    "run_loop",
]
