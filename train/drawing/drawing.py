"""A pile and its boxes or masks, as the page sees them. Any thread may call it."""

import collections
import dataclasses
import functools
import itertools
import threading
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Generic

import numpy as np

from input_pipelines.arrivals import stamp_of
from input_pipelines.boxes.formats import naming_faults
from input_pipelines.boxes.frame import Frame
from input_pipelines.image_files import is_clip
from input_pipelines.masks.painting import held_size
from input_pipelines.packed.files import container_of, read_file
from keras_attr.blas import on_one_blas_thread
from keras_attr.errors import InputError, UnreadableImage
from keras_attr.names import content_digest, name_key
from keras_attr.regions import BACKGROUND
from keras_attr.reporting.overlays import colours_of
from train.curation.export_job import ExportJob
from train.curation.pile import Pile
from train.curation.workbench import UnreadableTable
from train.drawing.assistant import MOST_EXAMPLES, Assistant, Picture
from train.drawing.marks import Json, Marks
from train.drawing.store import Saved, Store

FEWEST_TO_SCORE = 3
_LISTED = 60


class Drawing(Generic[Marks]):
    def __init__(
        self,
        pile: Pile,
        export: ExportJob,
        form: type[Marks],
        store: Store[Marks],
        assistant: Assistant[Marks],
    ) -> None:
        self._pile, self._export = pile, export
        self._form, self._store, self._assistant = form, store, assistant
        # Saving never waits for the model.
        self._saving, self._fitting = threading.RLock(), threading.Lock()
        self._latest = dict[str, str]()  # Revisions, since empty marks leave no file with one.
        self._pictures = functools.lru_cache(4096)(self._examined)
        self._estimate: tuple[object, Json] = (None, {})

    def status(self) -> Json:
        with self._saving:
            saved, revision, listed = self._read(), self._store.revision(), self._store.classes()
        counts = collections.Counter(name for one in saved.values() for name in one.marks.names)
        names = [*(name for name in listed if counts[name]), *counts]
        names = list(dict.fromkeys(names))
        done = sum(one.marks.is_done for one in saved.values())
        return {
            "name": self._pile.folder.resolve().name,
            "folder": str(self._pile.folder.resolve()),
            "saved_in": str(self._store.path),
            "revision": revision,
            "images": len(self._pile.names) - len(self._pile.unreadable),
            "done": done,
            "classes": [{"name": name, "images": counts[name]} for name in names],
            "colours": colours_of(list(map(str, range(10)))),
            "encoded": self._pile.done,
            "why_no_export": self._why_no_export(saved),
            "export": self._export.status(),
        }

    def open(self, image: str) -> Json:
        """Returns what the page needs to show the image, and to save marks on this very file."""
        picture = self.picture(image)
        marks, revision = self._read().get(image) or Saved(self._form(picture.size))
        sizes = {"size": picture.size, "mask_size": held_size(picture.size)}
        marks = marks.at_size(picture.size)
        about = {"image": image, "digest": picture.digest, **sizes}
        return about | {
            "marks": marks.to_json(),
            "revision": revision or self._latest.get(image, ""),
        }

    def next(self, passed: Sequence[str]) -> str | None:
        """Returns the image that is most worth the work, among those that were not `passed`."""
        saved, encoded = self._read(), self._pile.encoded
        taken = {*passed, *(image for image in saved if saved[image].marks.is_done)}
        begun = [image for image in saved if not saved[image].marks.is_empty]
        chosen = []
        if encoded:
            seen = np.array(encoded.rows_of(taken), int)
            left = np.setdiff1d(np.arange(len(encoded.names)), seen)
            chosen = [encoded.names[row] for row in encoded.chooser.choose(3, left, seen, None)]
        candidates = (*begun, *chosen, *self._pile.random_order)
        return next(self._readable(name for name in candidates if name not in taken), None)

    def following(self, image: str) -> str | None:
        """Returns the next image by name, or the first, for going through finished ones."""
        names, start = self._pile.names, self._pile.places.get(image, -1) + 1
        return next(self._readable([*names[start:], *names[:start]]), None)

    def browse(self, words: str) -> Json:
        """Lists the images whose names hold the `words`, those with marks first."""
        saved = {image: one.marks for image, one in self._read().items() if not one.marks.is_empty}
        names = dict.fromkeys([*reversed(saved), *self._pile.names])
        found = [name for name in names if words.casefold() in name.casefold()]
        cards = [
            {"image": name, "begun": name in saved, "done": name in saved and saved[name].is_done}
            for name in found[:_LISTED]
        ]
        return {"cards": cards, "total": len(found)}

    def save(
        self, image: str, digest: str, fields: Json, revision: str, replaces: Collection[str]
    ) -> Json:
        """Saves the marks, unless the image has a revision that the page has not seen.

        Sending the same again changes nothing.
        """
        marks = self._marks(self._shown(image, digest), fields)
        with self._saving:
            saved = self._read()
            current = saved[image].revision if image in saved else self._latest.get(image)
            if current and current not in (revision, *replaces):
                raise InputError(f"Another tab has changed {image}.")
            if current != revision:
                spelling = {name_key(n): n for one in saved.values() for n in one.marks.names}
                marks = marks.renamed(lambda name: spelling.setdefault(name_key(name), name))
                self._store.write({image: Saved(marks, revision)})
                self._latest[image] = revision
        return self.status()

    def checked_name(self, name: str) -> str:
        return self._form.checked_name(name)

    def rename(self, old: str, new: str) -> Json:
        """Renames a class in every image. If `new` exists already, the two are merged."""
        new = self.checked_name(new)
        with self._saving:
            saved = self._read()
            names = {name_key(n): n for one in saved.values() for n in one.marks.names if n != old}
            new = names.get(name_key(new), new)
            changes = {
                image: Saved(marks.renamed(lambda n: new if n == old else n), uuid.uuid4().hex)
                for image, (marks, _) in saved.items()
                if old in marks.names
            }
            if changes:
                self._store.write(changes)
        return {"name": new}

    def propose(self, image: str, digest: str, fields: Json) -> Json:
        picture = self._shown(image, digest)
        marks, examples = self._marks(picture, fields), self._examples(picture)
        with self._pile.paused(), self._fitting:
            return self._assistant.propose(picture, marks, examples)

    def prepare(self, passed: Sequence[str]) -> None:
        """Encodes the next image, while the person works on this one."""
        if image := self.next(passed):
            picture = self.picture(image)
            if self._assistant.side_of(picture):
                with self._pile.paused():
                    self._assistant.maps_of(picture)

    @on_one_blas_thread
    def estimate(self) -> Json:
        """Scores the proposals on the finished images, with each one's near-copies held out too."""
        saved, encoded = self._read(), self._pile.encoded
        rows = encoded.rows if encoded else {}
        finished = (name for name in self._pile.random_order if name in saved and name in rows)
        names = self._readable(name for name in finished if saved[name].marks.is_done)
        done = self._with_pictures(itertools.islice(names, MOST_EXAMPLES), saved)
        if self._estimate[0] != done:
            expected = None
            if encoded and len(done) >= FEWEST_TO_SCORE:
                places = np.array([rows[picture.name] for picture in done])
                groups, doubtful = encoded.groups_of(places, 0 * places)
                expected = self._assistant.estimate(done, doubtful.groups if doubtful else groups)
            self._estimate = done, {"expected": expected and dataclasses.asdict(expected)}
        return self._estimate[1] | {"fewest": FEWEST_TO_SCORE}

    def start_export(self) -> Json:
        with self._saving:
            if reason := self._why_no_export(self._read()):
                raise InputError(reason)
            folder = str(self._pile.folder.resolve())
            arguments = {"task": self._store.kind, "dataset": folder, "allow_missing": True}
            self._export.start(arguments, self._store.revision(), self._store.kind)
        return self.status()

    def picture(self, image: str) -> Picture:
        path = self._pile.paths.get(image)
        if not path or not (stamp := stamp_of(path)):
            raise InputError(f"The folder has no image {image!r}.")
        return self._pictures(image, stamp)

    def _examined(self, image: str, _stamp: object) -> Picture:
        try:
            content = read_file(self._pile.paths[image])
            return Picture(image, content_digest(content), Frame.of(content).size)
        except UnreadableImage as error:
            raise InputError(f"{image} cannot be read: {error}") from error

    def _shown(self, image: str, digest: str) -> Picture:
        if (picture := self.picture(image)).digest != digest:
            raise InputError(f"The file {image} has been replaced since it was shown.")
        return picture

    def _marks(self, picture: Picture, fields: Json) -> Marks:
        with naming_faults("The request"):
            return self._form.from_json(fields, picture.size)

    def _read(self) -> dict[str, Saved[Marks]]:
        with self._saving:
            try:
                return self._store.read()
            except InputError as error:  # The page waits until the file is mended.
                raise UnreadableTable(str(error)) from error

    def _readable(self, images: Iterable[str]) -> Iterator[str]:
        for image in images:
            if image not in self._pile.unreadable and not is_clip(container_of(image)):
                try:
                    yield self.picture(image).name
                except (InputError, OSError):
                    continue

    def _examples(self, picture: Picture) -> dict[Picture, Marks]:
        """The other images with marks: one of each class, and then the most alike."""
        saved, encoded = self._read(), self._pile.encoded
        names = [name for name in saved if name != picture.name and not saved[name].marks.is_empty]
        if encoded and picture.name in encoded.rows and len(names) > 1:
            summaries, own = encoded.views["summary"], encoded.rows[picture.name]
            rows = np.array([encoded.rows.get(name, -1) for name in names])
            distances = np.linalg.norm(summaries[rows] - summaries[own], axis=1)
            names = [names[at] for at in np.lexsort((distances, rows < 0))]
        of_class = {label: name for name in reversed(names) for label in saved[name].marks.names}
        names = list(dict.fromkeys([*of_class.values(), *names]))[:MOST_EXAMPLES]
        return self._with_pictures(self._readable(names), saved)

    def _with_pictures(
        self, images: Iterable[str], saved: Mapping[str, Saved[Marks]]
    ) -> dict[Picture, Marks]:
        pictures = map(self.picture, images)
        return {picture: saved[picture.name].marks.at_size(picture.size) for picture in pictures}

    def _why_no_export(self, saved: Mapping[str, Saved[Marks]]) -> str:
        things = (set(marks.names) - {BACKGROUND} for marks, _ in saved.values() if marks.is_done)
        if sum(map(bool, things)) < 2:
            return "A model needs two images that are done and show a thing. More are better."
        return ""
