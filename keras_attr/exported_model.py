"""An exported model, from Python."""

import dataclasses
import functools
import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from keras_attr import parallel
from keras_attr.answers import Explanation, Prediction, confidence_of
from keras_attr.core.dataset import Dataset
from keras_attr.core.fit import teach
from keras_attr.core.labels import Examples, Labels
from keras_attr.core.lesson import Lesson, Taught
from keras_attr.core.model import FittedState, Model
from keras_attr.drift import DriftWatch
from keras_attr.errors import UnreadableImage, UsageError
from keras_attr.features.cache import default_cache_dir
from keras_attr.features.stored import joined
from keras_attr.gallery import Example
from keras_attr.heads.class_vectors import Row
from keras_attr.heads.corrections import AttributeTable, Corrections, observed_in
from keras_attr.heads.embedding import Views
from keras_attr.heads.evidence import evidence_for
from keras_attr.kinds import KINDS
from keras_attr.names import content_digest
from keras_attr.preprocessing.files import ImageLike
from keras_attr.preprocessing.sources import (
    AnyImage,
    Images,
    NamedBytes,
    content_of,
    listed,
    name_of,
)
from keras_attr.progress import SECONDS_UNSHOWN, progress_bar
from keras_attr.store import versions
from keras_attr.store.runtime import Reply, Runtime
from keras_attr.store.version import Version
from keras_attr.words.prompts import described_classes

_LOG = logging.getLogger(__name__)
_NEAREST = 4


def load(path: str | os.PathLike[str], *, engine: str = "auto") -> "ExportedModel":
    """Opens one version's folder, or the newest version in a model's folder.

    `engine="auto"` answers on the CPU, without TensorFlow. `"tensorflow"` runs the SavedModel
    itself, as TF Serving does, and can use a GPU.
    """
    return ExportedModel(path, engine=engine)


