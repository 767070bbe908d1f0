"""A learned controller: features, a network and a map to commands."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from poise.control.equilibrium import vector_of
from poise.control.problem import Problem
from poise.core.controller import TRUTH, Controller, Part, Signals, static
from poise.core.effects import pushed
from poise.core.errors import users_code
from poise.core.layout import Layout, layout_of, names_of, pack, unpack
from poise.core.parameters import Described, option, part
from poise.learn.features import Features, default_features
from poise.learn.networks import ACTIVATIONS, Network, new_network


class Normaliser(Part):
    """A fixed shift and scale of a vector, whose batch axis, if any, comes first."""

    mean: Any
    factor: Any

    def __call__(self, vector: Any) -> Any:
        return (vector - self.mean) * self.factor


def normaliser_for(samples: np.ndarray) -> Normaliser:
    """To zero mean and unit spread. An input that never changed in the samples is ignored."""
    samples = samples.astype(float)
    mean, spread = samples.mean(axis=0), samples.std(axis=0)
    moves = spread > 1e-6 * np.abs(mean) + 1e-30
    return Normaliser(np.float32(mean), np.float32(moves / np.where(moves, spread, 1.0)))


class CommandMap(Part):
    """command = centre + scale * action, within the limits."""

    layout: Layout = static()
    centre: Any
    scale: Any
    low: Any
    high: Any

    def __call__(self, action: Any) -> Signals:
        return unpack(jnp.clip(self.centre + self.scale * action, self.low, self.high), self.layout)

    def action_for(self, command: Signals) -> Any:
        return (
            jnp.clip(pack(command, self.layout), self.low, self.high) - self.centre
        ) / self.scale


def stacked(frames: Any) -> Any:
    """Frames (count, ..., height, width, channels) as one image with all their channels."""
    return jnp.concatenate(list(frames), axis=-1)


class Policy(Controller):
    features: Features
    normaliser: Normaliser
    network: Network
    commands: CommandMap
    frames: tuple[int, ...] | None = static()
    """The shape (count, height, width, channels) of the stack of images, newest first."""

    @property
    def needs_truth(self) -> bool:
        return self.features.needs_truth

    def reset(self) -> Any:
        memory = {"features": self.features.reset(), "network": jnp.zeros(self.network.memory_size)}
        if self.frames is not None:
            memory |= {"frames": jnp.zeros(self.frames, jnp.uint8), "started": jnp.zeros((), bool)}
        return memory

    def act(self, memory: Any, signals: Signals, applied: Signals) -> tuple[Any, Any, Any]:
        """The next memory, the features' vector and the network's action."""
        new, image = dict(memory), None
        new["features"], vector = self.features.step(memory["features"], signals, applied)
        if self.frames is not None:
            frame = jnp.round(jnp.clip(self.features.image(signals), 0, 1) * 255).astype(jnp.uint8)
            new["frames"] = jnp.where(memory["started"], pushed(memory["frames"], frame), frame)
            new["started"], image = jnp.ones((), bool), stacked(new["frames"])
        new["network"], action = self.network(memory["network"], self.normaliser(vector), image)
        return new, vector, action

    def step(self, memory: Any, signals: Signals, applied: Signals) -> tuple[Any, Signals]:
        memory, _, action = self.act(memory, signals, applied)
        return memory, self.commands(action)


class PolicyPlan(Described):
    """The shape of a new policy."""

    features: Any = part(default_features)
    """A function of the problem and the teacher, if any, that gives the `Features`."""
    width: int = option(32, low=1, high=2048)
    layers: int = option(2, low=0, high=8)
    activation: str = option("tanh", choices=tuple(ACTIVATIONS))
    memory: int = option(0, low=0, high=1024)
    """The size of an LSTM after the dense layers."""
    convolutions: Any = part(((16, 4, 2), (32, 3, 2)))
    """(filters, size, stride) of each convolution, if the features have an image."""
    frames: int = option(1, low=1, high=16)
    direct: bool = option(True)
    """Add a linear path from the features to the action."""
    normalise: bool = option(True)
    """Scale the features by their spread in the first episodes of training."""
    centred: bool = option(True)
    """Action 0 is the resting command. Otherwise -1 to 1 spans the actuator's range."""
    period: Any = part()
    """Seconds between decisions, if not the rig's own."""

    def build(
        self, problem: Problem, teacher: Controller | None, generator: np.random.Generator
    ) -> Policy:
        """An untrained policy, which asks for nearly the resting command."""
        simulator = problem.simulator
        features = self.features(problem, teacher)

        def first_step() -> tuple[Any, Any]:
            world, signals = simulator.sense(simulator.begin((jnp.uint32(0), jnp.uint32(0))))
            signals |= {TRUTH: simulator.truth(world)} if features.needs_truth else {}
            return features.step(features.reset(), signals, world.applied)[1], features.image(
                signals
            )

        with users_code():
            vector, image = jax.eval_shape(first_step)
        layout = layout_of(dict(sorted(simulator.rest.command.items())))
        low, high = np.array([problem.rig.limits(name) for name in names_of(layout)]).T
        centre = vector_of(simulator.rest.command, layout) if self.centred else (low + high) / 2
        scale = np.maximum(np.minimum(high - centre, centre - low), (high - low) / 8)
        network = new_network(
            generator,
            vector.size,
            [self.width] * self.layers,
            len(low),
            activation=self.activation,
            image=None if image is None else (*image.shape[:2], image.shape[2] * self.frames),
            convolutions=self.convolutions,
            memory=self.memory,
            direct=self.direct,
        )
        return Policy(
            features,
            Normaliser(np.zeros(vector.size, np.float32), np.ones(vector.size, np.float32)),
            network,
            CommandMap(layout, *np.float32([centre, scale, low, high])),
            None if image is None else (self.frames, *image.shape),
            period=self.period or (teacher.period if teacher else None),
        )
