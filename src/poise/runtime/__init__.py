"""What runs beside a rig, real or simulated. It imports neither JAX nor the rest of Poise."""

from .bundle import Bundle, BundleError, load
from .detectors import BallDetector, Detector, TargetDetector, mapped
from .hardware import Setup
from .loop import Clock, Device, Fault, HostController, RealClock, SimulatedClock, run_loop
from .objects import named_object
from .ramp import ramped
from .twin import Episode, Twin, words

__all__ = [
    "BallDetector",
    "Bundle",
    "BundleError",
    "Clock",
    "Detector",
    "Device",
    "Episode",
    "Fault",
    "HostController",
    "RealClock",
    "Setup",
    "SimulatedClock",
    "TargetDetector",
    "Twin",
    "load",
    "mapped",
    "named_object",
    "ramped",
    "run_loop",
    "words",
]
