"""Zero-shot from a few photographed animals and AwA2's table of 50.

Each draw takes 12 photographs of some classes. It is scored, among all 50 rows, on the other
photographs of those classes and on those of the rest of the 29 that `animals` has.
"""

import numpy as np

from benchmarks import harness, internals, sets
from input_pipelines.datasets.builder import class_table, numbered

_PHOTOGRAPHS = 12


def one_draw(name: str, seed: int) -> harness.Scores:
    images, awa2 = sets.classified(name), sets.data_folder() / "awa2/Animals_with_Attributes2"
    values = np.loadtxt(awa2 / "predicate-matrix-continuous.txt")
    table = class_table(numbered(awa2 / "classes.txt"), numbered(awa2 / "predicates.txt"), values)
    table = {animal: table[animal] for animal in (*images.names, *table)}
    scores: harness.Scores = {}
    for classes in (8, 20):
        rng = np.random.default_rng(seed)
        photographed = np.isin(images.labels, rng.permutation(len(images.names))[:classes])
        split = harness.draw(images, np.flatnonzero(photographed), _PHOTOGRAPHS, rng)
        found = internals.zero_shot(images, harness.summaries(images), table, split, seed)
        scores |= harness.prefixed(f"{classes} classes", found)
    return scores


if __name__ == "__main__":
    harness.report(harness.parser(__doc__, ["animals"], draws=20).parse_args(), one_draw)
