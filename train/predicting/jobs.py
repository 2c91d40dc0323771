"""The three things that `predict` can be asked about: files, growing folders and a live source."""

import argparse
import contextlib
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from input_pipelines.live import LiveSource
from input_pipelines.shots import Source, batches_of, shots_of, sources_in
from keras_attr.answers import Prediction
from keras_attr.drift import LEAST_IMAGES
from keras_attr.errors import InputError
from keras_attr.exported_model import ExportedModel
from keras_attr.heads.corrections import parse_corrections
from keras_attr.kinds import KINDS
from keras_attr.names import counted, printable
from keras_attr.progress import SECONDS_UNSHOWN, progress_bar
from keras_attr.store import versions
from train.commands.exports import read_manifest
from train.curation.sorting import check_destination, sort_into
from train.predicting import formats
from train.predicting.answering import (
    BATCH_IMAGES,
    Answer,
    Answerer,
    DriftAlarm,
    explained,
    short_stem,
    warn_of_unreadable,
)
from train.predicting.coco import Coco
from train.predicting.drawing import Drawings
from train.predicting.mask_files import MaskFiles
from train.predicting.output import Output, redirected_file

_LOG = logging.getLogger(__name__)


def answer_files(flags: argparse.Namespace) -> None:
    """Answers for the images, folders, archives and clips as they are now."""
    sources = _sources(flags)
    answerer, has_clips = _answerer(flags), any(source.is_clip for source in sources)
    if flags.sort_into and "labels" not in answerer.kind.outputs:
        raise InputError(
            f"--sort-into needs a model with labels, and this one gives {answerer.kind.labels}."
        )
    drift = answerer.model.drift_watch() if has_clips or len(sources) >= LEAST_IMAGES else None
    output = Output(_format(flags, answerer, ["seconds"] * has_clips), flags.out)
    shots = shots_of(sources, 1 if flags.every is None else flags.every)
    # Rows on the terminal show the progress themselves.
    shown = bool(flags.out) or not sys.stdout.isatty()
    total = 0 if has_clips else len(sources)
    bar = progress_bar("predict", total, "image", shown=shown, delay=SECONDS_UNSHOWN)
    unwritten, to_sort = list[Answer](), list[Prediction]()
    count, skipped, has_nearest = 0, 0, False
    with _drawing(flags, answerer) as drawings, contextlib.closing(output), bar:
        for batch in batches_of(shots, 1 if flags.explain else BATCH_IMAGES):
            answers = answerer(batch, drift)
            count, skipped = count + len(answers), skipped + warn_of_unreadable(answers)
            if flags.explain and not answers[0].prediction.error:
                path = Path(batch[0].name)
                picture = flags.explain / f"{count}-{short_stem(path)}.png"
                answers[0].more |= explained(answerer.model, path, picture)
                has_nearest |= bool(answers[0].more["nearest"])
            if drawings:
                drawings.add(answers)
            if flags.sort_into:
                to_sort += (answer.prediction for answer in answers)
            unwritten += answers
            if skipped < count:  # Without any readable image there is no output.
                output.write(unwritten)
                unwritten.clear()
            bar.update(len(answers))
    if skipped == count:
        raise InputError("None of the images is readable.")
    if skipped:
        _LOG.warning("%d of %d images were skipped.", skipped, count)
    if drift and drift.verdict().state == "drifted":
        _LOG.warning("%s", drift.verdict().message)
    if flags.explain and not has_nearest:
        _LOG.info(
            "The most similar training images are not shown. An export holds no pictures, and this "
            "machine's cache has none of this model's."
        )
    if flags.sort_into:
        sort_into(flags.sort_into, [source.path for source in sources], to_sort, link=flags.link)


def watch_folders(flags: argparse.Namespace) -> None:
    """Answers for the images that the folders have and get, until Ctrl-C."""
    from train.predicting.journal import FileJournal, Journal
    from train.predicting.watching import Watcher

    folders = list(map(Path, flags.sources))
    for folder in folders:
        if not folder.is_dir():
            fault = "is a file" if folder.exists() else "does not exist"
            raise InputError(f"--watch needs a folder, and {folder} {fault}.")
    answerer, file = _answerer(flags), flags.out or redirected_file()
    format = _format(flags, answerer, [])
    settings = {
        "folder": sorted(map(os.path.realpath, folders)),
        "model": os.path.realpath(versions.model_folder(answerer.model.path)),
        "--format": flags.format,
        "--top-k": flags.top_k,
        "--draw": flags.draw and os.path.realpath(flags.draw),
        "--masks": flags.masks and os.path.realpath(flags.masks),
    }
    with contextlib.ExitStack() as stack:
        if file:
            journal: Journal = FileJournal(file, format.header, settings, may_append=not flags.out)
        else:
            journal = Journal(format.header)
        stack.callback(journal.close)
        drawings = stack.enter_context(_drawing(flags, answerer))
        watcher = Watcher(folders, answerer, format, journal, drawings, flags.patience)
        stack.callback(watcher.close)
        with contextlib.suppress(KeyboardInterrupt):
            _LOG.info("Watching %s. Ctrl-C stops it.", printable(", ".join(flags.sources)))
            if not file:
                _LOG.info(
                    "With --out FILE, a later start would skip the files that have been answered."
                )
            elif earlier := len(journal):
                _LOG.info("%s already has the answers for %s.", file, counted(earlier, "file"))
            watcher.start()
            while True:
                watcher.poll()
        watcher.drift.check()
        _LOG.info("Stopped after %s.", counted(watcher.answered, "image"))
        if waiting := len(watcher.waiting):
            _LOG.info("The next start will answer %s that had to wait.", counted(waiting, "file"))


