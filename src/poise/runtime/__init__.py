"""What runs beside a rig, real or simulated. It imports NumPy, and nothing else from Poise."""

from .loop import Clock, Device, Fault, HostController, SimulatedClock, run_loop

__all__ = ["Clock", "Device", "Fault", "HostController", "SimulatedClock", "run_loop"]
