"""What runs beside a rig, real or simulated. It imports neither JAX nor the rest of Poise."""

from .bundle import Bundle, BundleError, load
from .detectors import BallDetector, Detector, mapped
from .loop import Clock, Device, Fault, HostController, SimulatedClock, run_loop

__all__ = [
    "BallDetector",
    "Bundle",
    "BundleError",
    "Clock",
    "Detector",
    "Device",
    "Fault",
    "HostController",
    "SimulatedClock",
    "load",
    "mapped",
    "run_loop",
]
