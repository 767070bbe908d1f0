"""The command that runs a rig live."""

from typing import Annotated

from cyclopts import Parameter

from poise import api
from poise.cli.common import Common
from poise.cli.printing import print_json, progress


def demo(
    rig: str,
    /,
    *controllers: str,
    headless: float | None = None,
    port: int = 8080,
    browser: Annotated[bool, Parameter(negative="--no-browser")] = True,
    seed: int = 0,
    common: Common = Common(),
) -> int:
    """Run a rig live in the browser: kick it, change it, and switch controllers.

    Args:
        rig: A built-in rig or a Python file.
        controllers: As for evaluate, or manual. The first starts: by default the shipped policy,
            or else the first baseline.
        headless: Take this many decisions with no page, and print a summary.
        port: On 127.0.0.1. If it is busy, a free one is used.
        browser: Open the page in the default browser.
        seed: Chooses the episodes.
    """
    progress(f"Loading {rig}")
    options = {"headless": headless, "port": port, "browser": browser, "seed": seed}
    summary = common.call(api.demo, rig, *controllers, progress=progress, **options)
    if common.json:
        print_json(summary.as_json())
    else:
        print(*summary.lines(), sep="\n")
    return int(headless is not None and summary.error is not None)
