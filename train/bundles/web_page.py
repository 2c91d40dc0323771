"""Static files that answer in the browser: the page of `serve`, with the ONNX file behind it."""

import importlib.resources
import json
from pathlib import Path

from keras_attr.export.onnx_file import onnx_file
from keras_attr.features.cache import checksum
from keras_attr.kinds import KINDS
from keras_attr.preprocessing.files import SUFFIXES
from keras_attr.reporting.confidence import Confidence
from keras_attr.store import versions
from keras_attr.store.version import Version
from train.bundles.browser_runtime import copy_runtime

_STATIC = importlib.resources.files("train.web") / "static"
_FILES = (
    *("style.css", "serve.css", "serve.page.js", "serve.view.js", "serve.files.js"),
    *("serve.heat.js", "serve.regions.js", "serve.words.js"),
    *("serve.orientation.js", "serve.upright.js"),
    *("alone.js", "alone.camera.js", "alone.worker.js", "alone.pixels.js"),
)
# A static host sets no headers, so the page itself forbids the browser to call elsewhere.
_POLICY = "default-src 'self'; img-src 'self' blob: data:; form-action 'none'; base-uri 'none'"
_HEAD = '<meta charset="utf-8">\n'


def write_web_page(version: Version, name: str, folder: Path, cache_dir: Path) -> None:
    copy_runtime(folder, cache_dir)
    for file in _FILES:
        (folder / file).write_bytes((_STATIC / file).read_bytes())
    (folder / "index.html").write_text(_page(), "utf-8")
    (folder / "model.onnx").write_bytes(onnx_file(version))
    about = _about(version, name) | {"stamp": checksum(folder / "model.onnx")}
    (folder / "model.json").write_text(json.dumps(about, indent=1), "ascii")


def _page() -> str:
    page, controls = ((_STATIC / name).read_text("utf-8") for name in ("serve.html", "alone.html"))
    policy = f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
    page = page.replace(_HEAD, _HEAD + policy).replace('src="serve.js"', 'src="alone.js"')
    return page.replace("  <!-- alone.html -->\n", controls)


def _about(version: Version, name: str) -> dict[str, object]:
    manifest = version.manifest
    return {
        "name": name,
        "version": versions.number(version.path) or 1,
        **manifest.for_pages(),
        "confidence": Confidence.of(manifest.run)._asdict(),
        "warning": manifest.warning,
        "size": manifest.image_size,
        "canvas": manifest.sizing.tiling and manifest.sizing.tiling.canvas,
        "top_k": KINDS[manifest.kind].top_k or len(manifest.classes),
        "suffixes": sorted(SUFFIXES),
    }
