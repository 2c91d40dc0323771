"""A pile and its answers, as the page sees them. Any thread may call it."""

import collections
import contextlib
import dataclasses
import threading
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from keras_attr.blas import on_one_blas_thread
from keras_attr.curate.searching import likeness_to
from keras_attr.errors import InputError, UnreadableImage
from keras_attr.names import name_key
from keras_attr.preprocessing.files import SUFFIXES, inspect
from train.curation import adding, browsing, watching
from train.curation.advice import Advice, Proposal
from train.curation.answers import Answers, Change
from train.curation.auditing import as_sentence
from train.curation.browsing import PileFilter
from train.curation.class_names import ClassNames, ClassNamesFile, Keys
from train.curation.encoding import PileEncoder
from train.curation.export_job import ExportJob
from train.curation.inspector import Inspector
from train.curation.label_names import checked_name
from train.curation.pile import Pile
from train.curation.run_arguments import run_arguments, why_no_export
from train.curation.sheet import DEFECTS, NUMBERS, Sheet
from train.curation.spot_checks import FEWEST_CHECKS
from train.curation.text_search import TextSearchIndex

Json = dict[str, Any]

_SCREEN = 12
_LONGEST_WORDS = 300
_MOST_RECEIPTS = 1000


class UnreadableTable(InputError):
    """The fault is in `labels.csv`, so the same answer can be saved once that is mended."""


@dataclasses.dataclass(frozen=True)
class Renaming:
    """A class's old and new names, and the number keys from before the change."""

    old: str
    new: str
    keys: Keys


