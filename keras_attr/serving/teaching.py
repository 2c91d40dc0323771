"""Edits a class table: the part of teaching that involves no image and no file."""

import collections
import dataclasses
import difflib
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from keras_attr.classify.class_table import ClassTable
from keras_attr.classify.class_vectors import Row
from keras_attr.errors import UsageError
from keras_attr.names import name_key
from keras_attr.preprocessing.files import ImageLike
from keras_attr.rows import unit_rows
from keras_attr.serving.manifest import Manifest
from keras_attr.serving.training_record import TrainingRecord
from keras_attr.words.prompts import Descriptions
from keras_attr.words.trust import with_texts

_LOG = logging.getLogger(__name__)

TextVectors = Callable[[Sequence[str], Descriptions], np.ndarray]


@dataclasses.dataclass(frozen=True)
class Lesson:
    attributes: Mapping[str, Row]
    examples: Mapping[str, Sequence[ImageLike]]
    remove: Sequence[str]
    append: bool = False
    described: Descriptions = dataclasses.field(default_factory=dict)  # Names, too.

    def check(self, manifest: Manifest) -> None:
        """Refuses what cannot be taught, before any image is encoded."""
        names = [*self.attributes, *self.examples, *self.remove]
        if manifest.tags:
            raise UsageError(
                "A transfer model has attributes and no classes, so it cannot be taught."
            )
        if not (names or self.described):
            raise UsageError("Nothing to teach: give examples, names, attributes or a removal.")
        self._check_words(manifest)
        if self.attributes and manifest.class_vector_transform is None:
            raise UsageError("Only a zero-shot model learns from attributes. Give examples.")
        if self.examples and manifest.metric == "dot":
            raise UsageError("This model's dense classifier cannot learn a class from examples.")
        if self.append and not self.examples:
            raise UsageError("Appending needs examples to add.")
        counts = collections.Counter(map(name_key, names))
        for name in names:
            if not name.strip() or counts[name_key(name)] > 1:
                raise UsageError(f"Class {name!r} must have a name, and be given only once.")
        known = {name_key(name) for name in manifest.classes}
        for name in self.remove:
            if name_key(name) not in known:
                near = difflib.get_close_matches(name, manifest.classes, n=1, cutoff=0.4)
                hint = f" Did you mean {near[0]!r}?" if near else ""
                raise UsageError(f"The model has no class {name!r} to remove.{hint}")

    def _check_words(self, manifest: Manifest) -> None:
        trust, keys = manifest.trust(), [name_key(name) for name in self.described]
        if keys and not trust:
            raise UsageError(
                "This model does not read words. One that was trained on a folder with "
                "--recipe accurate does, and so does one from `run --names`."
            )
        for name, key in zip(self.described, keys, strict=True):
            if not key or keys.count(key) > 1 or key in map(name_key, self.remove):
                raise UsageError(f"Class {name!r} must have a name, and be given only once.")
            others = map(name_key, (*manifest.classes, *self.attributes, *self.examples))
            if trust and trust.named_bias is None and key not in others:
                raise UsageError(
                    f"This zero-shot model needs attributes or examples for {name!r}. It then "
                    "reads the name too."
                )


