"""Reading logs, and fitting a rig to them."""
