"""Changes single classes of a head, and leaves its embedding and its other classes as they are."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from keras_attr.errors import UsageError
from keras_attr.heads.class_table import ClassTable
from keras_attr.heads.class_vectors import Row
from keras_attr.heads.embedding import Dense, Views
from keras_attr.heads.novelty import Anchors
from keras_attr.heads.text_fusion import with_texts
from keras_attr.kinds.classes.head import Classes
from keras_attr.names import counted
from keras_attr.rows import floats, unit_rows


class ClassEditor:
    """A working copy of a head. `changes` says in words what has been done to it."""

    def __init__(self, head: Classes) -> None:
        visual, texts = head.visual_and_text_vectors()
        self._head, self._width, self._anchors = head, visual.shape[1], head.anchors
        self._texts = dict(zip(head.names, texts, strict=True))
        self._vectors = dict(zip(head.names, visual, strict=True))
        self._biases = dict(zip(head.names, head.table.bias.tolist(), strict=True))
        self._taught, self._seen = dict(head.taught), list(head.seen)
        self._evidence = dict(head.evidence)
        self._scene = head.scene
        self._replaced = set[str]()
        self._rows = head.transform.table if head.transform else {}
        self.changes: list[str] = []

    def has_visual_vector(self, name: str) -> bool:
        return name in self._vectors and bool(self._vectors[name].any())

    def remove(self, name: str) -> None:
        del self._vectors[name], self._biases[name]
        self._taught.pop(name, None)
        self._rows.pop(name, None)
        self._evidence.pop(name, None)
        self._anchors = self._anchors.without([name])
        self.changes.append(f"removed {name}")

    def describe(self, attributes: Mapping[str, Row]) -> None:
        """Adds or replaces classes from their attributes."""
        transform = self._head.transform
        assert transform
        transform.check_units(attributes)
        transform.check_words(attributes)
        self._rows |= attributes
        seen_vectors = np.array([self._vectors[n] for n in self._seen if n in self._vectors])
        for name, described in zip(attributes, transform(attributes), strict=True):
            if not described.any():
                raise UsageError(f"Class {name!r} has no attribute that sets it apart.")
            count = len(described)
            vector = np.pad(described, (0, self._width - count))
            if self._width > count and name in self._seen:
                # Past the attributes lies how a photographed class looks, which no table says.
                if name in self._vectors and self._taught.get(name) != "examples":
                    old = self._vectors[name]
                    vector = np.concatenate([described * np.linalg.norm(old[:count]), old[count:]])
                else:
                    self._seen.remove(name)
            bias = (
                0.0 if name in self._seen else transform.unseen_bias(vector[None], seen_vectors)[0]
            )
            self._put(name, vector, float(bias), "attributes", "its attributes")

    def show(self, name: str, views: Views, append: bool) -> None:
        """Adds a class from examples, replaces it, or with `append` adds them to what it has."""
        count, total = len(views["summary"]), views["embedding"][:, : self._width].sum(axis=0)
        evidence = float(count)
        if scene := self._scene:
            are_scenes = unit_rows(views["summary"]) @ scene.kernel + scene.bias > 0
            if are_scenes.mean() > 0.5:  # Whoever teaches whole photographs wants them answered.
                self._scene = Dense(0 * scene.kernel, floats([-1]))
        if append and self.has_visual_vector(name):
            earlier = self._evidence.get(name, 1.0)  # A description counts as one image.
            total, evidence = total + earlier * self._vectors[name], evidence + earlier
            self._append(name, total / evidence, count, share=count / evidence)
        else:
            self._anchors, bias = self._anchors.without([name]), self._example_bias(count)
            vector = self._on_sphere(total / count)
            self._put(name, vector, bias, "examples", counted(count, "example"))
        # Unit vectors that disagree add up to less than their number.
        is_cosine = self._head.table.metric == "cosine"
        self._evidence[name] = float(np.linalg.norm(total)) if is_cosine else evidence
        anchor = Anchors.of_classes(views["summary"], np.zeros(count, int), [name])
        self._anchors = self._anchors.joined(anchor)

    def read(
        self, described: Mapping[str, Sequence[str]], texts_of: Callable[[list[str]], np.ndarray]
    ) -> None:
        """Gives words to these classes and to all new ones. Call it last."""
        fusion = self._head.text_fusion
        unread = [name for name in self._vectors if name not in self._texts]
        if not (fusion and (names := list(dict.fromkeys([*described, *unread])))):
            return
        for name, text in zip(names, texts_of(names), strict=True):
            source = "its description" if described.get(name) else "its name"
            if name not in self._vectors:
                self._put(name, np.zeros(self._width), fusion.named_bias or 0, "words", source)
            elif name in self._texts and not np.allclose(self._texts[name], text, atol=1e-4):
                self.changes.append(f"replaced the words of {name}, from {source}")
            self._texts[name] = text
            if not self.has_visual_vector(name):
                width, threshold = self._anchors.vectors.shape[1], self._head.unknown_below
                anchor = fusion.named_anchors([name], text[None], width, threshold)
                self._anchors = self._anchors.without([name]).joined(anchor)

    def finish(self) -> Classes:
        if not self._vectors:
            raise UsageError("That would leave the model with no class.")
        vectors = np.array(list(self._vectors.values()), np.float32)
        if fusion := self._head.text_fusion:
            texts = np.array([self._texts[name] for name in self._vectors])
            vectors = with_texts(vectors, texts, fusion.weight)
        _refuse_twins(dict(zip(self._vectors, vectors, strict=True)), self._taught)
        biases = np.array(list(self._biases.values()), np.float32)
        unchanged = [None if name in self._replaced else name for name in self._head.names]
        kernel_scores, first_opinion = self._head.kernel_scores, self._head.first_opinion
        if first_opinion and self.changes:
            first_opinion = first_opinion.silenced(list(self._vectors))
        return dataclasses.replace(
            self._head,
            kernel_scores=kernel_scores
            and kernel_scores.for_classes(unchanged, list(self._vectors)),
            first_opinion=first_opinion,
            names=list(self._vectors),
            table=ClassTable(vectors, biases, self._head.table.metric),
            anchors=self._anchors,
            seen=self._seen,
            evidence=self._evidence,
            taught=self._taught,
            scene=self._scene,
            transform=self._head.transform and self._head.transform.with_rows(self._rows),
        )

    def _on_sphere(self, mean: np.ndarray) -> np.ndarray:
        return unit_rows(mean) if self._head.table.metric == "cosine" else mean

    def _example_bias(self, count: float) -> float:
        shots, biases = np.transpose(self._head.calibration.example_bias or [(1, 0.0)])
        return float(np.interp(count, shots, biases))

    def _put(self, name: str, vector: np.ndarray, bias: float, origin: str, detail: str) -> None:
        known = name in self._vectors
        if known and np.allclose(self._vectors[name], vector, atol=1e-6):
            return
        self.changes.append(f"{'replaced' if known else 'added'} {name}, from {detail}")
        self._vectors[name], self._biases[name], self._taught[name] = vector, bias, origin
        self._replaced.add(name)

    def _append(self, name: str, mean: np.ndarray, count: int, share: float) -> None:
        """`share` is the new examples' part in the mean."""
        self._vectors[name] = self._on_sphere(mean)
        self.changes.append(f"added {counted(count, 'example')} to {name}")
        if self._taught.get(name) == "examples":
            self._biases[name] = self._example_bias(count / share)
            return
        # The class goes that share of the way to one taught from examples, which takes no penalty.
        penalty = self._head.calibration.seen_penalty * (name in self._seen)
        self._biases[name] += share * (self._example_bias(count) + penalty - self._biases[name])
        self._taught[name] = "more examples"


def _refuse_twins(vectors: dict[str, np.ndarray], taught: Iterable[str]) -> None:
    stacked = np.array(list(vectors.values()))
    for name in taught:
        alike = np.abs(stacked - vectors[name]).max(axis=1) < 1e-6
        if twins := [other for other, same in zip(vectors, alike, strict=True) if same][1:]:
            first = list(vectors)[int(alike.argmax())]
            raise UsageError(f"Classes {first!r} and {twins[0]!r} would be indistinguishable.")
