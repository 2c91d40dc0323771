"""Checks a page with axe-core."""

import importlib.resources

from axe_playwright_python.sync_playwright import Axe

AXE = importlib.resources.files("axe_playwright_python") / "axe.min.js"
SCHEMES = ("light", "dark")
_GRAVE = ("serious", "critical")


def described(scheme, violations):
    return [
        f"{scheme}: {rule['id']}: {node['html'][:200]}"
        for rule in violations
        for node in rule["nodes"]
    ]


def findings(page, impacts=None):
    """All that axe-core finds on a Chromium page as it stands, in light and in dark."""
    found = []
    for scheme in SCHEMES:
        page.emulate_media(color_scheme=scheme)
        rules = Axe().run(page).response["violations"]
        found += described(
            scheme, [one for one in rules if not impacts or one["impact"] in impacts]
        )
    page.emulate_media(color_scheme="null")
    return found


def grave_findings(page):
    return findings(page, _GRAVE)
