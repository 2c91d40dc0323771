import dataclasses
import json
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_attr
from keras_attr.metrics.attributes import mean_attribute_scores
from tests import support
from tests.support import ATTRIBUTES, board_tags, image_set, quick, read_csv
from train import evaluate, study
from train.papers.transfer.baselines import logistic_baselines
from train.papers.transfer.domains import Domains, balancing
from train.papers.transfer.methods import METHODS
from train.papers.transfer.study_tables import paired_lead


def domain(name, splits, attributes):
    images = image_set([0] * len(splits)).with_splits(splits)
    labels = np.ones((len(splits), len(attributes)), np.int8)
    return dataclasses.replace(images, name=name, attribute_names=attributes, attributes=labels)


@pytest.mark.parametrize(
    ("method", "rows", "labels", "own"),
    [
        ("attention-dd", [3, 4], [[1], [1]], None),
        ("attention-sd", [1], [[1, 1]], [0, 1]),
        ("attention-ad", [1, 3, 4], [[1, 1, -1], [-1, -1, 1], [-1, -1, 1]], [0, 1]),
    ],
)
def test_labels_are_unknown_outside_an_images_own_domain(method, rows, labels, own):
    target = domain("target", ["train", "source", "test"], ("a", "b"))
    joined = Domains.join(
        target, [domain("other", ["source"] * 2, ("a",))], METHODS[method], np.array([0])
    )
    assert joined.source_rows.tolist() == rows
    assert joined.source_labels[rows].tolist() == labels
    assert joined.own_columns == own
    targets, sources = joined.plan(2, 3, with_source=True)(np.random.default_rng(0))
    assert targets.tolist() == [[0] * 3] * 2 and set(sources.ravel()) == set(rows)


@pytest.mark.parametrize("method", ["attention-sd", "finetune-ad"])
def test_the_export_gives_the_reported_scores_by_name(method, zoo, sketches, tmp_path):
    result = quick(
        "transfer", zoo, tmp_path, export=True, source=sketches, method=method, steps_per_epoch=10
    )
    test = [row["image"] for row in read_csv(result.out / "splits.csv") if row["split"] == "test"]
    truth = {
        row.pop("image"): list(map(int, row.values())) for row in read_csv(zoo / "attributes.csv")
    }
    answers = keras_attr.load(result.export).predict(zoo / name for name in test)
    present = np.array([[name in answer.present for name in ATTRIBUTES] for answer in answers])
    served = mean_attribute_scores(np.array([truth[name] for name in test]), present)
    assert served == pytest.approx({name: result.metrics[name] for name in served}, abs=0.5)

    if method == "finetune-ad":
        tuned = keras.saving.load_model(result.out / "model.keras").backbone.get_weights()[0]
        after_sources = support.checkpoint(result.out, "source").values()
        assert not any(np.array_equal(tuned, weight) for weight in after_sources)


def test_the_default_method_refits_and_shows_its_trials_and_attention(
    zoo, sketches, tmp_path, capsys
):
    result = quick("transfer", zoo, tmp_path, export=True, source=sketches, refit=True, xla="auto")
    assert result.results["method"] == "attention-dd"
    assert result.results["examples"]["train"] > 55
    assert result.results["attention_by_domain"] == pytest.approx({"sketches": 1})
    tags = board_tags(result.out)
    assert "_hparams_/session_start_info" in tags["attention-trials/1"]
    assert "Attention over source attributes" in tags["results"]
    assert "Tags, worst first" in (result.out / "report.html").read_text("utf-8")

    capsys.readouterr()
    assert evaluate.main([str(result.export), str(zoo), "--format", "json"]) == 0
    evaluated = json.loads(capsys.readouterr().out)
    assert evaluated["trained_on"] == 100
    assert [row["name"] for row in evaluated["attributes"]] == ATTRIBUTES
    assert keras_attr.load(result.export).teach(remove=ATTRIBUTES[0]).classes == ATTRIBUTES[1:]


def test_the_study_writes_the_papers_tables_and_resumes(zoo, sketches, tmp_path, capsys):
    settings = [f"{key}={value}" for key, value in support.QUICK["transfer"].items()]
    methods = ["target-only", "attention-dd", "attention-ad"]
    flags = [
        "--domains",
        str(zoo),
        str(sketches),
        "--out",
        "study",
        "--set",
        *settings,
        "--methods",
        *methods,
    ]
    assert study.main(flags) == 0
    table = read_csv("study/table2_f_measure.csv")
    assert [row["method"] for row in table][2:] == methods
    labelled = [int(row["target images trained on"]) for row in table]
    assert len(set(labelled[:-1])) == 1 and labelled[-1] > 3 * labelled[0]
    assert read_csv("study/table3_attention_dd.csv")[0] == {
        "target / source": "zoo",
        "zoo": "0.0",
        "sketches": "1.0",
    }
    assert len(read_csv("study/table5_sources.csv")) == 2 * len(ATTRIBUTES)
    assert len(list((tmp_path / "study").glob("table*.md"))) == 5
    assert board_tags("study")["study"] == {"table3_attention_dd", "table4_attention_ad"}

    shutil.rmtree("study/runs/zoo/attention-dd")
    capsys.readouterr()
    assert study.main(flags) == 0
    assert capsys.readouterr().err.count("This run is finished") == 5
    assert read_csv("study/table2_f_measure.csv") == table

    assert study.main([*flags, "--targets", "sketches"]) == 0
    alone = read_csv("study/table2_f_measure.csv")
    assert [row["mean"] for row in alone] == [row["sketches"] for row in table]
    assert [row["zoo"] for row in read_csv("study/table3_attention_dd.csv")] == ["1.0"]
    assert study.main([*flags, "--targets", "aquarium"]) == 2
    assert "aquarium" in capsys.readouterr().err


def test_a_lead_is_paired_by_seed():
    rival = {0: [10, 20], 1: [50, 60], 2: [80, 90], 3: [0, 0]}
    assert paired_lead({0: [11, 21], 1: [54, 60], 2: [83, 93]}, rival) == "+2.0 (-0.5 to +4.5)"
    assert paired_lead({1: [50, 58]}, rival) == "-1.0"
    assert paired_lead({1: [50, 58]}, {}) == ""


def test_balancing_raises_only_the_positives_of_rare_attributes():
    weigh = balancing(np.array([[1, 1, -1], *[[0, 1, -1]] * 5]))
    assert weigh(tf.constant([[1, 1, 1], [0, 0, 0]])).numpy().tolist() == [[3, 1, 1], [1, 1, 1]]


@pytest.mark.parametrize("validation", [[1, 2], [10, 1]], ids=["no positive", "all settings miss"])
def test_the_tuned_baseline_stays_strong_when_validation_cannot_choose(validation):
    labels = (np.arange(100) % 10 == 0).astype(np.int8)[:, None]
    features = 4.0 * labels + np.random.default_rng(0).normal(size=(100, 8))
    features[10] = -4
    rows = np.arange(20, 60), np.array(validation), np.arange(60, 100)
    scores = logistic_baselines(features, labels, *rows)
    assert scores["tuned_logistic_f1"] == scores["balanced_logistic_f1"] == 100
