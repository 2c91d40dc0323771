import shutil

import keras
import numpy as np
import pytest

import keras_attr
from keras_attr.errors import InputError
from keras_attr.preprocessing import load_image
from tests.support import CLASSES, board_tags, draw_class, quick


@pytest.fixture
def pets(tmp_path):
    for number, (name, count) in enumerate({"ant": 8, "bee": 8, "cat": 8, "rare": 2}.items()):
        draw_class(tmp_path / "pets" / name, number, count)
    return tmp_path / "pets"


def test_a_small_folder_is_scored_as_deployed_and_refitted(pets, tmp_path, logged):
    result = quick("fsl", pets, tmp_path, export=True, refit=True)
    assert "all_classes" in result.metrics and "3way_1shot" not in result.metrics
    assert "Used for training only: rare" in logged()
    rare = result.results["classes"][-1]
    assert (rare["name"], rare["count"], rare["recall"], rare["misses"]) == ("rare", 0, None, None)
    model = keras_attr.load(result.export)
    assert model.classes == ["ant", "bee", "cat", "rare"]
    fresh = [draw_class(tmp_path / "new", number, 1, seed=number + 1)[0] for number in range(4)]
    assert [prediction.labels[0] for prediction in model.predict(fresh)] == model.classes


def test_copies_change_nothing_and_a_rerun_encodes_only_what_is_new(pets, tmp_path, logged):
    cache = {"cache_dir": tmp_path / "cache"}
    first = quick("fsl", pets, tmp_path / "first", **cache)
    for path in list(pets.rglob("*.png")):
        for copy in range(3):
            shutil.copy(path, path.with_name(f"copy {copy} of {path.name}"))
    assert quick("fsl", pets, tmp_path / "second", **cache).metrics == first.metrics
    assert logged().count("new images of") == 1

    draw_class(pets / "ant", 0, 2, seed=1)
    shutil.copy(draw_class(tmp_path / "other", 1, 1, seed=2)[0], pets / "bee" / "0-0.png")
    quick("fsl", pets, tmp_path / "third", **cache)
    assert "Encoding 3 new images of 29" in logged()


def test_the_paper_recipe_holds_out_classes_pretrains_and_exports_them_all(zoo, tmp_path):
    result = quick(
        "fsl", zoo, tmp_path, export=True, recipe="paper", fine_tune=True, pretrain_epochs=1
    )
    assert result.results["examples"] == {"train": 60, "validation": 20, "test": 20}
    assert {"2way_1shot", "2way_5shot"} <= result.metrics.keys()
    assert "validation/2way_1shot" in board_tags(result.out)["train"]
    assert (result.out / "checkpoints" / "pretrain.npz").exists()
    assert keras_attr.load(result.export).classes == CLASSES


def test_with_turns_every_form_of_the_model_joins_the_codes_of_four_views(pets, tmp_path):
    result = quick("fsl", pets, tmp_path, export=True, fine_tune=True, turns=True, hidden_units=8)
    photos = sorted(pets.glob("*/0-0.png"))
    pixels = np.stack([load_image(photo, 16) for photo in photos])
    model = keras.saving.load_model(result.out / "model.keras")
    joined = model.encode(pixels)["code"]
    best = [model.classes[at] for at in np.argmax(model(pixels), axis=1)]
    for engine in ("auto", "tensorflow"):
        served = keras_attr.load(result.export, engine=engine)
        assert served.engine == {"auto": "onnx"}.get(engine, engine)
        assert [prediction.labels[0] for prediction in served.predict(photos)] == best
        np.testing.assert_allclose(served.encode(photos), joined, atol=1e-3)

    model.backbone.turns = False
    views = [model.encode(np.rot90(pixels, turn, (1, 2)))["code"] for turn in range(4)]
    np.testing.assert_allclose(joined, np.concatenate(views, axis=1), atol=1e-4)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"ways": 2}, "Add --set hold_out=classes"),
        ({"ways": 4, "hold_out": "classes"}, "need 4 classes to score, and there are 2"),
        ({"ways": 2, "queries": 10, "hold_out": "classes"}, "10 queries: "),
    ],
)
def test_episodes_that_the_data_cannot_fill_are_refused_before_training(
    asked, message, zoo, tmp_path
):
    with pytest.raises(InputError, match=message):
        quick("fsl", zoo, tmp_path, **asked)
    assert not (tmp_path / "out").exists()


def test_one_image_a_class_gives_a_model_and_no_score(tmp_path):
    for number in range(2):
        draw_class(tmp_path / "pets" / str(number), number, 1)
    result = quick("fsl", tmp_path / "pets", tmp_path)
    assert "all_classes" not in result.metrics
    assert any("left out" in note for note in result.results["notes"])
