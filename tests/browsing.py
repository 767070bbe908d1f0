"""Headless Chromium, for the demo's tests and pictures."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium")
_FLAGS = [
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--enable-unsafe-swiftshader",
]
# WebGL runs on the CPU here, so it draws only when asked to, and its notice of that is hidden.
_SPARING = """
let waiting = new Map(), last = 0;
const frame = window.requestAnimationFrame.bind(window);
window.drawing = false;
for (const name of ["drawArrays", "drawElements", "drawArraysInstanced", "drawElementsInstanced"]) {
  const draw = WebGL2RenderingContext.prototype[name];
  WebGL2RenderingContext.prototype[name] = function (...given) {
    if (window.drawing) draw.apply(this, given);
  };
}
window.requestAnimationFrame = callback => (waiting.set(++last, callback), last);
window.cancelAnimationFrame = id => waiting.delete(id);
const turn = () => frame(time => {
  const due = waiting;
  waiting = new Map();
  setTimeout(turn, 150);
  due.forEach(callback => callback(time));
});
turn();
addEventListener("DOMContentLoaded", () => {
  const style = document.head.appendChild(document.createElement("style"));
  style.textContent = ".mantine-Notifications-root { display: none }";
});
"""


@contextlib.contextmanager
def chromium(width, height, scale=1):
    """A browser context in which `window.drawing = true` turns the 3D picture on."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        context = browser.new_context(
            viewport={"width": width, "height": height}, device_scale_factor=scale
        )
        context.add_init_script(_SPARING)
        context.set_default_timeout(120_000)
        yield context
        browser.close()
