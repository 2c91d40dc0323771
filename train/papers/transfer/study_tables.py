"""The paper's Tables 1–5, from the results of a study's runs."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.stats
from PIL import Image

from keras_attr.reporting import pictures
from train.papers.transfer.methods import DEFAULT_ALONE
from train.reporting.board import Board
from train.reporting.markdown import Rows, markdown, write_result, write_table

Run = dict[str, Any]
BySeed = Mapping[int, Sequence[float]]  # A score for each target.

_BASELINES = {
    "logistic": "logistic regression, C = 1",
    "tuned_logistic": "logistic regression, tuned C and class weights",
}
_COLUMNS = (
    "mean",
    "sd over seeds",
    f"lead over {DEFAULT_ALONE}",
    "seeds",
    "target images trained on",
    "overrides",
)


def write_tables(runs: Sequence[Run], domains: list[str], folder: Path) -> str:
    """Writes each table as CSV and Markdown, and gives the first two as Markdown."""
    targets = list(dict.fromkeys(run["dataset"] for run in runs))
    tables = {
        "table1_accuracy": _scores(runs, targets, "accuracy"),
        "table2_f_measure": _scores(runs, targets, "f1"),
    }
    headline = "\n".join(f"{name}\n\n{markdown(rows)}" for name, rows in tables.items())

    board = Board(folder / "tensorboard")
    for name, method in (
        ("table3_attention_dd", "attention-dd"),
        ("table4_attention_ad", "attention-ad"),
    ):
        if chosen := [run for run in runs if run["method"] == method]:
            weights = np.array([[_attention(chosen, t, s) for s in domains] for t in targets])
            body = [
                [t, *np.round(row, 2).tolist()] for t, row in zip(targets, weights, strict=True)
            ]
            tables[name] = [["target / source", *domains], *body]
            picture = pictures.heat_map(weights, targets, domains)
            png = io.BytesIO()
            Image.fromarray(picture).save(png, "PNG")
            write_result(folder / f"{name}.png", png.getvalue())
            board.image("study", name, picture)
    if chosen := [run for run in runs if run["method"] == "attention-dd"]:
        tables["table5_sources"] = _strongest(
            [run for run in chosen if run["seed"] == chosen[0]["seed"]]
        )

    for name, rows in tables.items():
        write_table(rows, folder, name)
    return headline


def _scores(runs: Sequence[Run], targets: list[str], metric: str) -> Rows:
    plain = [run for run in runs if "baseline" in run]
    lines = [
        (label, plain, "baseline", f"{key}_{metric}") for key, label in _BASELINES.items() if plain
    ]
    for method in dict.fromkeys(run["method"] for run in runs):
        lines.append((method, [run for run in runs if run["method"] == method], "metrics", metric))

    alone = _by_seed(
        [run for run in runs if run["method"] == DEFAULT_ALONE], targets, "metrics", metric
    )
    rows: Rows = [["method", *targets, *_COLUMNS]]
    for label, chosen, section, key in lines:
        scores = _by_seed(chosen, targets, section, key)
        grid = np.array(list(scores.values()))
        rows.append(
            [
                label,
                *np.round([*grid.mean(axis=0), grid.mean()], 1).tolist(),
                round(float(grid.mean(axis=1).std(ddof=1)), 1) if len(grid) > 1 else "",
                "" if label == DEFAULT_ALONE else paired_lead(scores, alone),
                len(grid),
                round(float(np.mean([run["target_images_trained_on"] for run in chosen]))),
                " ".join(f"{name}={value}" for name, value in chosen[0]["overrides"].items()),
            ]
        )
    return rows


def _by_seed(runs: Sequence[Run], targets: list[str], section: str, key: str) -> BySeed:
    score = {(run["seed"], run["dataset"]): run[section].get(key, np.nan) for run in runs}
    seeds = sorted({seed for seed, _ in score})
    return {seed: [score.get((seed, target), np.nan) for target in targets] for seed in seeds}


def paired_lead(ours: BySeed, rival: BySeed) -> str:
    """The mean lead and its 95% interval. A seed decides the split, so pairing takes that out."""
    leads = [np.mean(ours[seed]) - np.mean(rival[seed]) for seed in ours if seed in rival]
    if len(leads) < 2:
        return f"{leads[0]:+.1f}" if leads else ""
    lead = np.mean(leads)
    reach = scipy.stats.sem(leads) * scipy.stats.t.ppf(0.975, len(leads) - 1)
    return f"{lead:+.1f} ({lead - reach:+.1f} to {lead + reach:+.1f})"


def _attention(runs: Sequence[Run], target: str, source: str) -> float:
    shares = [run["attention_by_domain"].get(source, 0) for run in runs if run["dataset"] == target]
    return float(np.mean(shares))


def _strongest(runs: Sequence[Run]) -> Rows:
    return [["domain", "attribute", "strongest sources"]] + [
        [
            run["dataset"],
            row["name"],
            "; ".join(f"{s['name']} ({s['domain']})" for s in row["sources"]),
        ]
        for run in runs
        for row in run["attributes"]
    ]
