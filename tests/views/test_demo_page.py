"""The demo in headless Chromium, and its server."""

import contextlib
import http.client
import io
import re
import socket
import time
from urllib.parse import urlsplit

import numpy as np
import pytest
from browsing import CHROMIUM, chromium
from PIL import Image
from playwright.sync_api import expect
from toys import Cart, Park
from viser import _viser
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import poise
from poise.api.demonstrating import load_player, served
from poise.views.demo.server import serving

pytestmark = pytest.mark.usefixtures("unoptimised")
_PATIENCE = 120
expect.set_options(timeout=1000 * _PATIENCE)


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("needs chromium")
    with chromium(1100, 700) as context:
        yield context


def until(condition):
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Tab:
    def __init__(self, browser, url):
        self.page, self.asked, self.errors = browser.new_page(), [], []
        self.page.on("request", lambda request: self.asked.append(request.url))
        self.page.on("websocket", lambda opened: self.asked.append(opened.url))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        # What the page's policy blocks is never requested, but is reported here.
        self.page.on("console", lambda x: x.type == "error" and self.errors.append(x.text))
        self.page.goto(f"{url}?fixedDpr=0.25")
        self.status, self.message = self.page.locator("#status"), self.page.locator("#message")
        expect(self.status).to_be_visible()

    def _row(self, label):
        return self.page.locator(f"xpath=//label[.='{label}']/../../..")

    def press(self, name, row=None):
        within = self._row(row) if row else self.page.locator("body")
        within.locator(f"xpath=.//button[.='{name}']").dispatch_event("click")

    def type(self, label, value):
        self._row(label).locator("input:not([type=hidden])").fill(str(value))

    def choose(self, label, option):
        self._row(label).locator("input:not([type=hidden])").dispatch_event("click")
        self.page.locator(f"[role=option][value='{option}']").dispatch_event("click")

    def plotted(self, title, condition, line=1):
        """Wait until the newest value `x` of a line in a plot meets a condition."""
        self.page.wait_for_function(
            f"""() => Object.values(window.__viserTestpoints.uplots).some(({{chart}}) =>
                chart.root.querySelector(".u-title").textContent.startsWith("{title}") &&
                (x => {condition})(chart.data[{line}].at(-1)))""",
            polling=100,
        )

    def step(self, player, times=1):
        for _ in range(times):
            steps = player.session.record.steps
            self.press("Step")
            until(lambda steps=steps: player.session.record.steps > steps)


@contextlib.contextmanager
def opened(browser, rig, *controllers, **options):
    """A paused demo in a tab, which must ask nothing of any other server and raise nothing."""
    name, player = load_player(rig, *controllers, **options)
    player.paused = True
    with contextlib.closing(player), served(name, player, 0) as demo:
        until(lambda: player.current)
        tab = Tab(browser, demo.url)
        tab.url = demo.url
        try:
            yield tab, player
        finally:
            tab.page.close()
        assert not demo.ended.done(), demo.ended.exception()
    remote = {urlsplit(url).netloc for url in tab.asked if not url.startswith(("blob:", "data:"))}
    assert (remote, tab.errors) == ({urlsplit(demo.url).netloc}, [])


def test_the_maglevs_ball_follows_the_setpoint_and_falls_under_manual_control(browser):
    with opened(browser, "maglev") as (tab, player):
        tab.type("setpoint (mm)", 11.5)
        until(lambda: player.session.held["setpoint"] > 0)
        tab.press("Play")
        expect(tab.status).not_to_contain_text("paused")
        until(lambda: player.session.time > 0.5)
        tab.plotted("gap (mm)", "Math.abs(x - 11.5) < 0.3")
        tab.choose("Controller", "manual")
        tab.type("voltage (V)", 0)
        until(lambda: player.session.record.endings["failed"])
        tab.plotted("voltage", "x == 0")


def test_the_pendulum_is_drawn_and_spins_when_kicked(browser):
    with opened(browser, "pendulum", "manual", settings={"gravity": 1e-6}) as (tab, player):
        speed = float(player.session.state().velocity)
        tab.press("+", row="spin")
        tab.step(player)
        tab.page.keyboard.press("f")
        tab.plotted("velocity (rad/s)", f"Math.abs(x - {speed + 1}) < 1e-3")
        expect(tab.status).to_contain_text("0.10 s")

        def rod_shows():
            middle = {"x": 360, "y": 0, "width": 340, "height": 700}
            picture = np.int32(Image.open(io.BytesIO(tab.page.screenshot(clip=middle))))
            return (picture[..., 0] > picture[..., 1] + 80).sum() > 200

        tab.page.evaluate("window.drawing = true")
        until(rod_shows)


