"""A synthetic data set that needs no download."""

import functools
import itertools
from pathlib import Path

import numpy as np

from input_pipelines.datasets import creatures
from input_pipelines.datasets.builder import Builder, Catalogue, Example, class_table, png
from input_pipelines.datasets.raw_files import RawFile
from input_pipelines.image_set import TEST, TRAIN, VALIDATION

_SEED = 2019
_CLASSES = {TRAIN: 36, VALIDATION: 8, TEST: 8}
_IMAGES_PER_CLASS = 25
_SEEN_TEST_IMAGES = 5
# How often a part strays from its class's colour, so that images have attributes of their own.
_STRAYING = 0.02


class Demo(Builder):
    """Synthetic creatures whose four parts vary in colour and shape, painted on a dark ground."""

    SYNTHETIC = True
    SKETCH = False

    def catalogue(self, raw: dict[RawFile, Path]) -> Catalogue:
        colours = list(creatures.COLOURS)
        traits = list(itertools.product(creatures.PARTS, (*colours, *creatures.SHAPES)))
        attributes = [f"{trait} {part}" for part, trait in traits]
        roles = [split for split, count in _CLASSES.items() for _ in range(count)]
        classes = [f"synthetic creature {number:02d}" for number in range(len(roles))]
        species_rng, rng = np.random.default_rng(_SEED), np.random.default_rng([_SEED, self.SKETCH])
        examples, table = [], []
        for label, role in enumerate(roles):
            species = {
                part: (str(species_rng.choice(colours)), str(species_rng.choice(creatures.SHAPES)))
                for part in creatures.PARTS
            }
            table.append([trait in species[part] for part, trait in traits])
            for number in range(_IMAGES_PER_CLASS):
                appearance = {
                    part: (str(rng.choice(colours)) if rng.random() < _STRAYING else colour, shape)
                    for part, (colour, shape) in species.items()
                }
                image, centres = creatures.draw(appearance, self.SKETCH, rng)
                examples.append(
                    Example(
                        f"{classes[label]}/{number:02d}.png",
                        functools.partial(png, image),
                        label,
                        TEST if number < _SEEN_TEST_IMAGES else role,
                        attributes=[trait in appearance[part] for part, trait in traits],
                        keypoints=centres.ravel(),
                    )
                )
        return Catalogue(
            classes, examples, class_table(classes, attributes, np.array(table)), attributes
        )


class DemoSketch(Demo):
    """The same synthetic species, as other individuals sketched on paper."""

    SKETCH = True
