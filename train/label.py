"""Opens the workbench: a local page to add, find and label images, and to export a model.

    keras-attr label my_photos
    keras-attr label my_cells --task boxes

Labels go to `labels.csv` in the folder, boxes to `drawn_boxes.json`, and masks to
`painted_masks`. `keras-attr run` reads all three. No image is moved or changed.
"""

import contextlib
import dataclasses
import os
import sys
import webbrowser
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock

from input_pipelines.boxes.drawn import DRAWN_BOXES
from input_pipelines.folders import ReadOptions, index_folder
from input_pipelines.folders.unpacking import answers_file
from input_pipelines.masks.painted import CLASS_LIST
from input_pipelines.packed.spool import SPOOL
from input_pipelines.tables.writing import to_csv
from keras_attr import recipes
from keras_attr.errors import InputError
from keras_attr.names import counted, printable
from train.commands import console
from train.commands.console import not_a_formula, require_serve_extra
from train.commands.flags import add_backbone_flag, add_cache_flag, add_recipe_flag
from train.commands.parsers import documented_parser
from train.curation.advice import Advice
from train.curation.answers import Answers, Change
from train.curation.encoding import PileEncoder
from train.curation.export_job import ExportJob
from train.curation.pile import Pile
from train.curation.sheet import LABEL, TAGS, YES, Sheet
from train.curation.workbench import Workbench
from train.drawing.marks import DRAWN_TASKS

__all__ = ["Card", "label", "suggest"]

PathLike = str | os.PathLike[str]

_TASKS = ("classes", "tags", "numbers", "defects", *DRAWN_TASKS)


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
    task: str | None = None,
) -> None:
    """Does what `keras-attr label` does, until the process is interrupted."""
    require_serve_extra()
    from train.web import hosting
    from train.web.drawing_app import DrawingPages
    from train.web.labelling_app import Labelling

    SPOOL.cache = Path(cache_dir) if cache_dir else None
    pile, task = _pile_and_task(Path(folder), task, labels_from_folders)
    is_drawn = task in DRAWN_TASKS
    answers = _answers(pile, label_column)
    with _only_one_page(answers.path), hosting.listen("127.0.0.1", port) as listener:
        answers.read()
        if labels_from_folders:
            _take_class_folders(pile.folder, answers)
        options = {"backbone": backbone, "cache_dir": os.fspath(cache_dir) if cache_dir else None}
        options["recipe"] = recipes.checked(recipe)
        encoder, address = _encoder(backbone, cache_dir, False), hosting.address_of(listener)
        export, saved_in = ExportJob(pile.folder, options), answers.path
        pages = DrawingPages(pile, export, encoder.backbone)
        if task and is_drawn:  # So that faulty files of marks are named at once.
            saved_in = pages.drawing(task).status()["saved_in"]
        question, can_draw = None if is_drawn else task, pile.takes_images
        with Workbench(pile, answers, encoder, export, task=question, can_draw=can_draw) as bench:
            purpose = f"label {counted(len(pile.names), 'image')}" if pile.names else "add images"
            print(f"Open {address}/ to {purpose}.")
            print(f"Answers go to {printable(saved_in)}. Ctrl-C stops.", flush=True)
            if sys.stdout.isatty() and (sys.platform != "linux" or os.environ.get("DISPLAY")):
                webbrowser.open(address)
            routes = pages.routes() if can_draw else ()
            home = f"/draw?task={task}" if is_drawn else ""
            hosting.run(Labelling(bench, routes, home).app(), listener)


def _pile_and_task(folder: Path, task: str | None, has_labels: bool) -> tuple[Pile, str | None]:
    """Without a task, a folder that has boxes or masks and no table of labels goes on with them."""
    if task not in (None, *_TASKS):
        raise InputError(f"The task is one of {', '.join(_TASKS)}. Received: {task!r}")
    if task in DRAWN_TASKS and has_labels:
        raise InputError(f"--labels-from-folders gives classes, and cannot start {task}.")
    is_free = not (task or has_labels or answers_file(folder).exists())
    found = _regions_in(folder) if is_free and folder.is_dir() else None
    pile = Pile(folder, may_be_empty=True, whole_images=(task or found) in DRAWN_TASKS)
    if pile.takes_images or (task or found) not in DRAWN_TASKS:
        return pile, task or found
    if task:
        raise InputError(f"Drawing needs a folder of image files. Unpack {folder} first.")
    return Pile(folder, may_be_empty=True), None


def _regions_in(folder: Path) -> str | None:
    own = {"boxes": folder / DRAWN_BOXES, "masks": folder / CLASS_LIST}
    if begun := [task for task, path in own.items() if path.exists()]:
        return begun[0]
    try:
        kind = index_folder(folder, ReadOptions(allow_missing=True)).labels.kind
    except InputError:  # Most piles have no labels at all.
        return None
    return kind if kind in DRAWN_TASKS else None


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
    parser = documented_parser("label", __doc__)
    add = parser.add_argument
    add(
        "folder",
        type=Path,
        metavar="DIR",
        help="images, in any sub-folders, or an archive; it may be empty",
    )
    add(
        "--task",
        choices=_TASKS,
        help="what to label first; default: what the folder has already, or else classes",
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
    if flags.suggest is not None and flags.task:
        parser.error("--suggest follows what labels.csv holds. --task needs the page")
    shared = {name: getattr(flags, name) for name in ("label_column", "backbone", "cache_dir")}

    def command() -> None:
        if flags.suggest is None:
            return label(
                flags.folder,
                flags.port,
                labels_from_folders=flags.labels_from_folders,
                recipe=flags.recipe,
                task=flags.task,
                **shared,
            )
        cards = suggest(flags.folder, flags.suggest, **shared)
        rows = [(not_a_formula(card.image), card.suggested or "") for card in cards]
        print(to_csv([("image", "suggested"), *rows]), end="")

    return console.run_command(command)


if __name__ == "__main__":
    console.run_program(main)
