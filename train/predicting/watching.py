"""Follows growing folders, and answers each file once."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from input_pipelines.arrivals import Arrival, Arrivals, stamp_of
from input_pipelines.folder_changes import FolderChanges
from input_pipelines.shots import BATCH_BYTES, Shot, Source
from keras_attr.answers import Prediction
from keras_attr.names import content_digest
from train.predicting.answering import (
    BATCH_IMAGES,
    Answer,
    Answerer,
    DriftAlarm,
    warn_of_unreadable,
)
from train.predicting.drawing import Drawings
from train.predicting.formats import Format
from train.predicting.journal import Entry, Journal


class Watcher:
    """Call `poll` again and again. Neither its time nor the memory grows with the folders."""

    def __init__(
        self,
        folders: Sequence[Path],
        answerer: Answerer,
        format: Format,
        journal: Journal,
        drawings: Drawings | None,
        patience: float,
    ) -> None:
        self._answerer, self._format = answerer, format
        self._journal, self._drawings = journal, drawings
        self._given = {os.path.realpath(folder): folder for folder in folders}
        left_out = [os.path.realpath(drawings.folder)] if drawings else []
        self._changes = FolderChanges(list(self._given), left_out)
        self.waiting, self.drift = Arrivals(patience), DriftAlarm(answerer.model)
        self.answered, self._is_busy = 0, False

    def start(self) -> None:
        self._notice(self._changes.everything())

    def poll(self) -> None:
        self._notice(self._changes.poll(wait=not self._is_busy))
        arrivals = list(self.waiting.take(BATCH_IMAGES, BATCH_BYTES))
        self._is_busy = bool(arrivals)
        if arrivals:
            self._answer(arrivals)

    def close(self) -> None:
        self._changes.close()
        self.waiting.close()

    def _notice(self, paths: Iterable[str]) -> None:
        for path in paths:
            stamp, known = stamp_of(path), self._journal.find(path)
            if stamp and not (known and known.stamp == stamp):
                self.waiting.add(path, stamp)

    def _answer(self, arrivals: Sequence[Arrival]) -> None:
        entries, new = [], []
        for arrival in arrivals:
            entry = Entry(arrival.path, arrival.stamp, content_digest(arrival.content))
            known = self._journal.find(arrival.path)
            if known and known.digest == entry.digest:  # It was touched, or copied again.
                entries.append(entry)
            else:
                new.append((arrival, entry, self._shot(arrival, is_replaced=bool(known))))
        whole = [shot for arrival, _, shot in new if not arrival.problem]
        found, answers = iter(self._answerer(whole, self.drift.watch_for(len(whole)))), []
        for arrival, entry, shot in new:
            problem = arrival.problem
            answer = Answer(shot, Prediction.of({}, problem)) if problem else next(found)
            if answer.prediction.error and not arrival.is_overdue:
                self.waiting.try_later(arrival)
            else:
                entries.append(entry)
                answers.append(answer)
        if self._drawings:
            # Drawing comes first, since a kill then at worst makes it draw the same file again.
            self._drawings.add(answers)
        self._journal.write(entries, self._format.rows(answers))
        self.answered += len(answers) - warn_of_unreadable(answers)

    def _shot(self, arrival: Arrival, is_replaced: bool) -> Shot:
        """Names the file by its folder as that was given."""
        real = next(real for real in self._given if arrival.path.startswith(os.path.join(real, "")))
        given = self._given[real]
        path = given / arrival.path.removeprefix(os.path.join(real, ""))
        return Shot(str(path), arrival.content, Source(path, given, is_replaced=is_replaced))
