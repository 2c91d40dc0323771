"""Finds the images of a folder that are like an example, or that some words describe.

    keras-attr search my_pile --like bottle.jpg
    keras-attr search my_pile "crushed can"

CSV has the columns `image` and `score`. A score ranks one search's results, and is no
probability. The examples themselves are not listed.
"""

import dataclasses
import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from input_pipelines.tables.writing import to_csv
from keras_attr.curate.choosing import Chooser
from keras_attr.curate.searching import best_first, likeness_to
from keras_attr.errors import InputError, UnreadableImage
from keras_attr.features.stored import joined
from keras_attr.names import content_digest, printable
from keras_attr.preprocessing.files import inspect
from train.commands import console
from train.commands.console import not_a_formula
from train.commands.flags import add_backbone_flag, add_cache_flag
from train.commands.parsers import documented_parser
from train.curation.encoding import PileEncoder
from train.curation.pile import Pile

__all__ = ["Match", "search"]

PathLike = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Match:
    """`image` leads from the folder. Scores rank one search's results, and are no probabilities."""

    image: str
    score: float


def search(
    folder: PathLike,
    words: str | None = None,
    *,
    like: PathLike | Sequence[PathLike] = (),
    top_k: int = 10,
    backbone: str | None = None,
    cache_dir: PathLike | None = None,
) -> list[Match]:
    """Does what `keras-attr search` does. The best come first, without the examples themselves."""
    paths = [Path(path) for path in ([like] if isinstance(like, str | os.PathLike) else like)]
    if bool(words and words.strip()) == bool(paths):
        raise InputError("Give either some words, or --like IMAGE.")
    if top_k < 1:
        raise InputError(f"--top-k must be at least 1. Received: {top_k}")
    pile = Pile(Path(folder))
    examples = [_example(path, pile.folder) for path in paths]
    console.quieten_tensorflow()
    encoder = PileEncoder(backbone, Path(cache_dir) if cache_dir else None)
    names, scores = (
        _by_examples(pile, encoder, examples) if paths else _by_words(pile, encoder, words)
    )
    return [Match(names[row], float(scores[row])) for row in best_first(scores, top_k)]


def _example(path: Path, folder: Path) -> bytes:
    """Reads an example, whose path may also be relative to the folder, as a search prints it."""
    found = next((candidate for candidate in (path, folder / path) if candidate.is_file()), None)
    if not found:
        raise InputError(f"--like: there is no file {path}.")
    content = found.read_bytes()
    try:
        inspect(content)
    except UnreadableImage as error:
        raise InputError(f"--like: {found} cannot be read: {error}") from error
    return content


def _by_examples(
    pile: Pile, encoder: PileEncoder, examples: list[bytes]
) -> tuple[list[str], np.ndarray]:
    encoded = pile.encode_all(encoder)
    given = {content_digest(content): content for content in examples}
    row_of = {digest: row for row, digest in enumerate(encoded.digests)}
    views = [encoded.views]
    for digest in sorted(given.keys() - row_of.keys()):  # These join the pile for the search.
        row_of[digest] = len(row_of)
        views.append(encoder.views_of(given[digest], encoded.embedder))
    rows = [row_of[digest] for digest in given]
    scores = likeness_to(rows, Chooser(joined(views)).graph())
    names = sorted(name for name, row in encoded.rows.items() if encoded.digests[row] not in given)
    return names, scores[[encoded.rows[name] for name in names]]


def _by_words(pile: Pile, encoder: PileEncoder, words: str | None) -> tuple[list[str], np.ndarray]:
    digests = dict(pile.readable(pile.names))
    if not digests:
        raise InputError(f"None of the images in {pile.folder} is readable.")
    names = list(digests)
    image_vectors = encoder.image_vectors(np.array(list(digests.values())), pile.reader(names))
    return names, image_vectors @ encoder.text_vector(words or "")


def main(argv: Sequence[str] | None = None) -> int:
    parser = documented_parser("search", __doc__)
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a folder of images, in any sub-folders")
    add(
        "words",
        nargs="*",
        metavar="WORDS",
        help="what to look for; this downloads SigLIP (about 750 MB) once",
    )
    add(
        "--like",
        type=Path,
        action="append",
        default=[],
        metavar="IMAGE",
        help="an example, also from outside the folder; may be repeated",
    )
    add("--top-k", type=int, default=10, metavar="N", help="how many to list; default: 10")
    add(
        "--format",
        choices=("table", "csv", "json"),
        default="table",
        help="how to print the result; default: table",
    )
    add_backbone_flag(parser)
    add_cache_flag(parser)
    flags = vars(parser.parse_intermixed_args(argv))
    form, flags["words"] = flags.pop("format"), " ".join(flags["words"])

    def report() -> None:
        matches = search(**flags)
        if form == "json":
            print(json.dumps([dataclasses.asdict(match) for match in matches], indent=2))
        elif form == "csv":
            rows = [(not_a_formula(match.image), round(match.score, 4)) for match in matches]
            print(to_csv([("image", "score"), *rows]), end="")
        else:
            print("Score  Image")
            for match in matches:
                print(f"{match.score:5.2f}  {printable(match.image)}")

    return console.run_command(report)


if __name__ == "__main__":
    console.run_program(main)