class ExportedModel:
    """A saved model, as `load` opens it, to predict with and to teach.

    An image is a path, encoded bytes, an open file, a PIL image or a uint8 array in RGB order.
    `path` is this version's folder. Teaching returns a new version and leaves this one as it
    was, so any number of threads may share one.
    """

    def __init__(self, path: str | os.PathLike[str], *, engine: str = "auto") -> None:
        self.path = versions.resolve(Path(path))
        self._version = Version(self.path)
        self._manifest, self._engine = self._version.manifest, self._version.engine(engine)
        self._kind = KINDS[self._manifest.kind]
        self._has_warned = False

    @property
    def engine(self) -> str:
        """What runs the backbone: `"onnx"`, `"tensorflow"`, or in format 2 `"litert"`."""
        return self._engine

    @property
    def task(self) -> str:
        """The task of the run that made it, such as `"fsl"` or `"boxes"`."""
        return self._manifest.task

    @property
    def classes(self) -> list[str]:
        """The names of its classes or tags, in the order of its table."""
        return list(self._manifest.classes)

    @property
    def changes(self) -> list[str]:
        """What teaching changed between the parent version and this one."""
        return list(self._manifest.changes)

    @property
    def report(self) -> list[str]:
        """Sentences on what shrinking or the last lesson lost and gained, if any."""
        return list(self._manifest.report)

    @property
    def unknown_threshold(self) -> float | None:
        """The `unknown_score` above which an image is unknown. None if it flags no image."""
        least_cosine = self._manifest.unknown_below
        return None if least_cosine is None else 1 - least_cosine

    @property
    def promise(self) -> str | None:
        """In words, what the model promises under `--min-accuracy`, or why it cannot."""
        return self._manifest.policy.sentence()

    @property
    def warning(self) -> str | None:
        """Why not to rely on the model, if its run said so."""
        return self._manifest.warning

    @property
    def held_back(self) -> str | None:
        """Why this version was kept from being served, if it was."""
        return self._manifest.held_back

    def predict(
        self,
        images: Images,
        top_k: int | None = None,
        *,
        unknown_threshold: float | None = None,
        progress: bool = True,
        watch: DriftWatch | None = None,
        correct: Corrections | None = None,
    ) -> list[Prediction]:
        """Returns one prediction for each image.

        Args:
            images: one image or many. An unreadable one gets a prediction with an `error`.
            top_k: how many labels to give; by default the best five classes, or all tags.
            unknown_threshold: call an image unknown above this score, in place of the model's
                own limit.
            progress: show a bar on standard error, once the job has taken a few seconds.
            watch: a watch from `drift_watch`, which is shown the images.
            correct: for a zero-shot model, what a person knows of these images, as in
                `{"stripes": True}`.
        """
        if top_k is not None and top_k < 1:
            raise UsageError(f"top_k must be at least 1. Received: {top_k}")
        if unknown_threshold is not None and not 0 <= unknown_threshold <= 2:
            raise UsageError(f"The unknown threshold lies in 0–2. Received: {unknown_threshold}")
        if self.warning and not self._has_warned:
            self._has_warned = True
            _LOG.warning("%s", self.warning)
        table, top_k = self._attribute_table, top_k or self._kind.top_k
        observed = observed_in(table, correct or {})
        given, predictions = listed(images), []
        for image, reply in zip(given, self._run("scores", given, progress), strict=True):
            if table and not reply.error:
                found = Prediction.with_attributes(reply.outputs, top_k, table, observed)
            else:
                found = Prediction.of(reply.outputs, reply.error, top_k)
            if watch:
                watch.observe(image, reply.summary, found.is_flawed)
            if unknown_threshold is not None and not found.error:
                score = self._unknown_score(image, found)
                unknown, least = score > unknown_threshold, self._manifest.policy.least_sure
                review = unknown or (least > 0 and confidence_of(reply.outputs) < least)
                found = dataclasses.replace(
                    found, unknown=unknown, unknown_score=score, review=review
                )
            predictions.append(found)
        return predictions

    def drift_watch(self) -> DriftWatch:
        """Returns a watch to give to `predict`.

        Its `verdict()` then says whether the images are like the training images.
        """
        return DriftWatch.of(self._version, self._engine)

    def encode(self, images: Images) -> np.ndarray:
        """Returns the images' codes `[N, D]`, which describe their parts."""
        return self._collect("encode", images)["code"]

    def explain(self, image: AnyImage) -> Explanation:
        """Says why the model answers as it does for one image."""
        file, state = listed(image)[0], self._version.state  # An open file is read once.
        outputs = self._collect("scores", file) | self._collect("encode", file)
        if self._kind.shows_attention:
            outputs |= self._collect("explain", file)
        outputs = {name: batch[0] for name, batch in outputs.items()}
        explanation, lead = state.head.explain(outputs)
        explanation = dataclasses.replace(explanation, nearest=self._nearest(outputs["summary"]))
        if lead is None:
            return explanation
        if "attention" in outputs:
            explanation = dataclasses.replace(explanation, attention=outputs["attention"])
        if places := self._manifest.places:
            maps = self._version.pipeline(self._version.pipeline.pixels(file))["maps"][0]
            explanation = dataclasses.replace(explanation, places=places(maps))
        if not state.embedder.details:
            return explanation
        pixels = self._version.pipeline.pixels(file)
        features = self._version.pipeline(pixels, details=True)
        views, evidence = evidence_for(state.embedder, lead, features, pixels)
        return dataclasses.replace(explanation, views=views, evidence=evidence)

    def trained_on(self, images: Images) -> list[bool]:
        """Whether each file, byte for byte, was trained on or taught from."""
        known = self._version.trained_on
        return [content_digest(content_of(image)) in known for image in listed(images)]

    def teach(
        self,
        *,
        attributes: Mapping[str, Row] | None = None,
        examples: Mapping[str, Images] | None = None,
        absent: Mapping[str, Images] | None = None,
        remove: Iterable[str] = (),
        append: bool = True,
        names: Iterable[str] = (),
        descriptions: Mapping[str, str | Sequence[str]] | None = None,
        export_dir: str | os.PathLike[str] | None = None,
        force: bool = False,
        groups: Mapping[str, Images] | None = None,
        **options: float,
    ) -> "ExportedModel":
        """Adds, changes or removes classes or tags, and returns the version that it writes.

        Args:
            attributes: class name to {attribute: value}, in the units of the training table.
            examples: class or tag to a few images. One that the model has already counts once.
            absent: tag to images that lack it. Without any, all the model's other images do.
            remove: class names.
            append: add the examples of a known class to what it has. False replaces it.
            names: of new classes, for a model that reads words.
            descriptions: class name to a sentence or several, for such a model.
            export_dir: the model's folder to write to; by default this version's.
            force: serve it even if it is clearly worse. Otherwise such a version is `held_back`.
            groups: the name of one thing, such as a patient, to the examples that show it.
            options: for a model of defects, `false_alarms` or `find`, which move its threshold.
        """
        files: dict[str, ImageLike] = {}
        lesson = Lesson(
            _digests_of(examples or {}, files),
            _digests_of(absent or {}, files),
            attributes or {},
            described_classes(names, descriptions or {}),
            [remove] if isinstance(remove, str) else list(remove),
            append,
            options=options,
        )
        return self.take_lesson(lesson, files, _digests_of(groups or {}, {}), export_dir, force)

    def take_lesson(
        self,
        lesson: Lesson,
        files: Mapping[str, ImageLike],
        groups: Examples,
        export_dir: str | os.PathLike[str] | None,
        force: bool,
    ) -> "ExportedModel":
        """What `teach` and its command share. It is internal. `files` are by their digests."""
        from keras_attr.export.release import HELD_BACK  # Predicting does without these.
        from keras_attr.export.writing import write_taught

        self._version.require_teachable()
        state, cache_dir = self._version.state, default_cache_dir()
        lesson.check(state.head)
        options = {
            one.name: one.default for one in self._kind.options if self._kind.teaches_options
        }
        if unknown := lesson.options.keys() - options:
            raise UsageError(f"A lesson cannot set {min(unknown)} for a model of {self._kind.id}.")
        changed = {"options": options | dict(lesson.options)} if lesson.options else {}
        self._kind.check_lesson(lesson, state.head)
        folder = Path(export_dir or versions.model_folder(self.path))
        shown = self._grouped(files, lesson, groups) if files else lesson.annotated
        if shown:
            lesson = lesson.with_groups_of(shown)
        if not self._version.is_older:
            lesson = dataclasses.replace(lesson, pipeline=self._version.pipeline)
        taught = teach(
            state, self._kind, lesson, lambda some: self._embed([files[d] for d in some]), cache_dir
        )
        state = self._remember(shown, taught.state, cache_dir) if shown else taught.state
        manifest = dataclasses.replace(
            self._manifest.with_head(state.head),
            run=self._manifest.run | _warnings_after(taught) | changed,
            parent=versions.number(self.path),
            changes=taught.changes,
            report=list(taught.remarks),
            carried_over=False,
            copy_of=None,
            held_back=None if force else taught.objection,
        )
        with versions.locked(folder):
            self._warn_of_newer_versions(folder)
            place = folder / HELD_BACK if manifest.held_back else folder
            version = write_taught(self._version, state, manifest, place)
        if manifest.held_back:
            _LOG.warning("%s is not served: %s.", version, manifest.held_back)
        return ExportedModel(version, engine=self.engine)

    def shrink(
        self,
        images: Images = (),
        to: str = "small",
        *,
        out: str | os.PathLike[str] | None = None,
        steps: int | None = None,
        force: bool = False,
    ) -> "ExportedModel":
        """Teaches a smaller model from unlabelled `images`, as `keras-attr shrink` does.

        `to` is `"small"` or `"tiny"`. It returns the student, whose `report` says what was
        lost.
        """
        from keras_attr.shrinking.shrink import folder_for, shrink  # Predicting does without it.

        folder = folder_for(self._version, to, steps, Path(out) if out else None)
        piles = []
        if files := listed(images):
            pile = dataclasses.replace(Dataset.of_files(files), levels=self._manifest.pixel_levels)
            piles.append(pile.grouped())
        version, held_back = shrink(self._version, piles, to, steps, folder, force)
        if held_back:
            _LOG.warning("%s is not served: %s.", version, held_back)
        return ExportedModel(version)

    def _grouped(self, files: Mapping[str, ImageLike], lesson: Lesson, groups: Examples) -> Dataset:
        name_of_image = {d: name for name, digests in lesson.examples.items() for d in digests}
        group_of = {digest: group for group, digests in groups.items() for digest in digests}
        # As in a run, only classes tell a burst from the next thing in front of the camera.
        classes = [name_of_image.get(d) if self._kind.labels == "classes" else None for d in files]
        dataset = Dataset.of_files(list(files.values()), Labels.of_classes(classes))
        dataset = dataclasses.replace(dataset, levels=self._manifest.pixel_levels)
        return dataset.grouped(
            [group_of.get(digest) for digest in files], joins_alike=self._kind.joins_alike
        )

    def _remember(self, shown: Dataset, state: FittedState, cache_dir: Path) -> FittedState:
        """Keeps the images' pictures in the cache, and their light and focus in the model."""
        digests, manifest = shown.digests.tolist(), self._manifest
        thumbnails = [shown.thumbnail(row) for row in range(len(shown))]
        if manifest.run.get("kept_examples") != 0:
            gallery = self._version.gallery(cache_dir)
            if not manifest.sizing.tiling:  # Such a model's fit keeps its own pictures.
                gallery.keep_pixels(
                    shown.digests, shown.read, manifest.image_size, manifest.pixel_levels
                )
            gallery.add(
                digests, [Path(name).name for name in shown.file_names], thumbnails.__getitem__
            )
        support = state.support.with_light(dict(zip(digests, thumbnails, strict=True)))
        return dataclasses.replace(state, support=support)

    @functools.cached_property
    def _attribute_table(self) -> AttributeTable | None:
        return AttributeTable.of(self._manifest.transform, self._manifest.classes)

    @functools.cached_property
    def _runtime(self) -> Runtime:
        return self._version.runtime(self._engine)

    def _embed(self, contents: list[ImageLike]) -> Views:
        if self._version.is_older:
            return self._collect("encode", contents)
        model = Model(self._version.pipeline, self._version.state)

        def embed(content: ImageLike) -> Views:
            return model.embed(model.pipeline.pixels(content))

        return joined(list(parallel.in_order(embed, contents, parallel.worker_count())))

    def _nearest(self, summary: np.ndarray) -> list[Example]:
        images, gallery = self._version.support.images, self._version.gallery(default_cache_dir())
        if self._manifest.run.get("kept_examples") == 0:
            return []

        labels = images.as_labels(self.classes)

        def example(row: int) -> Example | None:
            return gallery.example(images.digests[row], labels.text(row) or "no tag")

        return list(itertools.islice(filter(None, map(example, images.nearest(summary))), _NEAREST))

    def _warn_of_newer_versions(self, folder: Path) -> None:
        found = [version.resolve() for version in versions.versions(folder)]
        if self.path.resolve() in found[:-1]:
            _LOG.warning(
                "This teaches version %s, so what came after it, up to version %s, is not in the "
                "new version.",
                *(self.path.resolve().name, found[-1].name),
            )

    def _unknown_score(self, image: ImageLike, found: Prediction) -> float:
        """Returns the unknown score, and computes it if an older format's signature lacks it."""
        if found.unknown_score is not None:
            return found.unknown_score
        novelty = self._version.state.head.answers().novelty
        return float(novelty(self._collect("encode", image)["summary"])["unknown_score"][0])

    def _collect(self, signature: str, images: Images) -> dict[str, np.ndarray]:
        given, values = listed(images), []
        if not given:
            raise UsageError("At least one image is needed. Received none.")
        for image, (outputs, error, _) in zip(given, self._run(signature, given), strict=True):
            if error is not None:
                raise UnreadableImage(f"{name_of(image)}: {error}")
            values.append(outputs)
        return {name: np.array([outputs[name] for outputs in values]) for name in values[0]}

    def _run(
        self, signature: str, images: Sequence[ImageLike], progress: bool = True
    ) -> Iterator[Reply]:
        replies, shown = self._runtime.run(signature, images), progress and len(images) > 1
        with progress_bar(
            "predict", len(images), "image", shown=shown, delay=SECONDS_UNSHOWN
        ) as bar:
            for reply in replies:
                bar.update()
                yield reply


def _digests_of(named: Mapping[str, Images], files: dict[str, ImageLike]) -> Examples:
    """Returns the images' digests by name, and adds each image to `files`."""
    digests: Examples = {str(name): [] for name in named}
    for name, images in named.items():
        for image in listed(images):
            file = NamedBytes(content_of(image), name_of(image))
            digests[str(name)].append(content_digest(file))
            files.setdefault(content_digest(file), file)
    return digests


def _warnings_after(taught: Taught) -> dict[str, list[str]]:
    """Returns the manifest's new warnings, if the lesson scored the whole model again."""
    if not taught.expected:
        return {}
    warning = taught.expected.warning()
    return {"warnings": [warning] if warning else []}
