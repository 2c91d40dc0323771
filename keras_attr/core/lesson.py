"""What a model is to be taught, and whether it can be."""

import collections
import dataclasses
import difflib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from keras_attr.core.dataset import Dataset
from keras_attr.core.head import Head
from keras_attr.core.model import FeaturePipeline, FittedState
from keras_attr.core.support_set import SupportImages
from keras_attr.errors import UsageError
from keras_attr.evaluation.expected import Expected
from keras_attr.evaluation.gate import Change
from keras_attr.evaluation.policy import Policy
from keras_attr.heads.class_vectors import Row
from keras_attr.heads.embedding import Views
from keras_attr.names import name_key
from keras_attr.regions import Mask
from keras_attr.words.prompts import Descriptions

MORE_EXAMPLES = "more examples"

# Gives the views and the embedding of the images with these digests.
Embed = Callable[[Sequence[str]], Views]


class Taught(NamedTuple):
    """A lesson's result. `expected` is None unless the whole model was fitted again."""

    state: FittedState
    changes: list[str]
    expected: Expected | None = None
    change: Change | None = None
    remarks: Sequence[str] = ()

    @property
    def objection(self) -> str | None:
        """Why the taught model should not be served, if it is clearly worse."""
        return self.change.objection if self.change else None


@dataclasses.dataclass(frozen=True)
class Lesson:
    """The changes to make, by the name of a class or tag. Images are given as digests.

    Attributes:
        absent: images that lack a tag.
        described: names too, with no descriptions.
        append: examples add to what a class has, and do not replace it.
        groups, weights: by digest. An image without a group is one of its own.
        policy: rules for the model to take on.
        options: new values for the kind's options.
        masks: by digest, where an example's defect lies.
        annotated: images with their boxes or masks.
        pipeline: the model's, for a kind that encodes its images again.
    """

    examples: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    absent: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    attributes: Mapping[str, Row] = dataclasses.field(default_factory=dict)
    described: Descriptions = dataclasses.field(default_factory=dict)
    remove: Sequence[str] = ()
    append: bool = True
    groups: Mapping[str, str] = dataclasses.field(default_factory=dict)
    weights: Mapping[str, float] = dataclasses.field(default_factory=dict)
    policy: Policy | None = None
    options: Mapping[str, float] = dataclasses.field(default_factory=dict)
    masks: Mapping[str, Mask] = dataclasses.field(default_factory=dict)
    annotated: Dataset | None = None
    pipeline: FeaturePipeline | None = None

    @property
    def is_empty(self) -> bool:
        named = self.examples or self.absent or self.attributes or self.described or self.remove
        return not (named or self.annotated or self.options)

    def check(self, head: Head) -> None:
        """Refuses what no kind of model can be taught."""
        names = [*self.attributes, *self.examples, *self.remove]
        if self.is_empty:
            raise UsageError("Nothing to teach: give examples, names, attributes or a removal.")
        for group in (names, [*self.described, *self.remove], [*self.absent, *self.remove]):
            counts = collections.Counter(map(name_key, group))
            for name in group:
                if not name.strip() or counts[name_key(name)] > 1:
                    raise UsageError(f"Class {name!r} must have a name, and be given only once.")
        if empty := [name for name, images in self.examples.items() if not images]:
            raise UsageError(f"At least one image is needed. Received none for {empty[0]!r}.")
        known = set(map(name_key, head.names))
        for name in self.remove:
            if name_key(name) not in known:
                near = difflib.get_close_matches(name, head.names, n=1, cutoff=0.4)
                hint = f" Did you mean {near[0]!r}?" if near else ""
                raise UsageError(f"The model has no class {name!r} to remove.{hint}")

    def check_words_and_attributes(self, head: Head, takes_attributes: bool = False) -> None:
        if self.described and not head.text_fusion:
            raise UsageError(
                "This model does not read words. One that was trained on a folder with "
                "--set words=true or --recipe accurate does, and so does one from `run --names`."
            )
        if self.attributes and not takes_attributes:
            raise UsageError("Only a zero-shot model learns from attributes. Give examples.")

    def with_groups_of(self, dataset: Dataset) -> "Lesson":
        """Returns a copy with the data set's weights and groups, doubtful ones included."""
        groups = dataset.doubtful_groups.groups if dataset.doubtful_groups else dataset.groups
        weights = np.ones(len(dataset)) if dataset.weights is None else dataset.weights
        return dataclasses.replace(
            self,
            groups=dict(zip(dataset.digests.tolist(), groups, strict=True)),
            weights=dict(zip(dataset.digests.tolist(), weights, strict=True)),
        )

    def renamed(self, name_of: Callable[[str], str]) -> "Lesson":
        return dataclasses.replace(
            self,
            examples={
                name_of(n): list(dict.fromkeys(images)) for n, images in self.examples.items()
            },
            absent={name_of(name): images for name, images in self.absent.items()},
            attributes={name_of(name): row for name, row in self.attributes.items()},
            described={name_of(name): texts for name, texts in self.described.items()},
            remove=[name_of(name) for name in self.remove],
        )

    def support_images(
        self, digests: Sequence[str], labels: np.ndarray, views: Views
    ) -> SupportImages:
        groups = np.array([self.groups.get(digest, digest) for digest in digests], str)
        weights = np.array([self.weights.get(digest, 1.0) for digest in digests])
        return SupportImages.of(digests, labels, views, groups, weights, taught=True)

    def noted_in(self, state: FittedState) -> FittedState:
        """Returns `state` with the lesson recorded, so that a later run can repeat it."""
        support, taught = state.support, state.head.taught
        gone = {*self.remove, *(() if self.append else self.examples)}
        attributes = {name: row for name, row in support.attributes.items() if name not in gone}
        descriptions = {
            n: texts for n, texts in support.descriptions.items() if n not in self.remove
        }
        given = set(map(name_key, [*self.examples, *self.attributes, *self.described]))
        removed = [name for name in support.removed if name_key(name) not in given]
        # What only a lesson had added cannot come back with the data.
        removed += [name for name in self.remove if is_from_data(name, taught)]
        if self.policy:
            state = state.with_head(policy=self.policy.unproven())
        return state.with_support(
            attributes=attributes | dict(self.attributes),
            descriptions=descriptions | dict(self.described),
            removed=list(dict.fromkeys(removed)),
        )


def is_from_data(name: str, taught: Mapping[str, str]) -> bool:
    """Whether a head's class or tag came from its run, and a lesson has at most added to it."""
    return taught.get(name, MORE_EXAMPLES) == MORE_EXAMPLES
