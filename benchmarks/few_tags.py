"""Tags from 60 labelled images, against logistic regression, and how `expected` holds."""

import numpy as np

from benchmarks import harness, sets
from benchmarks.harness import Scores, Split, prefixed, tag_scores

_LABELLED = 60


def by_default(images: sets.Images, split: Split, seed: int) -> Scores:
    model, files = harness.fitted(images, split.train, seed), images.files(split.test)
    truth = images.labels[split.test]
    scores = tag_scores(truth, model.predict_proba(files), model.predict(files))
    scores |= harness.expectation(model, scores["F"])
    scores["F of saying yes"] = tag_scores(truth, np.ones_like(truth), np.ones_like(truth))["F"]
    better = max((plain(images, split, w) for w in (None, "balanced")), key=lambda s: s["F"])
    return scores | prefixed("logistic regression", better)


def plain(images: sets.Images, split: Split, class_weight: str | None) -> Scores:
    """One logistic regression a tag, on standardised features."""
    features, (train, test) = harness.summaries(images), split
    deviation = features[train].std(axis=0)
    # The floor keeps a feature that few images show from being blown up.
    features = (features - features[train].mean(axis=0)) / deviation.clip(0.1 * deviation.mean())
    probabilities = np.zeros(images.labels[test].shape)
    for tag, labels in enumerate(images.labels[train].T):
        if labels.min() == labels.max():
            probabilities[:, tag] = labels[0]
        else:
            model = harness.logistic(features[train], labels, class_weight=class_weight)
            probabilities[:, tag] = model.predict_proba(features[test])[:, 1]
    return tag_scores(images.labels[test], probabilities, probabilities > 0.5)


def with_words(images: sets.Images, split: Split, seed: int) -> Scores:
    from benchmarks.internals import tags_by_names, tags_with_words

    scores = prefixed("names alone", tag_scores(images.labels, *tags_by_names(images)))
    model, files = (
        harness.fitted(images, split.train, seed, recipe="tuned"),
        images.files(split.test),
    )
    answers = model.predict_proba(files), model.predict(files)
    scores |= prefixed("tuned", tag_scores(images.labels[split.test], *answers))
    for way, tagging in tags_with_words(images, split, seed):
        scores |= prefixed(way, tag_scores(images.labels[split.test], *tagging))
    return scores


def main() -> None:
    parser = harness.parser(__doc__, sets.OF_TAGS, draws=10)
    parser.add_argument("--words", action="store_true", help="also with the second backbone")
    flags = parser.parse_args()

    def one_draw(name: str, seed: int) -> Scores:
        images, rng = sets.tagged(name), np.random.default_rng(seed)
        split = harness.split_off(images, rng.permutation(images.rows)[:_LABELLED])
        scores = by_default(images, split, seed)
        return scores | (with_words(images, split, seed) if flags.words else {})

    harness.report(flags, one_draw)


if __name__ == "__main__":
    main()
