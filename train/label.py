"""Opens the workbench: a local page to add, find and label images, and to export a model.

python -m train.label my_photos
"""

import argparse
import contextlib
import dataclasses
import os
import sys
import webbrowser
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock

from input_pipelines.folders import ReadOptions, index_folder
from input_pipelines.folders.unpacking import answers_file
from input_pipelines.packed.spool import SPOOL
from input_pipelines.tables.writing import to_csv
from keras_attr import recipes
from keras_attr.errors import InputError
from keras_attr.names import counted, printable
from train.commands import console
from train.commands.console import not_a_formula, require_serve_extra
from train.commands.flags import add_backbone_flag, add_cache_flag, add_recipe_flag
from train.curation.advice import Advice
from train.curation.answers import Answers, Change
from train.curation.encoding import PileEncoder
from train.curation.export_job import ExportJob
from train.curation.pile import Pile
from train.curation.sheet import LABEL, TAGS, YES, Sheet
from train.curation.workbench import Workbench

__all__ = ["Card", "label", "suggest"]

PathLike = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Card:
    """`suggested` is a class, or tags with `; ` between them."""

    image: str
    suggested: str | None
    label: str | None = None


def suggest(
    folder: PathLike,
    count: int,
    *,
    label_column: str | Sequence[str] = (),
    backbone: str | None = None,
    cache_dir: PathLike | None = None,
) -> list[Card]:
    """The images most worth labelling next, with the model's guess once there are two classes."""
    if count < 1:
        raise InputError(f"--suggest must be at least 1. Received: {count}")
    SPOOL.cache = Path(cache_dir) if cache_dir else None
    pile = Pile(Path(folder))
    sheet = _answers(pile, label_column).read()
    question, encoded = _first_question(sheet), pile.encode_all(_encoder(backbone, cache_dir))
    advice, cards = Advice(encoded, sheet, question, pile.random_order), []
    for image, guess, _ in advice.questions(count, with_checks=False):
        tags = "; ".join(tag for tag, cell in guess.items() if cell == YES)
        cards.append(Card(image, tags or None if question == TAGS else guess.get(question)))
    return cards


def label(
    folder: PathLike,
    port: int = 8502,
    *,
    labels_from_folders: bool = False,
    label_column: str | Sequence[str] = (),
    backbone: str | None = None,
    cache_dir: PathLike | None = None,
    recipe: str = "tuned",
) -> None:
    """Does what `keras-attr label` does, until the process is interrupted."""
    require_serve_extra()
    from train.web import hosting
    from train.web.labelling_app import Labelling

    SPOOL.cache = Path(cache_dir) if cache_dir else None
    pile = Pile(Path(folder), may_be_empty=True)
    answers = _answers(pile, label_column)
    with _only_one_page(answers.path), hosting.listen("127.0.0.1", port) as listener:
        answers.read()
        if labels_from_folders:
            _take_class_folders(pile.folder, answers)
        options = {"backbone": backbone, "cache_dir": os.fspath(cache_dir) if cache_dir else None}
        options["recipe"] = recipes.checked(recipe)
        encoder, address = _encoder(backbone, cache_dir, False), hosting.address_of(listener)
        with Workbench(pile, answers, encoder, ExportJob(pile.folder, options)) as bench:
            purpose = f"label {counted(len(pile.names), 'image')}" if pile.names else "add images"
            print(f"Open {address}/ to {purpose}.")
            print(f"Answers go to {printable(answers.path)}. Ctrl-C stops.", flush=True)
            if sys.stdout.isatty() and (sys.platform != "linux" or os.environ.get("DISPLAY")):
                webbrowser.open(address)
            hosting.run(Labelling(bench).app(), listener)


def _answers(pile: Pile, label_column: str | Sequence[str]) -> Answers:
    columns = [label_column] if isinstance(label_column, str) else label_column
    return Answers(pile.folder, pile.paths, answers_file(pile.folder), columns)


def _first_question(sheet: Sheet) -> str:
    """Returns the first question that has an answer."""
    return max(sheet.questions, key=lambda question: any(sheet.columns_of(question).values()))


def _encoder(
    backbone: str | None, cache_dir: PathLike | None, progress: bool = True
) -> PileEncoder:
    console.quieten_tensorflow()
    return PileEncoder(backbone, Path(cache_dir) if cache_dir else None, progress).open()


@contextlib.contextmanager
def _only_one_page(table: Path) -> Iterator[None]:
    folder = table.parent
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {table.name} in {folder}.")
    try:
        with filelock.FileLock(folder / f".{table.stem}.lock", blocking=False):
            yield
    except filelock.Timeout:
        raise InputError(f"Another `keras-attr label` is using {folder}. Open its page.") from None


def _take_class_folders(folder: Path, answers: Answers) -> None:
    """Fills in labels from the class folders, and keeps the existing answers."""
    options = ReadOptions(from_folders=True, kind="classes")
    index = index_folder(folder, dataclasses.replace(options, labels_optional=True))
    if not index.has_class_folders:  # Another tool's table, or boxes, may stand in for them.
        index = index_folder(folder, dataclasses.replace(options, from_folders=False))
    pairs = zip(index.names, index.labels.class_of_each(), strict=True)
    column = next(iter(answers.read().classes), LABEL)
    answers.change([Change(image, None, name, column) for image, name in pairs if name], column)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("keras-attr label", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add(
        "folder",
        type=Path,
        metavar="DIR",
        help="images, in any sub-folders, or an archive; it may be empty",
    )
    add("--port", type=int, default=8502, metavar="N", help="0 takes a free one")
    add("--suggest", type=int, metavar="N", help="print N images to label, and open no page")
    add(
        "--labels-from-folders",
        action="store_true",
        help="start from the sub-folders as classes, or else from another tool's labels",
    )
    add(
        "--label-column",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="the columns of your own labels.csv that hold labels",
    )
    add_recipe_flag(parser, "of the model that Export makes; default: tuned")
    add_backbone_flag(parser)
    add_cache_flag(parser)
    flags = parser.parse_args(argv)
    if flags.suggest is not None and flags.labels_from_folders:
        parser.error("--suggest reads labels.csv alone. --labels-from-folders needs the page")
    shared = {name: getattr(flags, name) for name in ("label_column", "backbone", "cache_dir")}

    def command() -> None:
        if flags.suggest is None:
            return label(
                flags.folder,
                flags.port,
                labels_from_folders=flags.labels_from_folders,
                recipe=flags.recipe,
                **shared,
            )
        cards = suggest(flags.folder, flags.suggest, **shared)
        rows = [(not_a_formula(card.image), card.suggested or "") for card in cards]
        print(to_csv([("image", "suggested"), *rows]), end="")

    return console.run_command(command)


if __name__ == "__main__":
    console.run_program(main)
