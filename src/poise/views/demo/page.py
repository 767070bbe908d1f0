"""The page, which all tabs share: its layout, its status line, and when each part is redrawn."""

import collections
import html
import inspect
import math
import threading
import time
from typing import Any

import numpy as np
import viser

from poise.core.errors import InputError
from poise.core.rig import Rig
from poise.core.units import quantity
from poise.views.demo.charts import Plots
from poise.views.demo.controls import Controls
from poise.views.demo.player import FRAME, Player
from poise.views.demo.sliders import on_use
from poise.views.demo.stage import Stage, has_scene

_PANELS_EVERY = 0.1
"""Seconds. The scene is redrawn at every turn."""


def _paragraph(name: str, text: str, style: str = "") -> str:
    style = f"margin:0;padding:0 .75em .5em;font-size:.85em;overflow-wrap:anywhere;{style}"
    return f'<p id="{name}" style="{style}">{html.escape(text)}</p>'


class Page:
    def __init__(self, server: viser.ViserServer, player: Player, title: str) -> None:
        self._server, self._player, gui = server, player, server.gui
        session = self._session = player.session
        self._trouble: str | None = None
        self._stage: Stage | None = None
        self._drawn = self._panels_drawn = -1
        self._due, self._targets = 0.0, dict[str, Any]()
        self._clock: collections.deque[tuple[float, float]] = collections.deque(maxlen=20)
        gui.configure_theme(show_logo=False, show_share_button=False, control_width="large")
        gui.set_panel_label(title)
        gui.main_panel.dock_right()
        about = inspect.cleandoc(type(session.rig).__doc__ or "").partition("\n\n")[0]
        gui.add_html(_paragraph("about", about, "padding-top:.5em;color:#495057"))
        self._status = gui.add_html("")
        self._controls = Controls(gui, player)
        try:
            self._stage = Stage(server, session) if has_scene(session.rig) else None
        except InputError as error:
            self._trouble = f"The scene cannot be drawn: {error}"
        panel = gui.add_panel()
        with panel.add_tab("Signals"):
            self._plots = Plots(gui, session)
        self._plots.on_choice(on_use(player.ask, lambda _: None))
        panel.dock_left()
        panel.set_width(340 if self._stage else 800)
        own_inset = type(session.rig).inset is not Rig.inset
        self._inset = own_inset and player.worker.submit(session.inset)

    def _pictures(self) -> dict[str, Any]:
        session, pictures = self._session, dict(self._session.frames)
        if self._inset and self._inset.done() and not self._inset.exception():
            pictures["its camera"] = session.inset()
        if session.driver:
            pictures["network input"] = session.driver.image()
        return {name: picture for name, picture in pictures.items() if picture is not None}

    def _state_in_words(self) -> str:
        player, session = self._player, self._session
        self._clock.append((time.monotonic(), session.record.seconds))
        if player.paused or session.ending or not session.driver:
            self._clock.clear()
            return session.ending or ("paused" if player.paused else "waiting")
        wall, simulated = np.subtract(self._clock[-1], self._clock[0])
        slow = wall > 1 and simulated + 2 * session.plant.period < 0.9 * player.speed * wall
        rate = f"{quantity(1 / session.plant.period)} Hz"
        return f"{rate}, slowed to {simulated / wall:.2g}x" if slow else rate

    def _draw_status(self) -> None:
        player, session = self._player, self._session
        digits = max(1, math.ceil(-math.log10(session.plant.period) - 1e-6))
        parts = [f"{session.task.demo_episode} {session.number}", f"{session.time:.{digits}f} s"]
        parts = [*filter(None, [player.current]), *parts, self._state_in_words()]
        parts += [f"preparing {player.awaited}"] * bool(player.awaited)
        message = "\n".join(filter(None, [player.message, self._trouble]))
        self._status.content = _paragraph(
            "status", " · ".join(parts), "font-weight:600;font-variant-numeric:tabular-nums"
        ) + _paragraph("message", message, "color:#c92a2a;white-space:pre-wrap") * bool(message)

    def _draw_panels(self) -> None:
        session = self._session
        times, rows = session.record.recent()
        for name, held in session.held.items():
            last = rows[f"signal {name}"][-1:].ravel()
            if last.size == held.size:
                self._targets[name] = np.where(np.isnan(held), last.reshape(held.shape), held)
        self._plots.draw(times, rows, self._pictures())
        self._controls.draw(self._targets)
        self._draw_status()

    def _draw_scene(self, stage: Stage) -> None:
        before, self._trouble = self._trouble, None
        try:
            stage.draw(self._session.state(self._player.lead), self._targets)
        except InputError as error:
            self._trouble = f"The scene is stuck: {error}"
        if self._trouble != before:
            self._draw_status()

    def draw(self) -> None:
        changes, now = self._player.changes, time.monotonic()
        with self._server.atomic():
            if changes != self._panels_drawn and now >= self._due:
                self._panels_drawn, self._due = changes, now + _PANELS_EVERY - FRAME / 2
                self._draw_panels()
                self._drawn = -1
            if changes != self._drawn and self._stage:
                self._drawn = changes
                self._draw_scene(self._stage)
        self._server.flush()

    def play(self, stop: threading.Event) -> None:
        """Run until told to stop. While no tab is open, the simulation goes on undrawn."""
        last = time.monotonic()
        while not stop.wait(max(last + FRAME - time.monotonic(), 0.001)):
            before, last = last, time.monotonic()
            self._player.turn(last - before)
            if self._server.get_clients():
                self.draw()
