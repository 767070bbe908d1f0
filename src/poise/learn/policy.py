"""A learned controller: features, a network and a map to commands."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from poise.control.problem import Problem
from poise.core.controller import BRIEFING, TRUTH, Controller, Part, Signals, static
from poise.core.effects import pushed
from poise.core.errors import users_code
from poise.core.parameters import Described, option, part
from poise.learn.commands import CommandMap, command_map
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
        memory["position"] = self.commands.reset()
        if self.frames is not None:
            memory |= {"frames": jnp.zeros(self.frames, jnp.uint8), "started": jnp.zeros((), bool)}
        return memory

    def act(self, memory: Any, signals: Signals, applied: Signals) -> tuple[Any, Any, Any]:
        """The next memory, the features' vector and the network's action."""
        new, image = dict(memory), None
        new["features"], vector = self.features.step(memory["features"], signals, applied)
        new["position"] = self.commands.followed(memory["position"], applied)
        if self.frames is not None:
            frame = jnp.round(
                jnp.clip(self.features.image(new["features"], signals), 0, 1) * 255
            ).astype(jnp.uint8)
            new["frames"] = jnp.where(memory["started"], pushed(memory["frames"], frame), frame)
            new["started"], image = jnp.ones((), bool), stacked(new["frames"])
        new["network"], action = self.network(memory["network"], self.normaliser(vector), image)
        return new, vector, action

    def step(self, memory: Any, signals: Signals, applied: Signals) -> tuple[Any, Signals]:
        memory, _, action = self.act(memory, signals, applied)
        return memory, self.command(memory, action)

    def command(self, memory: Any, action: Any) -> Signals:
        """For an action, given the memory after `act`."""
        turn = self.features.turn(memory["features"])
        action = action if turn is None else (turn * action[:, None]).sum(axis=0)
        if (gate := self.features.gate(memory["features"])) is not None:
            action = gate * jnp.clip(action, -1, 1)
        return self.commands(action, memory["position"])

    def lesson(self, memory: Any, command: Signals) -> tuple[Any, Any]:
        """The reverse, and 1 or -1 where the command is at a limit."""
        turn, found = (
            self.features.turn(memory["features"]),
            self.commands.lesson(command, memory["position"]),
        )
        action, side = (each if turn is None else (turn * each).sum(axis=1) for each in found)
        if (gate := self.features.gate(memory["features"])) is not None:
            action = action / jnp.maximum(gate, 1e-3)
        return action, jnp.int8(side)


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
    """Scale the features by their spread in the first episodes of training, and centre images."""
    centred: bool = option(True)
    """Action 0 is the resting command. Otherwise -1 to 1 spans the actuator's range."""
    positions: bool = option(False)
    """The action is where rate and increment actuators should be, by the policy's own count."""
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
            signals |= {TRUTH: simulator.truth(world), BRIEFING: simulator.briefing(world)}
            memory, vector = features.step(features.reset(), signals, world.applied)
            return vector, features.image(memory, signals)

        with users_code():
            vector, image = jax.eval_shape(first_step)
        period = self.period or (teacher.period if teacher else None)
        commands = command_map(problem, period, centred=self.centred, positions=self.positions)
        network = new_network(
            generator,
            vector.size,
            [self.width] * self.layers,
            len(commands.scale),
            activation=self.activation,
            image=None if image is None else (*image.shape[:2], image.shape[2] * self.frames),
            convolutions=self.convolutions,
            memory=self.memory,
            direct=self.direct,
            pixels=(128.0, 64.0) if self.normalise else (0.0, 255.0),
        )
        return Policy(
            features,
            Normaliser(np.zeros(vector.size, np.float32), np.ones(vector.size, np.float32)),
            network,
            commands,
            None if image is None else (self.frames, *image.shape),
            period=period,
        )
