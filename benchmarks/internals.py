"""All that the benchmarks need of `keras_attr` and cannot get through its public API."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Scores, Split
from benchmarks.sets import Images
from input_pipelines.image_set import ImageSet
from input_pipelines.splits import for_zero_shot
from keras_attr import FeatureExtractor, ImageClassifier
from keras_attr.answers import Prediction
from keras_attr.core.copies import find_copies, sketch
from keras_attr.core.cross_validation import cross_validate
from keras_attr.core.dataset import Dataset
from keras_attr.core.fit import fit as fit_model
from keras_attr.core.labels import Labels
from keras_attr.core.model import FeaturePipeline, Model
from keras_attr.core.support_set import SupportImages
from keras_attr.core.suspects import find_outliers, review_labels
from keras_attr.core.training import FitRecipe, Texts, Training
from keras_attr.curate.choosing import Chooser
from keras_attr.curate.searching import likeness_to
from keras_attr.drift import Reference
from keras_attr.evaluation.folds import Fold
from keras_attr.evaluation.gate import Change
from keras_attr.exported_model import ExportedModel
from keras_attr.features.cache import default_cache_dir
from keras_attr.features.encoder import Encoder
from keras_attr.heads.blending import VIEWS, Blender
from keras_attr.heads.corrections import AttributeTable
from keras_attr.heads.embedding import Embedder, Views, take
from keras_attr.heads.novelty import familiarity
from keras_attr.heads.spreading import LabelledRows
from keras_attr.heads.text_fusion import TextFusion
from keras_attr.kinds import KINDS
from keras_attr.kinds.classes.fit import FewShotFit
from keras_attr.kinds.classes.stacking import GzslScores
from keras_attr.kinds.tags.fit import predict_tags
from keras_attr.kinds.tags.words import VOCABULARY, unfitted_tags
from keras_attr.kinds.zero_shot.fit import DescribedClasses, ZeroShotFit
from keras_attr.parallel import worker_count
from keras_attr.preprocessing.thumbnails import light_and_focus, thumbnail
from keras_attr.presets import DEFAULT_BACKBONE, READER
from keras_attr.reporting.pictures import new_figure
from keras_attr.rows import unit_rows
from keras_attr.store.manifest import FORMAT, Manifest
from keras_attr.store.version import Version
from keras_attr.words.text_encoder import TextEncoder
from train.curation.encoding import EmbeddedViews, PileEncoder
from train.experiment.data import class_table, open_target
from train.experiment.request import Request
from train.tasks.registry import prepare

__all__ = ["FORMAT", "Views", "new_figure", "sketch", "take", "worker_count"]

# The probabilities of tags, and whether each is present.
Tagging = tuple[np.ndarray, np.ndarray]


def built_in(task: str, dataset: str, sources: tuple[str, ...] = ()) -> ImageSet:
    return open_target(prepare(Request(task, dataset, sources)))


def attribute_table(model: ExportedModel) -> AttributeTable:
    table = AttributeTable.of(Manifest.read(model.path).transform, model.classes)
    assert table
    return table


def probabilities(model: ExportedModel, files: list[bytes]) -> np.ndarray:
    """In the order of the model's classes, from cached features."""
    version = Version(model.path)
    whole = Model(version.pipeline, version.state)
    return KINDS[version.manifest.kind].answer(whole, Dataset.of_files(files))["probabilities"]


def attribute_places(model: ExportedModel) -> Callable[[np.ndarray], Views]:
    """From one image's maps to a map for each attribute."""
    places = Manifest.read(model.path).places
    assert places
    return places


def zero_shot_split(dataset: str) -> ImageSet:
    return for_zero_shot(built_in("gzsl", dataset), seed=0)


def calibrated_zero_shot(images: ImageSet, embeddings: Callable[..., np.ndarray]) -> list[float]:
    """Validation H, and then the test's unseen, seen and H under validation's penalty.

    `embeddings` trains on some rows, their labels and those classes' vectors, and embeds all rows.
    """
    found = []
    for known, held_out in ((["train"], "validation"), (["train", "validation"], "test")):
        rows, scored = images.rows(*known), images.rows(held_out)
        classes = DescribedClasses.fit(class_table(images), images.labels[rows], "auto")
        labels = classes.among_seen(images.labels[rows])
        embedded = embeddings(rows, labels, classes.vectors[classes.seen])[scored]
        rivals = images.classes_in(np.concatenate([rows, scored]))
        truth = np.searchsorted(rivals, images.labels[scored])
        found.append(GzslScores.of(classes.table(rivals), embedded, truth, classes.seen[rivals]))
    validation, test = (scores.scores(found[0].best_penalty()) for scores in found)
    return [validation["h"], *test.values()]


def backbone(size: int = 224, precision: str = "auto") -> Callable[[np.ndarray], Views]:
    """The default backbone on ONNX Runtime, from one image's pixels to its features."""
    return _encoder(DEFAULT_BACKBONE, size, precision)