def follow_live(flags: argparse.Namespace, address: str) -> None:
    """Answers for a camera or a stream, until it ends or until Ctrl-C."""
    source = LiveSource(address, flags.every, flags.patience, is_endless=flags.watch)
    answerer = _answerer(flags)
    output = Output(_format(flags, answerer, ["seconds", "time"]), flags.out)
    drift, count, ending = DriftAlarm(answerer.model), 0, "The stream ended"
    with _drawing(flags, answerer) as drawings, contextlib.closing(output):
        try:
            _LOG.info("Reading %s. Ctrl-C stops it.", source.name)
            with contextlib.closing(source.shots()) as shots:
                for shot in shots:
                    answers = answerer([shot], drift.watch_for(1))
                    if drawings:
                        drawings.add(answers)
                    output.write(answers)
                    count += 1
            if not count:
                raise InputError(f"{source.name} sent no frames that can be decoded.")
        except KeyboardInterrupt:
            ending = "Stopped"
    drift.check()
    _LOG.info("%s after %s.", ending, counted(count, "answer"))
    if source.dropped:
        _LOG.info("It dropped %s to keep up.", counted(source.dropped, "frame"))


def _sources(flags: argparse.Namespace) -> list[Source]:
    given, files_only = list(map(Path, flags.sources)), bool(flags.sort_into or flags.explain)
    sources = [source for path in given for source in sources_in(path, files_only)]
    if flags.sort_into:
        check_destination(flags.sort_into, given)
    for drawn in (*_drawn_inside(flags.draw, given), *_drawn_inside(flags.masks, given)):
        sources = [source for source in sources if not source.path.is_relative_to(drawn)]
    return sources


def _drawn_inside(folder: Path | None, given: Sequence[Path]) -> list[Path]:
    """Returns the folder of drawings as a sub-folder of each given folder that holds it."""
    if not folder:
        return []
    holders = [path for path in given if folder.resolve().is_relative_to(path.resolve())]
    return [path / folder.resolve().relative_to(path.resolve()) for path in holders]


def _answerer(flags: argparse.Namespace) -> Answerer:
    corrections = parse_corrections(flags.correct)
    model = ExportedModel(flags.model, engine=flags.engine)
    kind = KINDS[read_manifest(model.path).kind]
    if flags.format == "coco" and not kind.amounts:
        raise InputError(f"--format coco needs a model of boxes or masks. This one {kind.purpose}.")
    if flags.explain and kind.amounts:
        raise InputError(f"A model of {kind.id} has no --explain. --draw shows its answers.")
    if not flags.masks:
        return Answerer(model, flags.top_k, flags.unknown_threshold, corrections)
    if "mask" not in kind.outputs:
        raise InputError(f"--masks needs a model of masks. This one {kind.purpose}.")
    if flags.watch and _drawn_inside(flags.masks, list(map(Path, flags.sources))):
        raise InputError("--masks needs a folder outside those that are watched.")
    files = MaskFiles(flags.masks, model.classes)
    return Answerer(model, flags.top_k, flags.unknown_threshold, corrections, files.add)


def _format(flags: argparse.Namespace, answerer: Answerer, columns: list[str]) -> formats.Format:
    if flags.format == "table":
        return formats.Table(answerer.wording, with_errors=flags.watch)
    if flags.format == "csv":
        columns += ["drawn"] * bool(flags.draw) + ["mask_file"] * bool(flags.masks)
        return formats.Csv(answerer.kind, flags.top_k or 1, columns, answerer.model.classes)
    if flags.format == "coco":
        return Coco(answerer.model.classes)
    return formats.Json() if flags.format == "json" else formats.JsonLines()


@contextlib.contextmanager
def _drawing(flags: argparse.Namespace, answerer: Answerer) -> Iterator[Drawings | None]:
    if not flags.draw:
        yield None
        return
    if _drawn_inside(flags.draw, list(map(Path, flags.sources))):
        _LOG.info("The images in %s are not answered, since drawings go there.", flags.draw)
    levels = read_manifest(answerer.model.path).pixel_levels
    drawings = Drawings(flags.draw, answerer.wording, levels, in_full=bool(flags.top_k))
    with contextlib.closing(drawings):
        yield drawings
        drawings.finish()
    _LOG.info("The drawings are in %s.", flags.draw)
