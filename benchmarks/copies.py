"""How many near-duplicates are found, and how many distinct images are joined by mistake."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image

from benchmarks import harness, internals, sets

_COPIES_OF_EACH_KIND = 40
# One generator runs through all the sets.
_RNG = np.random.default_rng(0)


def _saved(picture: Image.Image, quality: int = 90) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def _cropped(picture: Image.Image) -> Image.Image:
    """To 90% of each side, at a random place."""
    left, top = _RNG.uniform(0, 0.1, 2) * picture.size
    return picture.crop((left, top, left + 0.9 * picture.width, top + 0.9 * picture.height))


_KINDS: dict[str, Callable[[Image.Image], bytes]] = {
    "halved": lambda picture: _saved(picture.resize((picture.width // 2, picture.height // 2))),
    "JPEG quality 30": lambda picture: _saved(picture, 30),
    "cropped": lambda picture: _saved(_cropped(picture)),
}


def one_draw(name: str, _: int) -> harness.Scores:
    paths = list({path.read_bytes(): path for path in sets.classified(name).paths}.values())
    kinds = np.repeat(list(_KINDS), _COPIES_OF_EACH_KIND)
    originals = _RNG.permutation(len(paths))[: len(kinds)]
    copies = [
        _KINDS[kind](Image.open(paths[row]).convert("RGB"))
        for row, kind in zip(originals, kinds, strict=True)
    ]
    sketches = [*map(internals.sketch, paths), *map(internals.sketch, copies)]
    pairs = {copy[:2] for copy in internals.copies(sketches)}
    found = np.array([(row, copy) in pairs for copy, row in enumerate(originals, len(paths))])
    origin = np.concatenate([np.arange(len(paths)), originals])
    joined = {origin[row] for a, b in pairs if origin[a] != origin[b] for row in (a, b)}
    scores = {kind: 100 * found[kinds == kind].mean() for kind in _KINDS}
    return scores | {"other images joined": 100 * len(joined) / len(paths)}


if __name__ == "__main__":
    harness.report(harness.parser(__doc__, sets.EVERYDAY, draws=1).parse_args(), one_draw)
