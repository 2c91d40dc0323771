"""Both browsers turn an image as `predict` does, whatever its format and orientation."""

import base64
import importlib.resources
import json

import numpy as np
import pytest

from keras_attr.preprocessing import files, load_image
from tests import clients
from tests.image_formats import exif
from tests.slow.test_preprocessing import BROKEN_METADATA, ORIENTATIONS, RGB, TURNED
from tests.support import encoded

SIZE = 8
IN_BROWSERS = TURNED | {"avif": lambda n: encoded(RGB, "AVIF", exif=exif(n), quality=95)}
# For each file: what a model gets, the image's size, and the picture under a model's boxes.
SCRIPT = """async ([texts, side]) => {
  const { pixelsOf, canvasOf } = await import("/alone.pixels.js");
  const { overlaid } = await import("/serve.regions.js");
  const seen = [];
  for (const text of texts) {
    const file = new Blob([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))]);
    const { size } = await canvasOf(file, [side, side]);
    const drawn = await (await overlaid(file, { size: [720, 9] }, {})).convertToBlob();
    seen.push([[...(await pixelsOf(file, side))], size, [...(await pixelsOf(drawn, side))]]);
  }
  return JSON.stringify(seen);
}"""


@pytest.fixture(params=["browser", "firefox"])
def run_script(request):
    browser = request.getfixturevalue(request.param)
    with clients.hosted(importlib.resources.files("train.web") / "static") as address:
        if request.param == "firefox":
            browser.open(address)
            yield lambda given: browser.evaluate(f"({SCRIPT})(args[0])", given)
            return
        with browser.new_page() as page:
            page.goto(address)
            yield lambda given: page.evaluate(SCRIPT, given)


def test_every_format_is_upright_in_all_eight_orientations(run_script):
    contents = {f"{kind} {n}": make(n) for kind, make in IN_BROWSERS.items() for n in ORIENTATIONS}
    contents |= BROKEN_METADATA
    texts = [base64.b64encode(content).decode() for content in contents.values()]
    wrong = []
    for (name, content), seen in zip(
        contents.items(), json.loads(run_script([texts, SIZE])), strict=True
    ):
        pixels, size, drawn = seen
        wanted = load_image(content, SIZE).ravel()
        # Decoders differ a little at a coloured edge. A wrong turn differs by 40 or more.
        gaps = [np.abs(np.subtract(own, wanted)).mean() for own in (pixels, drawn)]
        if max(gaps) > 8 or tuple(size) != files.decode(content).shape[1::-1]:
            wrong.append(name)
    assert not wrong, ", ".join(wrong)
