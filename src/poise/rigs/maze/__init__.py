"""A ball in a maze on a plate that tilts about two axes."""

import lazy_loader

# Lazily, so that the twin can be imported without JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submod_attrs={"rig": ["TiltTable"], "task": ["Balance", "Maze", "Target"]}
)
