"""Drives the system's Firefox, headless, through Mozilla's Marionette.

Playwright drives only its own build of Firefox. Tests take the `firefox` fixture:

    firefox.open(address, width=320)
    firefox.upload("#files", ["cat.png"])
    firefox.expect_texts(".decision", ["cat"])
    assert not firefox.findings()
"""

import contextlib
import shutil
import tempfile
import time
from pathlib import Path

from marionette_driver.marionette import Marionette

from tests.accessibility import AXE, SCHEMES, described

PROGRAM = shutil.which("firefox-esr") or shutil.which("firefox")
_SECONDS = 60
_SCHEME_PREFERENCE = {"dark": 0, "light": 1}
# Marionette's own profile turns off updates and telemetry. With no names and no proxy, whatever
# remains reaches nothing but the tests' servers, which have numeric addresses.
_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "gfx.webrender.software": True,
}


class Firefox:
    """One tab. Elements are named by CSS selectors, and `driver` has all else."""

    def __init__(self, driver, downloads):
        self.driver, self.downloads = driver, downloads

    def open(self, address, width=1100, height=750, scheme="light"):
        self.resize(width, height)
        self.set_scheme(scheme)
        self._in_the_browser("Services.console.reset()")
        self.driver.navigate(address)

    def resize(self, width, height):
        """Sets the page's size, since a window cannot be as narrow as a phone."""
        self.driver.set_window_rect(width=max(width, 600), height=height + 200)
        style = f"min-width: {width}px; max-width: {width}px; max-height: {height}px"
        self._in_the_browser("gBrowser.selectedBrowser.style.cssText = arguments[0]", style)
        self.until(f"innerWidth === {width} && innerHeight === {height}")

    def set_scheme(self, scheme):
        name = "layout.css.prefers-color-scheme.content-override"
        self.driver.set_pref(name, _SCHEME_PREFERENCE[scheme])

    def evaluate(self, expression, *args):
        """The value of JavaScript in the page, which may `await`, and may read `args`."""
        script = f"return (async (...args) => ({expression}))(...arguments)"
        return self.driver.execute_script(script, args, sandbox=None)

    def until(self, expression, *args):
        """Waits until JavaScript in the page gives a true value, and returns that."""
        return _wait(lambda: self.evaluate(expression, *args), bool, f"{expression} {args}")

    def texts(self, selector):
        script = "[...document.querySelectorAll(args[0])].map((one) => one.innerText.trim())"
        return self.evaluate(script, selector)

    def expect_texts(self, selector, wanted):
        _wait(lambda: self.texts(selector), lambda texts: texts == wanted, f"{selector}: {wanted}")

    def find(self, selector, text=""):
        """Waits for the first visible and enabled element that holds `text`."""
        script = """[...document.querySelectorAll(args[0])].find(
            (one) => one.checkVisibility() && !one.disabled && one.textContent.includes(args[1]))"""
        return self.until(script, selector, text)

    def click(self, selector, text=""):
        self.find(selector, text).click()

    def press(self, *keys):
        """Holds keys down together, such as `Keys.CONTROL, "z"`. `Keys` is Marionette's."""
        keyboard = self.driver.actions.sequence("key", "keyboard")
        for key in keys:
            keyboard.key_down(key)
        for key in reversed(keys):
            keyboard.key_up(key)
        keyboard.perform()

    def drag(self, *points, pointer="mouse"):
        """Through points (x, y) of the window, by "mouse" or "touch". One point is a click."""
        first, *rest = [(round(x), round(y)) for x, y in points]
        hand = self.driver.actions.sequence("pointer", pointer, {"pointerType": pointer})
        hand.pointer_move(*first).pointer_down()
        for point in rest:
            hand.pointer_move(*point, duration=20)
        hand.pointer_up().perform()

    def upload(self, selector, paths):
        """Chooses files in a file input, which may be hidden."""
        names = "\n".join(str(Path(path).resolve()) for path in paths)
        self.until("document.querySelector(args[0])", selector).send_keys(names)

    def downloaded(self, name):
        """Waits for a download, and takes its bytes."""
        file = self.downloads / name
        _wait(lambda: file.exists() and file.stat().st_size, bool, f"the download of {name}")
        content = file.read_bytes()
        file.unlink()
        return content

    def screenshot(self, path, full=False):
        Path(path).write_bytes(self.driver.screenshot(format="binary", full=full))

    def errors(self):
        """What the page's scripts have thrown since it was opened."""
        return self._in_the_browser("""
            return Services.console.getMessageArray()
              .filter((one) => one instanceof Ci.nsIScriptError && !one.flags)
              .filter((one) => /^(http|file|blob)/.test(one.sourceName))
              .map((one) => one.message)""")

    def findings(self):
        """All that axe-core finds on the page as it stands, in light and in dark."""
        self.driver.execute_script(AXE.read_text("utf-8"), sandbox=None)
        found = []
        for scheme in reversed(SCHEMES):
            self.set_scheme(scheme)
            self.until(f"matchMedia('(prefers-color-scheme: {scheme})').matches")
            found += described(scheme, self.evaluate("(await axe.run()).violations"))
        return found

    def _in_the_browser(self, script, *args):
        with self.driver.using_context(Marionette.CONTEXT_CHROME):
            return self.driver.execute_script(script, args)


@contextlib.contextmanager
def started():
    with tempfile.TemporaryDirectory() as scratch:
        downloads = Path(scratch, "downloads")
        driver = Marionette(
            bin=PROGRAM,
            app="fxdesktop",
            port=0,
            headless=True,
            workspace=scratch,
            gecko_log=scratch,
            prefs=_PREFERENCES | {"browser.download.dir": str(downloads)},
        )
        instance = driver.instance
        try:
            driver.start_session({"strictFileInteractability": False})
            driver.timeout.script = _SECONDS
            yield Firefox(driver, downloads)
        finally:
            driver.cleanup()
            # Or they would remove their folders again, noisily, as Python shuts down.
            instance.profile.restore = instance.runner.profile.restore = False


def _wait(look, is_right, wanted):
    deadline = time.monotonic() + _SECONDS
    while not is_right(seen := look()):
        assert time.monotonic() < deadline, f"Waited for {wanted}, and last saw {seen}."
        time.sleep(0.05)
    return seen
