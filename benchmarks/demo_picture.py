"""Make docs/images/demo.webp: the balancer's page, over the scenes of the other rigs.

It needs chromium.
"""

import contextlib
import io
import sys
import time

from measuring import ROOT
from PIL import Image, ImageDraw

from poise.api.demonstrating import load_player, served

sys.path.insert(0, str(ROOT / "tests"))
from browsing import chromium

WIDTH, HEIGHT, FINER = 1400, 790, 1.5
SCENE = {"x": 350, "y": 0, "width": 655, "height": HEIGHT}
# For each rig: the seconds to run, whether to kick it then, and the seconds to run after that.
SCRIPTS = {
    "balancer": (14.0, True, 0.4),
    "maglev": (1.0, False, 0.1),
    "maze": (2.0, False, 3.0),
    "arms": (1.0, False, 4.0),
    "pendulum": (6.0, True, 0.3),
}


def photograph(browser, rig, clip):
    before, kicked, after = SCRIPTS[rig]
    name, player = load_player(rig)
    session = player.session
    player.run(round(before / session.plant.period))
    if kicked:
        session.kick(1.0, next(iter(session.kicks)))
    player.paused, end = True, session.record.seconds + after
    with served(name, player, 0) as demo, contextlib.closing(browser.new_page()) as page:
        page.goto(f"{demo.url}?fixedDpr={FINER}")
        page.wait_for_selector("#status")
        while session.record.seconds < end - 1e-6:
            steps = session.record.steps
            player.ask(player.step)
            while session.record.steps == steps:
                time.sleep(0.01)
        page.wait_for_timeout(1500)
        page.evaluate("window.drawing = true")
        page.wait_for_timeout(3000)
        return Image.open(io.BytesIO(page.screenshot(clip=clip))).convert("RGB")


def main():
    first, *others = SCRIPTS
    width = WIDTH // len(others)
    height = width * SCENE["height"] // SCENE["width"]
    whole = Image.new("RGB", (WIDTH, HEIGHT + height))
    with chromium(WIDTH, HEIGHT, FINER) as browser:
        whole.paste(photograph(browser, first, None).resize((WIDTH, HEIGHT), Image.LANCZOS))
        for column, rig in enumerate(others):
            scene = photograph(browser, rig, SCENE).resize((width, height), Image.LANCZOS)
            pen = ImageDraw.Draw(scene)
            pen.text((12, 9), f"poise demo {rig}", "#343a40", font_size=15)
            pen.rectangle((-1, 0, width - 1, height), outline="#dee2e6")
            whole.paste(scene, (column * width, HEIGHT))
    ImageDraw.Draw(whole).rectangle((0, 0, WIDTH - 1, whole.height - 1), outline="#ced4da")
    (ROOT / "docs/images").mkdir(exist_ok=True)
    whole.save(ROOT / "docs/images/demo.webp", quality=92, method=6)


if __name__ == "__main__":
    main()
