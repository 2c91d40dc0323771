"""Does attention over other domains' attributes beat the target's own labels?

python -m benchmarks.fair_transfer [--seeds 10]

Within a seed, every model gets the same split, scaler, search, number of steps and selection rule.
"""

import argparse
import collections
import dataclasses
import tempfile
from pathlib import Path

import numpy as np
import scipy.special

from benchmarks import sets
from benchmarks.harness import Scores, tag_scores
from benchmarks.internals import FORMAT
from input_pipelines.folders import read_folder
from input_pipelines.image_set import TEST, TRAIN, VALIDATION, concatenate
from input_pipelines.tables.writing import to_csv
from keras_attr import FeatureExtractor
from keras_attr.layers import PartEncoder
from train.experiment.context import RunContext
from train.experiment.request import Request
from train.experiment.run_folder import RunFolder
from train.papers.cluster import connect
from train.papers.context import TrainingContext
from train.papers.settings import TransferRecipe
from train.papers.transfer.baselines import logistic_baselines
from train.papers.transfer.domains import Domains
from train.papers.transfer.methods import METHODS
from train.papers.transfer.on_features import fit_member
from train.papers.transfer.study_tables import paired_lead
from train.reporting.board import Board
from train.runner import load_data
from train.tasks.registry import prepare

_SETTINGS = {"target_split": (0.4, 0.1, 0.1, 0.4), "standardize_on": "target", "select_by": "f1"}
_METRICS = {"F": "f1", "average precision": "average_precision"}
_COLUMNS = ("baseColour", "gender", "usage", "season")
_FEWEST_OF_EACH_ANSWER = 25
_PAIRS = (
    ("attention", "target only"),
    ("attention", "shuffled"),
    ("attention", "logistic regression"),
    ("attention on parts", "target only on parts"),
)


def write_domains(root: Path) -> list[Path]:
    """Four folders whose attributes were labelled image by image."""
    domains, products = {}, sets.products()
    for category in sorted({row["masterCategory"] for row in products}):
        rows = [row for row in products if row["masterCategory"] == category]
        counts = collections.Counter((column, row[column]) for row in rows for column in _COLUMNS)
        tags = [
            (column, value)
            for (column, value), count in sorted(counts.items())
            if value and min(count, len(rows) - count) >= _FEWEST_OF_EACH_ANSWER
        ]
        domains[root / category.lower()] = sets.tagged_products(rows, tags)
    domains[root / "safety_gear"] = sets.tagged("safety_gear")
    for folder, images in domains.items():
        folder.mkdir(parents=True, exist_ok=True)
        table = [["image", *images.names]]
        for path, labels in zip(images.paths, images.labels.tolist(), strict=True):
            (folder / path.name).write_bytes(path.read_bytes())
            table.append([path.name, *labels])
        (folder / "attributes.csv").write_text(to_csv(table), "utf-8")
    return list(domains)


class Table:
    """Every image's summary and part features. No label shapes the parts."""

    def __init__(self, folders: list[Path]) -> None:
        images = concatenate([read_folder(folder) for folder in folders])
        files = [images.read(row) for row in range(len(images))]
        features = FeatureExtractor("resnet18").extract(files, maps=True)

        def of(rows: np.ndarray) -> dict[str, np.ndarray]:
            return {name: v[rows].astype("float32") for name, v in features._asdict().items()}

        encoder, order = PartEncoder(), np.arange(len(images))
        encoder.adapt(of(np.random.default_rng(0).permutation(order)[:256]))
        parts = [encoder(of(rows))["part_features"] for rows in np.array_split(order, 30)]
        self.parts = np.concatenate(parts).reshape(len(images), -1)
        self.summary = features.summary.astype("float32")
        self.row_of = dict(zip(images.digests, order, strict=True))


def shuffled(domains: Domains, rng: np.random.Generator) -> Domains:
    """Each source image takes the labels of another image of its domain."""
    labels, rows = domains.source_labels.copy(), domains.source_rows
    domain = np.unique(labels[rows] < 0, axis=0, return_inverse=True)[1].ravel()
    for number in np.unique(domain):
        labels[rows[domain == number]] = labels[rng.permutation(rows[domain == number])]
    return dataclasses.replace(domains, source_labels=labels)


def compare(table: Table, target: Path, sources: list[Path], seed: int) -> dict[str, Scores]:
    others = tuple(map(str, sources))
    request = prepare(
        Request("transfer", str(target), others, overrides=_SETTINGS, seed=seed, strategy="single")
    )
    cluster, data, recipe = connect(request.strategy), load_data(request), request.settings
    assert isinstance(recipe, TransferRecipe)
    train, validation, test = map(data.target.rows, (TRAIN, VALIDATION, TEST))
    domains = Domains.join(data.target, data.sources, METHODS["attention-dd"], train)
    rows = [table.row_of[digest] for digest in domains.images.digests]
    summary, parts, truth = table.summary[rows], table.parts[rows], domains.target_labels[test]

    def score(kind: str, on: Domains, features: np.ndarray) -> Scores:
        with tempfile.TemporaryDirectory() as scratch:
            folder = RunFolder(Path(scratch), cluster)
            folder.write_json("config.json", {"format": FORMAT})
            rig = TrainingContext.of(RunContext(request, recipe, cluster, folder, Board(None)))
            steps = recipe.steps_for(len(domains.source_rows))
            member = fit_member(rig, kind, on, features, steps, validation)
        kernel, bias = member.linear
        probabilities = scipy.special.expit(features[test] @ kernel + bias)
        return tag_scores(truth, probabilities, probabilities > 0.5)

    logistic = logistic_baselines(summary, domains.target_labels, train, validation, test)
    return {
        "logistic regression": {
            m: logistic[f"tuned_logistic_{key}"] for m, key in _METRICS.items()
        },
        "target only": score("target-only", domains, summary),
        "attention": score("attention", domains, summary),
        "shuffled": score("attention", shuffled(domains, np.random.default_rng(seed)), summary),
        "target only on parts": score("target-only", domains, parts),
        "attention on parts": score("attention", domains, parts),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    flags = parser.parse_args()
    folders = write_domains(Path("runs", "domains"))
    table, found = Table(folders), collections.defaultdict(list)
    for seed in range(flags.seeds):
        for target in folders:
            sources = [other for other in folders if other != target]
            for model, scores in compare(table, target, sources, seed).items():
                found[model].append([scores[key] for key in _METRICS])
                print(seed, target.name, model, np.round(found[model][-1], 1), flush=True)
    grids = {m: np.reshape(each, (flags.seeds, len(folders), -1)) for m, each in found.items()}
    for i, metric in enumerate(_METRICS):
        print(f"{metric}: {', '.join(folder.name for folder in folders)}; mean")
        for model, grid in grids.items():
            print(f"  {model}: {grid[..., i].mean(axis=0).round(1)}; {grid[..., i].mean():.1f}")
        for ours, rival in _PAIRS:
            pair = [dict(enumerate(grids[model][..., i].tolist())) for model in (ours, rival)]
            print(f"  {ours} less {rival}: {paired_lead(*pair)}")


if __name__ == "__main__":
    main()
