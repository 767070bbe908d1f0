"""Poise takes a physical rig from its equations to a trained and judged controller.

The names below load on first use, so that `import poise` does not import JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
