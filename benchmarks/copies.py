"""How many near-duplicates are found, and how many distinct images are joined by mistake.

python -m benchmarks.copies [SET ...]

The set `cub` has all of CUB, which is large enough for the approximate search.
"""

import io
import sys
from collections.abc import Callable

import numpy as np
from PIL import Image

from benchmarks.small_sets import data_folder, small_sets
from keras_attr.curate.duplicates import find_copies, sketch

_COPIES_OF_EACH_KIND = 40


def _saved(picture: Image.Image, quality: int = 90) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def _cropped(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    """To 90% of each side, at a random place."""
    left, top = rng.uniform(0, 0.1, 2) * picture.size
    return picture.crop((left, top, left + 0.9 * picture.width, top + 0.9 * picture.height))


KINDS: dict[str, Callable[[Image.Image, np.random.Generator], bytes]] = {
    "Halved": lambda picture, _: _saved(picture.resize((picture.width // 2, picture.height // 2))),
    "JPEG quality 30": lambda picture, _: _saved(picture, 30),
    "Cropped": lambda picture, rng: _saved(_cropped(picture, rng)),
}


def main() -> None:
    sets, rng, rows = small_sets(), np.random.default_rng(0), {}
    cub = sorted(data_folder().glob("cub/CUB_200_2011/images/*/*"))
    print("| Set | " + " | ".join(KINDS) + " | Other images joined |")
    for name in sys.argv[1:] or sets:
        files = cub if name == "cub" else sets[name].paths
        paths = list({path.read_bytes(): path for path in files}.values())
        originals = rng.permutation(len(paths))[: _COPIES_OF_EACH_KIND * len(KINDS)]
        makers = np.repeat(np.array(list(KINDS.values())), _COPIES_OF_EACH_KIND)
        copies = [
            make(Image.open(paths[row]).convert("RGB"), rng)
            for row, make in zip(originals, makers, strict=True)
        ]
        pairs = {c[:2] for c in find_copies(np.array([sketch(one) for one in (*paths, *copies)]))}
        found = [(row, len(paths) + at) in pairs for at, row in enumerate(originals)]
        origin = np.concatenate([np.arange(len(paths)), originals])
        joined = {origin[row] for a, b in pairs if origin[a] != origin[b] for row in (a, b)}
        rows[name] = [*np.reshape(found, (len(KINDS), -1)).mean(axis=1), len(joined) / len(paths)]
        print(
            f"| {name} | " + " | ".join(f"{share:.1%}" for share in rows[name]) + " |", flush=True
        )
    means = np.mean(list(rows.values()), axis=0)
    print("| Mean | " + " | ".join(f"{share:.1%}" for share in means) + " |")


if __name__ == "__main__":
    main()