def tiling_of(model: ExportedModel) -> tuple[int, int]:
    """The side of a tile, and their number."""
    tiling = Manifest.read(model.path).sizing.tiling
    assert tiling
    return tiling.tile, tiling.tiles


def named_backbone(name: str, precision: str) -> Callable[[np.ndarray], Views]:
    return _encoder(name, 224, precision)


def backbone_file(precision: str = "auto") -> Path:
    return _encoder(DEFAULT_BACKBONE, 224, precision).graph_file()


def views_of(images: Images) -> Views:
    """With parts that are found in these images."""
    return _training(images, images.rows, 0).views


def classes_by_views(images: Images, split: Split, seed: int, names: list[str]) -> np.ndarray:
    """The test images' classes, from the named views alone."""
    training = _training(images, split.train, seed)
    views = {name: training.views[name] for name in names}
    fit = FewShotFit(training.embedder, views, images.labels, images.names, pool=split.train)
    return fit.predict_fold(Fold(*split)).predicted


def classes_with_words(images: Images, split: Split, seed: int, names: list[str]) -> np.ndarray:
    """The test images' classes, as `--set words=true` gives them for classes of these names."""
    return _tested(images, split, seed, "classes", _class_texts(tuple(names))).predicted


def classes_by_names(images: Images) -> np.ndarray:
    """Every image's class, without a labelled image."""
    image_vectors = _training(images, images.rows, 0, words=True).views["reading"]
    return (image_vectors @ _class_texts(tuple(images.names)).vectors.T).argmax(axis=1)


def tags_by_names(images: Images) -> Tagging:
    """Of every image, without a labelled one."""
    directions = _tag_directions(tuple(images.names))
    head = unfitted_tags(images.names, directions, directions.shape[1])
    image_vectors = _training(images, images.rows, 0, words=True).views["reading"]
    predictions = predict_tags(head, unit_rows(image_vectors), images.labels)
    return predictions.probabilities, predictions.present


def tags_with_words(images: Images, split: Split, seed: int) -> Iterator[tuple[str, Tagging]]:
    """Of the test images, by each way to use the second backbone."""
    directions = _tag_directions(tuple(images.names))
    texts = Texts(images.names, directions, TextFusion(READER, directions.shape[1]))
    sources = np.concatenate([directions, _tag_directions(tuple(VOCABULARY))])
    ways = {"no words": None, "words": texts, "attention": texts._replace(sources=sources)}
    for way, given in ways.items():
        predictions = _tested(images, split, seed, "tags", given)
        yield way, (predictions.probabilities, predictions.present)


def zero_shot(images: Images, summaries: np.ndarray, table: Any, split: Split, seed: int) -> Scores:
    """`table` has the attributes of each class, in the order of the labels."""
    rows = split.train
    run = ZeroShotFit(Embedder(), summaries[rows], images.labels[rows], table)
    evaluation = cross_validate(run, np.arange(len(rows)), images.groups[rows], seed)
    assert evaluation
    # The same fit, with the other images within its reach.
    fit = ZeroShotFit(Embedder(), summaries, images.labels, table)
    fit.tune([Fold(rows[train], rows[held_out]) for train, held_out in evaluation.folds])
    return fit.predict_fold(Fold(*split)).zero_shot_scores | {
        "ridge's h": fit.plain([Fold(*split)]) or 0
    }


def parts_of(model: ImageClassifier) -> Any:
    """As the `parts` of another classifier, which then does not look for any."""
    return model.model_.state.embedder.parts


def makes_promise(model: ImageClassifier) -> bool:
    return model.model_.state.head.policy.answered is not None


