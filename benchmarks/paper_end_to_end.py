"""Trains `--recipe paper` end to end on each LDVA task, at a size that two cores can finish.

python -m benchmarks.paper_end_to_end

Each run has an untrained twin: the same start, and one step at a learning rate of zero.
The learning curves go to runs/paper-end-to-end/curves.png.
"""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from benchmarks.internals import built_in, new_figure
from input_pipelines.image_set import TEST, TRAIN, VALIDATION, ImageSet
from input_pipelines.splits import novel_classes
from input_pipelines.tables.split_table import format_split_table
from train import api
from train.commands import console

_OUT = Path("runs", "paper-end-to-end")
_UNTRAINED = {"epochs": 1, "steps_per_epoch": 1, "learning_rate": 0, "grouping_learning_rate": 0}


def _few_classes(images: ImageSet, counts: Mapping[str, int]) -> np.ndarray:
    """All rows of that many classes of each split, among those that no earlier split has."""
    rng, kept = np.random.default_rng(0), list[int]()
    seen = images.classes_in(images.rows(TRAIN))
    for split, count in counts.items():
        among = seen if split == TRAIN else novel_classes(images, split)
        kept.extend(rng.permutation(among)[:count])
    return np.flatnonzero(np.isin(images.labels, kept))


def _few_images(images: ImageSet) -> np.ndarray:
    rng = np.random.default_rng(0)
    drawn = [rng.permutation(images.rows(split))[:n] for split, n in ((TRAIN, 1600), (TEST, 1000))]
    return np.sort(np.concatenate(drawn))


@dataclasses.dataclass(frozen=True)
class Cut:
    dataset: str
    rows: Callable[[ImageSet], np.ndarray]
    settings: Mapping[str, object]
    scores: tuple[str, ...]
    stage: str
    curve: str
    curve_label: str
    source: tuple[str, ...] = ()
    twin_settings: Mapping[str, object] = dataclasses.field(default_factory=dict)


_CUTS = {
    "gzsl": Cut(
        "cub",
        lambda images: _few_classes(images, {TRAIN: 16, VALIDATION: 8, TEST: 10}),
        {"image_size": 112, "epochs": 8},
        ("zsl", "unseen", "seen", "h"),
        "calibrate",
        "validation/h",
        "H on validation",
    ),
    "fsl": Cut(
        "omniglot",
        lambda images: _few_classes(images, {TRAIN: 120, VALIDATION: 20, TEST: 50}),
        {"image_size": 96, "epochs": 4, "train_on_validation": False},
        ("5way_1shot", "20way_1shot"),
        "train",
        "validation/20way_1shot",
        "20-way 1-shot on validation",
    ),
    "da": Cut(
        "mnist",
        _few_images,
        {"image_size": 96, "source_images": 1800, "epochs": 6, "adapt_epochs": 1},
        ("source_only", "adapted"),
        "source",
        "validation/source_accuracy",
        "Accuracy on the source's validation",
        source=("usps",),
        twin_settings={"adapt_epochs": 1, "adapt_learning_rate": 0},
    ),
}


def run_with_twin(task: str, cut: Cut) -> tuple[api.Result, api.Result]:
    images, table = built_in(task, cut.dataset, cut.source), _OUT / f"{task}.csv"
    table.write_text(format_split_table(images.take(cut.rows(images))), "utf-8")

    def run(overrides: Mapping[str, object]) -> api.Result:
        return api.train(
            task,
            cut.dataset,
            source=cut.source,
            recipe="paper",
            splits=table,
            overrides=overrides,
            export=False,
        )

    return run(cut.settings), run({**cut.settings, **_UNTRAINED, **cut.twin_settings})


def curve(run: api.Result, stage: str, name: str) -> list[float]:
    """One value an epoch, from the run's TensorBoard files."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.util.tensor_util import make_ndarray

    events = EventAccumulator(str(run.out / "tensorboard" / stage), {"tensors": 0}).Reload()
    by_epoch = {e.step: float(make_ndarray(e.tensor_proto)) for e in events.Tensors(name)}
    return [by_epoch[epoch] for epoch in sorted(by_epoch)]


def main() -> None:
    console.quieten_tensorflow()
    _OUT.mkdir(parents=True, exist_ok=True)
    figure = new_figure(3.3 * len(_CUTS), 4.6)
    for task, column in zip(_CUTS, figure.subplots(2, len(_CUTS), squeeze=False).T, strict=True):
        cut = _CUTS[task]
        trained, twin = run_with_twin(task, cut)
        for key in cut.scores:
            print(f"{task} {key}: {trained.metrics[key]:.2f}, untrained {twin.metrics[key]:.2f}")
        shown = {"train/task": "The task's loss", cut.curve: cut.curve_label}
        for axes, (name, label) in zip(column, shown.items(), strict=True):
            values = curve(trained, cut.stage, name)
            axes.plot(range(1, len(values) + 1), values, "o-", label="trained")
            axes.axhline(curve(twin, cut.stage, name)[0], color="grey", ls="--", label="untrained")
            axes.set_ylabel(label, fontsize=9)
        column[0].set_title(f"{task}: {' to '.join((*cut.source, cut.dataset))}")
        column[1].set_xlabel("Epoch")
    figure.axes[0].legend()
    figure.savefig(_OUT / "curves.png")


if __name__ == "__main__":
    main()
