"""`poise demo`."""

import contextlib
import functools
import threading
import webbrowser
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

from poise.api.controllers import baselines_of, designers_of, maker, pretrained_of
from poise.api.evaluating import Progress, labelled, silent, whole_number
from poise.api.loading import RigLike, Source, TaskLike, configured, describe
from poise.control.problem import Problem
from poise.core.errors import Problems
from poise.core.settings import Settings, gather
from poise.evaluation.comparison import Entrant
from poise.learn.run_folder import KEPT, controller_path, numbered_runs
from poise.views.demo.player import MANUAL, Player
from poise.views.demo.record import Summary
from poise.views.demo.session import Session

MOST_STEPS = 100_000_000
_LATEST_RUNS = 10


class Served(NamedTuple):
    url: str
    player: Player
    ended: Future[None]
    """Done only if the loop has broken."""


def _on_offer(source: Source) -> list[str]:
    """The shipped policies, the baselines and the latest finished runs; the default first."""
    shipped = sorted(pretrained_of(source), key=lambda recipe: recipe != "default")
    runs = [path for _, path in sorted(numbered_runs(source.name).items(), reverse=True)]
    return [
        *(f"pretrained:{recipe}".removesuffix(":default") for recipe in shipped),
        *baselines_of(source),
        *designers_of(source.task),
        *[str(path) for path in runs if controller_path(path, KEPT).exists()][:_LATEST_RUNS],
    ]


def _made(source: Source, problem: Problem, name: str) -> Entrant:
    return maker(source, problem, name)()


def load_player(
    rig: RigLike,
    *controllers: Any,
    task: TaskLike = None,
    seed: int = 0,
    settings: Settings = (),
    config: str | Path | None = None,
    progress: Progress = silent,
) -> tuple[str, Player]:
    """The rig's name, and its loop, which has begun to prepare the first controller."""
    source, given = describe(rig, task), labelled(controllers) if controllers else {}
    makers: dict[str, Callable[[], Entrant]] = {}
    with Problems() as problems:
        problem, _ = configured(source, gather(config, settings, problems), problems)
        for label in (label for label in given if label != MANUAL):
            with problems.noted():
                makers[label] = maker(source, problem, given[label])
        seed = whole_number("seed", seed, 0, 2**32)
    for name in _on_offer(source):
        makers.setdefault(name, functools.partial(_made, source, problem, name))
    player = Player(Session(problem, seed), makers, progress)
    player.choose(next(iter(given or player.names)))
    return source.name, player


@contextlib.contextmanager
def served(name: str, player: Player, port: int) -> Iterator[Served]:
    """Serve the page and run the loop, in threads of their own, until the block ends."""
    from poise.views.demo.page import Page
    from poise.views.demo.server import HOST, serving

    with serving(port) as server:
        page, stop, ended = Page(server, player, name), threading.Event(), Future[None]()

        def play() -> None:
            try:
                page.play(stop)
            except BaseException as error:
                ended.set_exception(error)

        # A daemon, so that a controller that hangs cannot keep the program from ending.
        loop = threading.Thread(target=play, name="poise-loop", daemon=True)
        loop.start()
        try:
            yield Served(f"http://{HOST}:{server.get_port()}", player, ended)
        finally:
            stop.set()
            loop.join(5.0)


def demo(
    rig: RigLike,
    *controllers: Any,
    headless: float | None = None,
    port: int = 8080,
    browser: bool = True,
    seed: int = 0,
    task: TaskLike = None,
    settings: Settings = (),
    config: str | Path | None = None,
    progress: Progress = silent,
) -> Summary:
    """Run a rig in real time behind a page on this computer, until interrupted by Ctrl-C.

    Args:
        rig: A built-in rig's name, the path of a Python file, or a `Rig`.
        controllers: As for `evaluate`, or "manual". The first starts: by default the shipped
            policy, or else the first baseline. The page offers all those and recent runs too.
        headless: Take this many decisions as fast as possible, with no page, and return.
        port: On 127.0.0.1. If it is busy or 0, any free one is used.
        browser: Open the page in the default browser.
        seed: Chooses the episodes.
        settings, config: Changes to both the plant and the design model; the first wins.
        progress: Called with a line of text as the work goes on, and with the page's address.
    """
    port = whole_number("port", port, 0, 65535)
    steps = None if headless is None else whole_number("headless", headless, 1, MOST_STEPS)
    options: dict[str, Any] = {"task": task, "seed": seed, "settings": settings, "config": config}
    name, player = load_player(rig, *controllers, progress=progress, **options)
    with contextlib.closing(player):
        if steps is not None:
            player.run(steps)
            return player.summary()
        with served(name, player, port) as page, contextlib.suppress(KeyboardInterrupt):
            progress(f"The demo is at {page.url} (Ctrl-C ends it)")
            if browser:
                threading.Thread(target=webbrowser.open, args=[page.url], daemon=True).start()
            page.ended.result()
        return player.summary()