def test_the_balancers_camera_shows_a_ball_whose_colour_is_changed(browser):
    def blue_pixels():
        return tab.page.evaluate(
            """() => {
                const image = document.querySelector("img[src^='blob:']");
                if (!image?.naturalWidth) return -1;
                const pen = new OffscreenCanvas(192, 192).getContext("2d");
                pen.drawImage(image, 0, 0);
                const all = pen.getImageData(0, 0, 192, 192).data;
                return all.filter((blue, k) => k % 4 == 2 && blue > all[k - 2] + 100).length;
            }"""
        )

    with opened(browser, "balancer", "manual") as (tab, player):
        tab.step(player)
        until(lambda: blue_pixels() == 0)
        tab.type("Type", "ball_hue=230")
        tab.press("Set")
        until(lambda: player.session.values["ball_hue"] == 230)
        tab.step(player)
        until(lambda: blue_pixels() > 100)


def test_a_new_maze_is_drawn_and_solved(browser):
    with opened(browser, "maze", "astar-pd", settings={"cells": 3}) as (tab, player):
        first = np.array(player.session.plant.pool["ground"])
        tab.press("New maze")
        expect(tab.status).to_contain_text("maze 2")
        assert (player.session.plant.pool["ground"] != first).any()
        tab.choose("Speed", "100x")
        tab.press("Play")
        until(lambda: player.session.record.endings["finished"])
        tab.plotted("tilt_rates", "x != 0")


def test_the_panda_moves_by_hand(browser):
    with opened(browser, "arms", "manual") as (tab, player):
        tab.type("displacement 1 (mm)", 10)
        until(lambda: player.manual.controller.commands["displacement"][0] > 0)
        tab.step(player, 3)
        tab.plotted("flange_velocity (m/s)", "x > 0.1")
        expect(tab.page.get_by_text("The controller sees")).to_be_visible()


def test_an_example_answers_a_slider_in_a_second_tab_after_the_first_is_closed(browser, root):
    with opened(browser, root / "examples/two_tanks.py", "manual") as (first, player):
        second = Tab(browser, first.url)
        first.type("left_pump (duty)", 0.9)
        first.step(player)
        second.plotted("left_pump", "Math.abs(x - 0.9) < 1e-6")
        first.page.close()
        second.choose("Speed", "20x")
        second.press("Play")
        second.plotted("left (m)", f"x > {player.session.state().left + 0.01}")
        second.page.close()
        steps = player.session.record.steps
        until(lambda: player.session.record.steps > steps + 5)


def test_a_rig_with_no_scene_outlives_a_controller_that_raises_and_text_stays_text(browser):
    class Bare(Cart):
        """A <b id="bold">cart</b> & {no} *scene*."""

        scene = poise.Rig.scene

    class Raising:
        def reset(self):
            pass

        def step(self):
            raise RuntimeError('<i id="slanted">no</i>')

    with opened(browser, Bare, Raising(), task=Park) as (tab, player):
        tab.press("Play")
        expect(tab.message).to_contain_text('RuntimeError: <i id="slanted">no</i>')
        expect(tab.page.locator("#about")).to_have_text(Bare.__doc__)
        assert tab.page.locator("#bold, #slanted").count() == 0
        expect(tab.status).to_have_text("manual · episode 1 · 0.00 s · paused")
        tab.type("load (N)", 0.1)
        until(lambda: player.session.values["load"] == 0.1)
        start = player.session.state().position
        tab.press("Play")
        tab.plotted("position (m)", f"x > {start + 0.02}")


def test_ctrl_c_ends_it_with_a_summary_and_frees_the_port():
    ports = []

    def interrupt(line):
        if found := re.search(r"http://127\.0\.0\.1:(\d+)", line):
            ports.append(int(found[1]))
            raise KeyboardInterrupt

    summary = poise.api.demo(Cart, "manual", task=Park, port=0, browser=False, progress=interrupt)
    assert (summary.episodes, summary.error) == (1, None)
    socket.create_server(("127.0.0.1", *ports)).close()


@pytest.fixture(scope="module")
def on_a_busy_port():
    with socket.create_server(("127.0.0.1", 0)) as busy, serving(busy.getsockname()[1]) as server:
        yield busy.getsockname()[1], server


def fetched(server, **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.get_port())) as link:
        link.request("GET", "/", headers=headers)
        response = link.getresponse()
        response.read()
        return response


def test_a_busy_port_gives_way_to_a_free_one_on_loopback(on_a_busy_port):
    busy, server = on_a_busy_port
    assert (server.get_host(), server.get_port() == busy) == ("127.0.0.1", False)
    assert fetched(server).status == 200


def test_only_the_demos_own_page_may_connect(on_a_busy_port):
    _, server = on_a_busy_port
    own = f"127.0.0.1:{server.get_port()}"
    connect(f"ws://{own}", origin=f"http://{own}", proxy=None).close()
    for origin in ("http://elsewhere.invalid", "http://127.0.0.1:1", "null"):
        with pytest.raises(InvalidStatus, match="403"):
            connect(f"ws://{own}", origin=origin, proxy=None)
    assert fetched(server, Host="elsewhere.invalid").status == 403
    policy = fetched(server).headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'self'")
    assert "frame-ancestors 'none'" in policy


def test_no_tunnel_is_opened_when_a_client_asks_for_one(on_a_busy_port, monkeypatch):
    monkeypatch.setattr(_viser, "ViserTunnel", lambda *given: pytest.fail("a tunnel was made"))
    assert on_a_busy_port[1].request_share_url() is None