class Workbench:
    def __init__(
        self,
        pile: Pile,
        answers: Answers,
        encoder: PileEncoder,
        export: ExportJob,
        *,
        task: str | None = None,
        can_draw: bool = False,
    ) -> None:
        """The page opens on a question of the kind `task`. `can_draw` offers boxes and masks."""
        self.can_draw, self._first_question = can_draw, task and answers.question_for(task)
        self.pile, self.export, self.folder = pile, export, str(pile.folder.resolve())
        self._answers, self._encoder = answers, encoder
        self._stop, self._lock = threading.Event(), threading.RLock()
        self._text_index = TextSearchIndex(pile, encoder, self._stop)
        self._advice: dict[str, tuple[object, Advice]] = {}
        self._inspectors = collections.defaultdict[str, Inspector](
            lambda: Inspector(pile, encoder, self._stop)
        )
        self._class_names = ClassNamesFile(answers.path)
        self._receipts: dict[str, list[Change]] = {}  # What each of the latest requests changed.
        answered = {image for column in answers.read().columns.values() for image in column}
        self._threads = [
            threading.Thread(target=pile.keep_encoding, args=(encoder, answered, self._stop)),
            threading.Thread(target=watching.keep_watching, args=(pile, self._notice, self._stop)),
        ]

    def __enter__(self) -> "Workbench":
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self.export.stop()
        for thread in self._threads:
            thread.join()
        for inspector in list(self._inspectors.values()):
            inspector.join()

    def status(self) -> Json:
        with self._lock:
            sheet, revision, pile = self._answers.read(), self._answers.revision(), self.pile
            questions = [self._summary(sheet, question) for question in sheet.questions]
            fits = self._fits()
        # The count first: one that says all are encoded must not come with an early pile.
        done, encoded, text_index = pile.done, pile.encoded, self._text_index
        return {
            "name": pile.folder.resolve().name,
            "folder": self.folder,
            "revision": revision,
            "images": len(pile.names),
            "encoded": done,
            "unreadable": len(pile.unreadable),
            "failure": pile.failure,
            "questions": questions,
            "first_question": self._first_question,
            "free_headings": {kind: sheet.free_heading(kind) for kind in (NUMBERS, DEFECTS)},
            "fits": fits,
            "reading": {
                "started": text_index.is_started,
                "done": len(text_index.vectors),
                "of": len(encoded.names) if encoded else 0,
                "failure": text_index.failure,
            },
            "export": self.export.status(),
            "can_draw": self.can_draw,
            "most_bytes": adding.MOST_BYTES,
            "suffixes": sorted(SUFFIXES),
        }

    @on_one_blas_thread
    def screen(self, question: str) -> Json:
        """The next images to ask about."""
        status, (sheet, advice) = self.status(), self._sheet_and_advice(question)
        proposals = advice.questions(_SCREEN) if advice else []
        return {"status": status, "cards": [_card(sheet, proposal) for proposal in proposals]}

    @on_one_blas_thread
    def insight(self, question: str) -> Json | None:
        """Scores the model and reviews the labels. It is slow, so `screen` does not wait for it."""
        advice = self._sheet_and_advice(question)[1]
        if not (advice and advice.learner.can_guess):
            return None
        (suspects, cannot_judge), score = advice.review, advice.score
        inspector = self._inspectors.get(question)
        return dataclasses.asdict(score) | {
            "is_learning": bool(inspector and inspector.is_behind),
            "error": inspector and inspector.failure,
            "fewest_checks": FEWEST_CHECKS,
            "confusions": [pair._asdict() for pair in advice.learner.confusions()],
            "suspects": len(suspects),
            "cannot_judge": cannot_judge,
        }

    @on_one_blas_thread
    def browse(self, question: str, wanted: PileFilter, start: int = 0) -> Json:
        pile, sheet, guesses = self.pile, self._sheet(), dict[str, dict[str, str]]()
        read = len(self._text_index.vectors)  # Words are searched for in at least so many images.
        if wanted.kind in ("like", "words"):
            page = self._search(question, wanted, start)
        elif wanted.kind == "suspect":
            sheet, advice = self._sheet_and_advice(question)
            guesses = {image: guess for image, guess, _ in advice.review[0]} if advice else {}
            page = browsing.Page(list(guesses)[: browsing.MOST_RESULTS], len(guesses), None)
        else:
            page = browsing.listed_page(pile, sheet, question, wanted, start)
        cards = [_card(sheet, Proposal(image, guesses.get(image, {}))) for image in page.images]
        cards = [card | {"fault": pile.unreadable.get(card["image"])} for card in cards]
        return {"cards": cards, "total": page.total, "next": page.next, "read": read}

    @on_one_blas_thread
    def recognise(self, question: str, content: bytes) -> Json:
        advice = self._sheet_and_advice(question)[1]
        if not (advice and advice.learner.can_guess):
            raise InputError("There is no model yet. Label some images first.")
        _check_readable(content)
        views = self._encoder.views_of(content, advice.encoded.embedder)
        answer = advice.learner.recognise(views, content)
        return answer._asdict() | {"likelihoods": [one._asdict() for one in answer.likelihoods]}

    def answer(
        self,
        question: str,
        changes: Sequence[Change],
        request_id: str = "",
        new_names: Collection[str] = (),
        restores: Renaming | None = None,
    ) -> Json:
        """Saves answers. A request that repeats its id changes nothing, and gets the same reply.

        A class that was renamed meanwhile is saved by its new name, unless it is one of
        `new_names`. `restores` is the renaming that these changes undo.
        """
        possible = [c for c in changes if c.was is not None or c.image in self.pile.paths]
        if changes and not possible:
            raise InputError(f"The folder has no image {changes[0].image!r}.")
        with self._lock:
            names = self._names_of(question)
            made = self._receipts.get(request_id)
            if made is None:
                new_names = [restores.old] if restores else new_names
                current = names.with_current_names(possible, question, new_names)
                made = self._answers.change(current, question, self.pile.drawn)
                if restores and made:
                    # If it was a merge, the other class is still there and keeps its name.
                    names.renamed[restores.new] = restores.old
                    names.keys = list(restores.keys)
            if request_id:
                self._receipts[request_id] = made
                if len(self._receipts) > _MOST_RECEIPTS:
                    del self._receipts[next(iter(self._receipts))]
            return self._reply(made, changes) | {"renamed": dict(names.renamed)}

    def rename(self, question: str, old: str, new: str, merge: bool = False) -> Json:
        """Renames a class. If `new` exists, it merges them with `merge`, and else only says so."""
        with self._lock:
            names = self._names_of(question)
            if old not in names.keys:
                raise InputError(f"Another tab or program has renamed or removed {old!r}.")
            others = {name_key(name): name for name in names.keys if name and name != old}
            other = others.get(name_key(new))
            if other and not merge:
                return self._reply([]) | {"would_merge": other}
            renaming = Renaming(old, other or checked_name(new), list(names.keys))
            made = self._answers.rename(old, new, question)
            names.rename(old, renaming.new)
            return self._reply(made) | {"renaming": dataclasses.asdict(renaming)}

    def add_column(self, name: str, kind: str | None = None) -> Json:
        with self._lock:
            return {"name": self._answers.add_column(name, kind), "status": self.status()}

    def add_image(self, path: str, content: bytes) -> Json:
        _check_readable(content)
        with self._lock:
            sheet = self._answers.read()
            name, is_new = adding.add_image(self.pile, path, content, self._answers.could_mean)
        return {"card": _card(sheet, Proposal(name, {})), "is_new": is_new}

    def start_reading(self) -> Json:
        with self._lock:
            self._text_index.start()
        return self.status()

    def start_export(self, question: str) -> Json:
        with self._lock:
            arguments = run_arguments(Path(self.folder), self._answers.read(), question)
            self.export.start(arguments, self._answers.revision(), question)
        return self.status()

    def start_shrinking(self, to: str) -> Json:
        self.export.shrink(to)
        return self.status()

    def _notice(self, name: str, digest: str, path: Path) -> None:
        with self._lock:
            if name not in self.pile.paths:  # The page may have added it.
                self.pile.add(name, digest, path)
                self._answers.notice(name)

    def _fits(self) -> int:
        """Counts the fits that have ended in the background, each of which changes an insight."""
        return sum(inspector.fits for inspector in self._inspectors.values())

    def _sheet(self) -> Sheet:
        with self._lock:
            return self._answers.read()

    def _sheet_and_advice(self, question: str) -> tuple[Sheet, Advice | None]:
        """Returns the sheet and its advice, cached until an answer or an image is added."""
        with self._lock:
            pile, sheet = self.pile, self._answers.read()
            is_whole, encoded = pile.done == len(pile.names), pile.encoded
            if not encoded or question not in sheet.questions:
                return sheet, None
            basis = (sheet, encoded, is_whole)
            if self._advice.get(question, (None,))[0] != basis:
                drawn = self._answers.drawn() | pile.drawn(sheet.answered(question))
                is_slow = sheet.kind_of(question) == DEFECTS
                inspector = self._inspectors[question] if is_slow else None
                advice = Advice(
                    encoded, sheet, question, pile.random_order, drawn, is_whole, inspector
                )
                self._advice = {question: (basis, advice)}
            advice = self._advice[question][1]
            if sheet.kind_of(question) == DEFECTS:
                advice.forget_findings()
            return sheet, advice

    def _search(self, question: str, wanted: PileFilter, start: int) -> browsing.Page:
        vectors, (sheet, advice) = self._text_index.vectors, self._sheet_and_advice(question)
        if wanted.kind == "words" and not 0 < len(wanted.name.strip()) <= _LONGEST_WORDS:
            raise InputError(f"Search for some words, of at most {_LONGEST_WORDS} letters.")
        if not advice or (wanted.kind == "words" and not len(vectors)):
            return browsing.Page([], 0, None)
        encoded = advice.encoded
        if wanted.kind == "words":
            scores = vectors @ self._encoder.text_vector(wanted.name)
        else:
            examples = wanted.examples or sheet.members(question).get(wanted.name, [])
            others = [] if wanted.examples else sheet.without(wanted.name, question)
            rows, negatives = (encoded.rows_of(names) for names in (examples, others))
            if not rows:
                raise InputError("There is no example that has been looked at yet.")
            scores = likeness_to(rows, encoded.chooser.graph(advice.learner.guesser), negatives)
        left_out = sheet.answered(question) if wanted.only_unlabelled else ()
        return browsing.page_of_results(encoded, scores, left_out, start)

    def _names_of(self, question: str) -> ClassNames:
        try:
            sheet = self._answers.read()
        except InputError as error:
            raise UnreadableTable(str(error)) from error
        names = self._class_names[question]
        names.update(sheet.offered(question))
        return names

    def _reply(self, made: Sequence[Change], asked: Sequence[Change] = ()) -> Json:
        sheet, status = self._answers.read(), self.status()
        with contextlib.suppress(OSError):  # The answers are saved, and the reply must say so.
            self._class_names.save()
        images = {change.image for change in (*made, *asked)}
        return {
            "made": [dataclasses.asdict(change) for change in made],
            "cells": {image: sheet.cells_of(image) for image in images},
            "status": status,
        }

    def _summary(self, sheet: Sheet, question: str) -> Json:
        present = self.pile.paths.__contains__
        members, names = sheet.members(question), self._class_names[question]
        names.update(offered := sheet.offered(question))
        counts = {name: sum(map(present, members.get(name, ()))) for name in offered}
        skipped = sum(map(present, sheet.skipped(question)))
        return {
            "name": question,
            "kind": sheet.kind_of(question),
            "labelled": sum(map(present, sheet.answered(question))) - skipped,
            "skipped": skipped,
            "classes": [{"name": name, "count": count} for name, count in counts.items()],
            "keys": list(names.keys),
            "renamed": dict(names.renamed),
            "why_no_export": why_no_export(sheet, question),
        }


def _check_readable(content: bytes) -> None:
    try:
        inspect(content)
    except UnreadableImage as error:
        raise InputError(as_sentence(str(error))) from error


def _card(sheet: Sheet, proposal: Proposal) -> Json:
    return proposal._asdict() | {"cells": sheet.cells_of(proposal.image)}