def unknown_scores(model: ImageClassifier, files: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    """The model's, and those that the summary alone would give."""
    summaries = KINDS["classes"].views(model.model_, Dataset.of_files(files))["summary"]
    by_summary = -familiarity(summaries, model.model_.state.head.anchors.vectors)
    return model._answer(files)["unknown_score"], by_summary


def defects_and_kinds(model: Any, files: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    """Whether each is a defect, and the name of its kind or else nothing."""
    answer, labels = model._answer(files), np.array(model.model_.state.head.names)
    rows = ({name: batch[row] for name, batch in answer.items()} for row in range(len(files)))
    kinds = [Prediction.of(row | {"labels": labels}, None).defect_kind or "" for row in rows]
    return answer["defect"], np.array(kinds)


def gate_stops(served: ImageClassifier, update: ImageClassifier) -> bool:
    change = Change.between(served.model_.state.support.record, update.model_.state.support.record)
    return bool(change and change.objection)


def image_quality(file: bytes) -> np.ndarray:
    return light_and_focus(thumbnail(file))


def drift_test(labels: np.ndarray, summaries: np.ndarray, quality: np.ndarray) -> Callable:
    """Given the training images, says from others' summaries and quality whether they drifted."""
    reference = Reference(
        SupportImages.of(np.arange(len(labels)), labels, {"summary": summaries}), quality
    )
    return lambda *stream: reference.judge(*stream).state == "drifted"


class Labeller:
    """The workbench's choices and guesses on a pile, whose `labels` are −1 for no class."""

    def __init__(self, views: Views, labels: np.ndarray) -> None:
        self._chooser, self._labels = Chooser(views), labels

    def choose(self, count: int, asked: np.ndarray) -> np.ndarray:
        rest = np.setdiff1d(np.arange(len(self._labels)), asked)
        guesser = self._chooser.guesser(self._known(asked), rest) if len(asked) else None
        return self._chooser.choose(count, rest, asked, guesser)

    def guess(self, test: Views, asked: np.ndarray, unlabelled: np.ndarray) -> np.ndarray:
        known, scaled = self._known(asked), self._chooser.blender.unweighed.scaled(test)
        guesser = self._chooser.guesser(known, unlabelled)
        return guesser.guess(scaled) if guesser else known.labels[:1].repeat(len(scaled))

    def _known(self, asked: np.ndarray) -> LabelledRows:
        rows = asked[self._labels[asked] >= 0]
        return LabelledRows(rows, self._labels[rows])


def suspect_labels(views: Views, labels: np.ndarray) -> list[int]:
    blender, rows = Blender(views), np.arange(len(labels))
    features = blender.compact(blender.weights(rows, labels, rows))
    return [suspect.row for suspect in review_labels(features, labels, rows).suspects]


def strangers(summaries: np.ndarray) -> np.ndarray:
    return np.array([found.row for found in find_outliers(summaries, np.arange(len(summaries)))])


def search(views: Views) -> Callable[[list[int], list[int]], np.ndarray]:
    """From rows that are wanted and rows that are not, it ranks all rows, the best first."""
    graph = Chooser(views).graph()
    return lambda wanted, unwanted: np.argsort(-likeness_to(wanted, graph, unwanted))


def copies(sketches: Sequence[np.ndarray]) -> list[Any]:
    """Each starts with its two rows, the lower first."""
    return find_copies(np.array(sketches))


def synthetic_views(labels: np.ndarray, rng: np.random.Generator) -> Views:
    """As wide as the default backbone's, around a random centre for each class."""
    return {
        name: rng.standard_normal((len(labels), width), np.float32)
        + rng.standard_normal((labels.max() + 1, width), np.float32)[labels]
        for name, width in zip(VIEWS, (384, 1536, 384, 768, 512, 512), strict=True)
    }


class KnownViews(PileEncoder):
    """Stands in for the workbench's encoding. Each file ends in eight digits, which are its row."""

    def __init__(self, views: Views) -> None:
        super().__init__()
        self._views = views

    def embed(
        self, digests: np.ndarray, read: Callable[[int], bytes], *_: Any, **__: Any
    ) -> EmbeddedViews:
        rows = np.array([int(read(number)[-8:]) for number in range(len(digests))])
        return EmbeddedViews(Embedder(), take(self._views, rows))


@functools.cache
def _encoder(name: str, size: int = 224, precision: str = "auto") -> Encoder:
    return Encoder.named(name, size, engine="onnx", precision=precision)


@functools.cache
def _text_encoder() -> TextEncoder:
    return TextEncoder(READER, default_cache_dir())


@functools.cache
def _class_texts(names: tuple[str, ...]) -> Texts:
    vectors = _text_encoder().class_vectors(list(names), {})
    return Texts(list(names), vectors, TextFusion(READER, vectors.shape[1]))


@functools.cache
def _tag_directions(names: tuple[str, ...]) -> np.ndarray:
    return _text_encoder().tag_directions(list(names), {})


def _dataset(images: Images, train: np.ndarray) -> Dataset:
    dataset = Dataset.of_files(images.paths, Labels(tuple(images.names), images.labels))
    return dataclasses.replace(dataset, groups=images.groups, train=train)


def _recipe(seed: int, words: bool, texts: Texts | None = None) -> FitRecipe:
    pipeline = FeaturePipeline(_encoder(DEFAULT_BACKBONE), _encoder(READER) if words else None)
    return FitRecipe(pipeline, texts=texts, seed=seed, parts_seed=seed)


def _training(images: Images, train: np.ndarray, seed: int, words: bool = False) -> Training:
    return Training.on_all_views(_dataset(images, train), _recipe(seed, words))


def _tested(images: Images, split: Split, seed: int, kind: str, texts: Texts | None) -> Any:
    """The predictions for the test images, of a model that sees through both backbones."""
    result = fit_model(_dataset(images, split.train), KINDS[kind], _recipe(seed, True, texts))
    return result.fit.predict_fold(Fold(*split))


def mobilenet_summaries(paths: Sequence[Path]) -> np.ndarray:
    """Of the network that a tiny student starts from."""
    from keras_attr.shrinking import mobile_training, tiny

    backbone = mobile_training.pretrained(tiny.IMAGE_SIZE)
    return FeatureExtractor(backbone, xla="off").transform(paths)
