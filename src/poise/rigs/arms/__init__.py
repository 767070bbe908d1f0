"""A Panda arm that follows a UR5 by the camera on its wrist."""

import lazy_loader

# Lazily, so that the twin can be imported without JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submod_attrs={"rig": ["Arms"], "task": ["Track"]}
)
