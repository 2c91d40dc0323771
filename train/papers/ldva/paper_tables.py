"""Tables 1–3 of the LDVA paper: its figures, and the runs that stand beside them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from train.reporting.markdown import Rows, mean_and_spread


class Experiment(NamedTuple):
    task: str
    dataset: str
    source: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return " → ".join((*self.source, self.dataset))


class Column(NamedTuple):
    """`metrics` and `paper` have an entry for each of the table's rows."""

    experiment: Experiment
    heading: str
    metrics: tuple[str, ...]
    paper: tuple[float, ...]


class Table(NamedTuple):
    name: str
    rows: tuple[str, ...]
    columns: list[Column]

    @property
    def experiments(self) -> list[Experiment]:
        return list(dict.fromkeys(column.experiment for column in self.columns))

    def beside(self, ours: Mapping[Experiment, Sequence[Mapping[str, float]]], who: str) -> Rows:
        """`ours` has each seed's metrics. A cell without a score is empty."""
        lines: Rows = [
            ["", *(f"{column.experiment.name} {column.heading}".strip() for column in self.columns)]
        ]
        for index, row in enumerate(self.rows):
            scores = [
                [
                    seed[column.metrics[index]]
                    for seed in ours.get(column.experiment, ())
                    if column.metrics[index] in seed
                ]
                for column in self.columns
            ]
            lines.append([f"The paper, {row}", *(column.paper[index] for column in self.columns)])
            lines.append([f"{who}, {row}", *map(mean_and_spread, scores)])
        return lines


_FEW_SHOT = [
    Column(
        Experiment("fsl", name),
        f"{ways}-way {shots}-shot",
        (f"{ways}way_{shots}shot",),
        (published,),
    )
    for name, ways, shots, published in (
        ("omniglot", 5, 1, 98.9),
        ("omniglot", 5, 5, 99.8),
        ("omniglot", 20, 1, 96.5),
        ("omniglot", 20, 5, 99.3),
        ("mini_imagenet", 5, 1, 61.7),
        ("mini_imagenet", 5, 5, 78.7),
    )
]
_ZERO_SHOT = [
    Column(Experiment("gzsl", name), heading, (f"{key}_uncalibrated", key), published)
    for name, figures in (
        ("cub", ((33.4, 59.2), (87.5, 74.6), (48.4, 66.0))),
        ("awa2", ((41.6, 54.6), (91.3, 87.7), (57.2, 67.3))),
        ("apy", ((24.5, 41.1), (72.0, 68.0), (36.6, 51.2))),
    )
    for (heading, key), published in zip(
        (("unseen", "unseen"), ("seen", "seen"), ("H", "h")), figures, strict=True
    )
]
_ADAPTATION = [
    Column(Experiment("da", target, (source,)), "", ("source_only", "adapted"), published)
    for source, target, published in (
        ("mnist", "usps", (94.8, 98.8)),
        ("usps", "mnist", (96.1, 96.8)),
        ("svhn", "mnist", (82.4, 95.2)),
    )
]
TABLES = {
    1: Table("table1_few_shot", ("accuracy",), _FEW_SHOT),
    2: Table("table2_zero_shot", ("uncalibrated", "calibrated"), _ZERO_SHOT),
    3: Table("table3_adaptation", ("source only", "adapted"), _ADAPTATION),
}
