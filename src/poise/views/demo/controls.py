"""The panel of buttons and sliders. Each only asks the loop, which alone touches the session."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import viser

from poise.core.errors import Problems
from poise.core.settings import pairs
from poise.views.demo.dials import FAULTS, Dial
from poise.views.demo.player import MANUAL, Player
from poise.views.demo.sliders import Slider, on_use

_SPEEDS = {f"{speed:g}x": speed for speed in (0.01, 0.03, 0.1, 0.25, 0.5, 1, 2, 5, 20, 100)}
_MOST_PARTS = 16
"""Of one array, for sliders."""
_WAYS = {"-": -1, "+": 1}
_KEYS = ("JL", "KI")
"""For the first two commands, down and up. viser moves its camera by the arrows and WASD."""


def _parts(name: str, shape: tuple[int, ...]) -> list[tuple[int, str]]:
    count = min(math.prod(shape), _MOST_PARTS)
    return [(k, f"{name} {k + 1}" if shape else name) for k in range(count)]


class Controls:
    def __init__(self, gui: viser.GuiApi, player: Player) -> None:
        self._gui, self._player, self._session = gui, player, player.session
        self._used = functools.partial(on_use, player.ask)
        self._running()
        self._by_hand()
        self._disturbing()
        self._parameters()

    def _buttons(self, label: str, actions: dict[str, Callable[[], Any]]) -> None:
        group = self._gui.add_button_group(label, list(actions))
        group.on_click(self._used(lambda name: actions[name]()))

    def _key(self, key: Any, label: str, action: Callable[[], Any]) -> None:
        self._gui.add_command(label, hotkey=key).on_trigger(self._used(lambda _: action()))

    def _slider(self, dial: Dial, action: Callable[[float], Any]) -> Slider:
        return Slider(self._gui, dial, self._player.ask, action)

    def _choose(self, name: str) -> None:
        self._chosen: str | None = name
        self._player.choose(name)

    def _running(self) -> None:
        gui, player, session = self._gui, self._player, self._session
        self._choice: Any = gui.add_dropdown("Controller", player.names)
        self._choice.on_update(self._used(self._choose))
        self._chosen = None
        speed = gui.add_dropdown("Speed", list(_SPEEDS), initial_value="1x")
        speed.on_update(self._used(lambda name: setattr(player, "speed", _SPEEDS[name])))
        actions: dict[str, Callable[[], Any]] = {
            "Pause": lambda: setattr(player, "paused", not player.paused),
            "Step": player.step,
            "Reset": lambda: player.begin(new=False),
            f"New {session.task.demo_episode}": lambda: player.begin(new=True),
        }
        names = list(actions)
        self._transport = gui.add_button_group("Run", names)
        actions["Play"] = actions["Pause"]
        self._transport.on_click(self._used(lambda name: actions[name]()))
        for key, name in zip(("P", "F", "R", "N"), names, strict=True):
            self._key(key, name, actions[name])
        hint = f"End each episode when the task's time is up, by {session.task.duration:g} s."
        timed = gui.add_checkbox("Time limit", session.timed, hint=hint)
        timed.on_update(self._used(session.limit_time))

    def _command(self, name: str, index: int, value: float) -> None:
        manual = self._player.manual
        command = manual.controller.commands[name].copy()
        command.flat[index] = np.clip(value, *self._session.rig.limits(name))
        manual.give({name: command})

    def _nudge(self, name: str, index: int, way: int) -> None:
        low, high = self._session.rig.limits(name)
        now = self._player.manual.controller.commands[name].flat[index]
        self._command(name, index, now + way * (high - low) / 10)

    def _by_hand(self) -> None:
        player, rig = self._player, self._session.rig
        self._manual, self._commands = self._gui.add_folder("Commands", visible=False), {}
        with self._manual:
            for name, actuator in rig.actuators.items():
                for index, label in _parts(name, actuator.shape):
                    dial = Dial(label, actuator.unit, *rig.limits(name))
                    action = functools.partial(self._command, name, index)
                    self._commands[name, index] = self._slider(dial, action)
            resting = self._session.problem.simulator.rest.command
            self._buttons(
                "Set to", {"Resting": lambda: player.manual.give(resting), "Safe": player.make_safe}
            )
        for (name, index), keys in zip(self._commands, _KEYS, strict=False):
            for key, (sign, way) in zip(keys, _WAYS.items(), strict=True):
                nudge = functools.partial(self._nudge, name, index, way)
                self._key(key, f"{name} {index + 1} {sign}", nudge)

    def _disturbing(self) -> None:
        gui, session, self._setpoints = self._gui, self._session, {}
        self._strength = 1.0

        def kick(way: int = 1, name: str | None = None) -> None:
            session.kick(way * self._strength, name)

        with gui.add_folder("Disturb"):
            for name, (quantity, low, high) in session.setpoints.items():
                for index, label in _parts(name, session.held[name].shape):
                    dial = Dial(label, session.rig.unit(quantity), low, high)
                    action = functools.partial(session.hold, name, index)
                    self._setpoints[name, index] = self._slider(dial, action)
            button = gui.add_button("Kick", hint="In a random direction. The key is T.")
            button.on_click(self._used(lambda _: kick()))
            self._key("T", "Kick", kick)
            for name in list(session.kicks)[:_MOST_PARTS]:
                self._buttons(name, {s: functools.partial(kick, w, name) for s, w in _WAYS.items()})
            strength = functools.partial(setattr, self, "_strength")
            self._slider(Dial("strength", "", 0.1, 5.0), strength).show(self._strength)

    def _set(self, name: str, value: float) -> None:
        self._session.change({name: value})

    def _typed(self, text: str) -> None:
        with Problems() as problems:
            settings = pairs(text.split(), problems)
        self._session.change(settings)

    def _parameters(self) -> None:
        gui, session, self._dials = self._gui, self._session, {}
        for group in (FAULTS, "Rig", "Task"):
            own = [dial for dial in session.dials if dial.group == group]
            opened = len(own) <= 10 and group != "Task"
            with gui.add_folder(group, expand_by_default=opened, visible=bool(own)):
                for dial in own:
                    action = functools.partial(self._set, dial.name)
                    self._dials[dial.name] = self._slider(dial, action)
        self._buttons("Parameters", {"Randomise": session.randomise, "Restore": session.restore})
        text = gui.add_text("Type", "", hint="KEY=VALUE as for --set, to go beyond a slider.")
        gui.add_button("Set").on_click(self._used(lambda _: self._typed(text.value)))

    def draw(self, targets: dict[str, Any]) -> None:
        """Make the controls say what is so. `targets` holds the value of each setpoint."""
        player, values = self._player, self._session.values
        if (chosen := player.awaited or player.current) and chosen != self._chosen:
            self._chosen = self._choice.value = chosen
        names = self._transport.options
        self._transport.options = ("Play" if player.paused else "Pause", *names[1:])
        self._manual.visible = player.current == MANUAL
        for (name, index), slider in self._commands.items():
            slider.show(player.manual.controller.commands[name].flat[index])
        for (name, index), slider in self._setpoints.items():
            slider.show(targets[name].flat[index] if name in targets else math.nan)
        for name, slider in self._dials.items():
            slider.show(values[name])
