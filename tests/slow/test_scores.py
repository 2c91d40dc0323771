"""Floors under the headline scores, on the synthetic `demo` with shorter training."""

import pytest

import keras_attr
from tests.support import draw_class
from train import api

# Chance is 1.9 among all 52 classes, and 20 in a 5-way episode.
FLOORS = {
    "gzsl": ({"epochs": 4}, {"unseen": 40, "seen": 60}),
    "fsl": ({"epochs": 2}, {"5way_1shot": 80}),
    "da": ({"epochs": 3, "adapt_epochs": 1}, {"exported": 40}),
    "transfer": ({"trials": 3, "epochs": 20, "xla": "off"}, {"f1": 50}),
}


@pytest.mark.parametrize("task", FLOORS)
def test_the_demo_scores_far_above_chance(task):
    overrides, floors = FLOORS[task]
    metrics = api.train(task, "demo", overrides=overrides, export=False).metrics
    assert all(metrics[name] >= floor for name, floor in floors.items()), metrics


def test_the_default_path_with_the_real_dinov2_tells_creatures_apart(tmp_path):
    for number in range(3):
        draw_class(tmp_path / "pets" / str(number), number, 5)
    result = api.train("fsl", tmp_path / "pets")
    assert result.results["weights"]["origin"].startswith("hf://facebook/dinov2-small@")
    fresh = [draw_class(tmp_path / "new", number, 1, seed=number + 1)[0] for number in range(3)]
    assert [p.labels[0] for p in keras_attr.load(result.export).predict(fresh)] == ["0", "1", "2"]
