"""Checks a page with axe-core."""

import importlib.resources

from axe_playwright_python.sync_playwright import Axe

AXE = importlib.resources.files("axe_playwright_python") / "axe.min.js"
SCHEMES = ("light", "dark")


def described(scheme, violations):
    return [
        f"{scheme}: {rule['id']}: {node['html'][:200]}"
        for rule in violations
        for node in rule["nodes"]
    ]


def findings(page):
    """All that axe-core finds on a Chromium page as it stands, in light and in dark."""
    found = []
    for scheme in SCHEMES:
        page.emulate_media(color_scheme=scheme)
        found += described(scheme, Axe().run(page).response["violations"])
    page.emulate_media(color_scheme="null")
    return found
