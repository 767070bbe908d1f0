"""Random numbers that depend only on an episode's seed, a purpose and a tick.

A draw is a hash of those three, so there is no key to pass along, and no draw depends on the
batch or on the controller. The hash fuses into the surrounding arithmetic, whereas `jax.random`
runs as a loop of its own on a CPU.
"""

import functools
import math
import zlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Seed = tuple[Any, Any]
_GOLDEN = np.uint32(0x9E3779B9)


def host_generator(seed: int, *purpose: object) -> np.random.Generator:
    """A NumPy generator for one purpose, independent of those for other purposes."""
    return np.random.default_rng([zlib.crc32(repr(purpose).encode()), seed])


def episode_seeds(seed: int, purpose: str, count: int) -> Seed:
    """Seeds for `count` episodes. Asking for more keeps the first ones the same."""
    words = host_generator(seed, purpose).integers(2**32, size=(count, 2), dtype=np.uint32)
    return words[:, 0], words[:, 1]


def _mix(bits: jax.Array) -> jax.Array:
    """A bijection on 32 bits: xor-shift and multiply, with MurmurHash3's finalising constants."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


# These two are traced once for each shape, where a rig may draw dozens of numbers.
@functools.partial(jax.jit, static_argnums=3)
def _hashed(seed: Seed, stream: Any, tick: Any, shape: tuple[int, ...]) -> jax.Array:
    bits = _mix(_mix(seed[0] + stream) + tick.astype(jnp.uint32) * _GOLDEN) ^ seed[1]
    if shape:
        bits = bits + jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape) * _GOLDEN
    return _mix(bits)


@jax.jit
def _fraction(bits: jax.Array) -> jax.Array:
    # 23 bits and half a step are exact in float32, so neither 0 nor 1 ever comes up.
    return ((bits >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) / 2**23


class Random:
    """Each call gives new numbers, and the same calls give the same numbers again."""

    def __init__(self, seed: Seed, purpose: str, tick: Any = 0) -> None:
        self._seed, self._purpose, self._tick = seed, purpose, tick
        self._calls = 0

    def bits(self, shape: tuple[int, ...] = ()) -> jax.Array:
        self._calls += 1
        stream = np.uint32(zlib.crc32(f"{self._purpose} {self._calls}".encode()))
        return _hashed(self._seed, stream, self._tick, tuple(shape))

    def uniform(self, low: Any = 0.0, high: Any = 1.0, shape: tuple[int, ...] = ()) -> jax.Array:
        return low + (high - low) * _fraction(self.bits(shape))

    def normal(self, shape: tuple[int, ...] = ()) -> jax.Array:
        return math.sqrt(2) * jax.lax.erf_inv(self.uniform(-1.0, 1.0, shape))

    def grain(self, shape: tuple[int, ...]) -> jax.Array:
        """Nearly normal, and several times cheaper: the sum of a hash's four bytes. For images."""
        bits = self.bits(shape)
        pairs = (bits & 0x00FF00FF) + ((bits >> 8) & 0x00FF00FF)
        total = ((pairs & 0xFFFF) + (pairs >> 16)).astype(jnp.int32).astype(jnp.float32)
        return (total - 510) * math.sqrt(3 / (256**2 - 1))

    def lasting(self) -> "Random":
        """Numbers that are the same at every tick of this episode, such as the times of kicks."""
        return Random(self._seed, f"{self._purpose}, lasting")

    def chance(self, probability: Any) -> jax.Array:
        return self.uniform() < probability

    def index(self, count: int) -> jax.Array:
        """A whole number from 0 to `count` - 1."""
        return (self.bits() % np.uint32(count)).astype(jnp.int32)