class ClassEditor:
    """A working copy of a model's classes. What it is given stays as it is."""

    def __init__(self, manifest: Manifest, table: ClassTable, record: TrainingRecord) -> None:
        self._manifest, self._metric, self._record = manifest, table.metric, record
        self._trust = manifest.trust()
        self._width = table.vectors.shape[1] - (self._trust.width if self._trust else 0)
        looks, texts = np.hsplit(table.vectors, [self._width])
        self._texts = dict(zip(manifest.classes, unit_rows(texts), strict=True))
        self._spelling = {name_key(name): name for name in (*manifest.seen, *manifest.classes)}
        self._vectors = dict(zip(manifest.classes, looks, strict=True))
        self._biases = dict(zip(manifest.classes, table.bias.tolist(), strict=True))
        self._taught, self._seen = dict(manifest.taught), list(manifest.seen)
        self._changes: list[str] = []

    def remove(self, given: str) -> None:
        name = self._name(given)
        del self._vectors[name], self._biases[name]
        self._taught.pop(name, None)
        self._record = self._record.without([name])
        self._changes.append(f"removed {name}")

    def describe(self, attributes: Mapping[str, Row]) -> None:
        """Adds or replaces classes from their attributes."""
        transform = self._manifest.transform()
        transform.check_units(attributes)
        transform.check_words(attributes)
        for given, described in zip(attributes, transform(attributes), strict=True):
            name, count = self._name(given), len(described)
            if not described.any():
                raise UsageError(f"Class {given!r} has no attribute that sets it apart.")
            vector = np.pad(described, (0, self._width - count))
            if self._width > count and name in self._seen:
                # Past the attributes lies how a photographed class looks, which no table says.
                if name in self._vectors and self._taught.get(name) != "examples":
                    old = self._vectors[name]
                    vector = np.concatenate([described * np.linalg.norm(old[:count]), old[count:]])
                else:
                    self._seen.remove(name)
            self._put(name, vector, 0.0, "attributes", "its attributes")

    def show(self, given: str, embeddings: np.ndarray, shown: TrainingRecord, append: bool) -> None:
        """Adds a class from examples, replaces it, or with `append` adds them to what it has."""
        name, count, embeddings = self._name(given), len(embeddings), embeddings[:, : self._width]
        has_looks = name in self._vectors and self._vectors[name].any()
        total, evidence, bias = embeddings.sum(axis=0), float(count), self._example_bias(count)
        if append and has_looks:
            earlier = self._evidence(name)
            total, evidence = total + earlier * self._vectors[name], evidence + earlier
            self._append(name, total / evidence, count, share=count / evidence)
        else:
            if has_looks:
                _LOG.warning(
                    "%r is replaced: it is now known by these %d image(s) alone, which can make it "
                    "harder to recognise. To add them to what it knew, teach them with --append.",
                    *(name, count),
                )
            self._record = self._record.without([name])
            self._put(name, self._on_sphere(total / count), bias, "examples", f"{count} example(s)")
        if self._metric == "cosine":
            # Unit vectors that disagree add up to less than their number.
            evidence = float(np.linalg.norm(total))
        examples = [dataclasses.replace(example, label=name) for example in shown.examples]
        self._record = TrainingRecord(
            self._record.digests | shown.digests,
            {**self._record.evidence, name: evidence},
            [*self._record.examples, *examples],
        )

    def read(self, described: Descriptions, text_vectors: TextVectors) -> np.ndarray:
        """Gives words to these classes and to all new ones. Call it last.

        It returns the text vectors of those that have nothing but words.
        """
        assert self._trust
        described = {self._name(given): texts for given, texts in described.items()}
        names = list(
            dict.fromkeys([*described, *(n for n in self._vectors if n not in self._texts)])
        )
        for name, text in zip(names, text_vectors(names, described) if names else (), strict=True):
            source = "its description" if described.get(name) else "its name"
            if name not in self._vectors:
                self._put(name, np.zeros(self._width), self._trust.named_bias or 0, "words", source)
            elif name in self._texts and not np.allclose(self._texts[name], text, atol=1e-4):
                self._changes.append(f"replaced the words of {name}, from {source}")
            self._texts[name] = text
        named = [self._texts[name] for name in names if not self._vectors[name].any()]
        return np.reshape(named, (len(named), self._trust.width))

    def finish(self) -> tuple[Manifest, ClassTable, TrainingRecord]:
        if not self._vectors:
            raise UsageError("That would leave the model with no class.")
        vectors = np.array(list(self._vectors.values()), np.float32)
        if self._trust:
            texts = np.array([self._texts[name] for name in self._vectors])
            vectors = with_texts(vectors, texts, self._trust.weight)
        _refuse_twins(dict(zip(self._vectors, vectors, strict=True)), self._taught)
        manifest = dataclasses.replace(
            self._manifest,
            classes=list(self._vectors),
            seen=self._seen,
            taught=self._taught,
            changes=self._changes,
        )
        biases = np.array(list(self._biases.values()), np.float32)
        return manifest, ClassTable(vectors, biases, self._metric), self._record

    def _name(self, given: str) -> str:
        return self._spelling.get(name_key(given), given)

    def _on_sphere(self, mean: np.ndarray) -> np.ndarray:
        return unit_rows(mean) if self._metric == "cosine" else mean

    def _example_bias(self, count: float) -> float:
        shots, biases = np.transpose(self._manifest.example_bias or [(1, 0.0)])
        return float(np.interp(count, shots, biases))

    def _evidence(self, name: str) -> float:
        """A description counts as one image. Format 1 kept no counts, so they are taken as even."""
        if self._record.examples or name in self._record.evidence:
            return self._record.evidence.get(name, 1.0)
        return max(len(self._record.digests) / len(self._manifest.classes), 1.0)

    def _put(self, name: str, vector: np.ndarray, bias: float, origin: str, detail: str) -> None:
        known = name in self._vectors
        if known and np.allclose(self._vectors[name], vector, atol=1e-6):
            return
        self._changes.append(f"{'replaced' if known else 'added'} {name}, from {detail}")
        self._vectors[name], self._biases[name], self._taught[name] = vector, bias, origin

    def _append(self, name: str, mean: np.ndarray, count: int, share: float) -> None:
        """`share` is the new examples' part in the mean."""
        self._vectors[name] = self._on_sphere(mean)
        self._changes.append(f"added {count} example(s) to {name}")
        if self._taught.get(name) == "examples":
            self._biases[name] = self._example_bias(count / share)
            return
        # The class goes that share of the way to one taught from examples, which takes no penalty.
        as_taught = self._example_bias(count) + self._manifest.seen_penalty * (name in self._seen)
        self._biases[name] += share * (as_taught - self._biases[name])
        self._taught[name] = "more examples"


def _refuse_twins(vectors: dict[str, np.ndarray], taught: Iterable[str]) -> None:
    stacked = np.array(list(vectors.values()))
    for name in taught:
        alike = np.abs(stacked - vectors[name]).max(axis=1) < 1e-6
        if twins := [other for other, same in zip(vectors, alike, strict=True) if same][1:]:
            first = list(vectors)[int(alike.argmax())]
            raise UsageError(f"Classes {first!r} and {twins[0]!r} would be indistinguishable.")
