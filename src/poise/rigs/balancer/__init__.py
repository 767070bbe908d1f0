"""A ball on a plate that three cranks tilt, seen only by a camera."""

import lazy_loader

# Lazily, so that the twin can be imported without JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submod_attrs={"rig": ["Balancer"], "task": ["Balance"]}
)
