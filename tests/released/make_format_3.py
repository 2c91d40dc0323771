"""Made `format_3.tar.xz` and `format_3_surface.json`, from synthetic images.

It runs only on the code of commit 30cedcb, and writes the archive's contents and `surface.json`:

cd EMPTY_FOLDER && PYTHONPATH=CHECKOUT_OF_30cedcb HF_HUB_CACHE=hub python make_format_3.py
"""

import argparse
import dataclasses
import importlib
import inspect
import json
import shutil
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

import keras_attr
from tests import support, tiny_dinov2, tiny_siglip
from train import api, cli
from train.curation.answers import Answers, Change
from train.recipes.situation import Situation
from train.tasks.registry import tasks

FROZEN = {"dataset": "zoo", "backbone": "tiny_dinov2"}
SMALL = {"image_size": 16}
TRAINED = SMALL | {"fit": "gradient", "precision": "float32", "xla": "off", "batch_size": 16}
TRAINED |= {"epochs": 3, "steps_per_epoch": 8}
PARTS = TRAINED | {"parts": 2, "prototypes": 6, "learning_rate": 0.02}
SEARCH = TRAINED | {"trials": 2, "trial_epochs": 1, "embedding_units": 8}
DISTINCT = SMALL | {"join_near_duplicates": False}
RUNS = {
    "gzsl": FROZEN | {"task": "gzsl", "overrides": PARTS},
    "gzsl_closed": FROZEN | {"task": "gzsl", "overrides": SMALL | {"fit": "closed_form"}},
    "fsl": FROZEN | {"task": "fsl", "overrides": SMALL},
    "da": FROZEN | {"task": "da", "dataset": "sketches", "source": "zoo", "overrides": SMALL},
    "transfer": FROZEN | {"task": "transfer", "source": "sketches", "overrides": SEARCH},
    "tags": FROZEN | {"task": "transfer", "overrides": SMALL},
    "columns": FROZEN
    | {"task": "columns", "dataset": "items", "label_column": ["colour", "place"]}
    | {"overrides": DISTINCT},
    "defects": FROZEN | {"task": "defects", "dataset": "parts", "overrides": DISTINCT},
    "words": FROZEN
    | {"task": "fsl", "names": ["wolf"], "overrides": SMALL | {"reader": "tiny_siglip"}},
    # Its `model.keras` names the backbone by a commit, and holds no weights.
    "pinned": FROZEN
    | {"task": "fsl", "backbone": "tiny/dinov2@0123abc"}
    | {"overrides": SMALL | {"engine": "onnx", "precision": "float32"}},
    "promise": FROZEN
    | {"task": "fsl", "dataset": "items", "label_column": "colour", "overrides": DISTINCT}
    | {"min_accuracy": 80, "miss_cost": {"red": 5}},
}
PACKAGES = ("backbones", "layers", "losses", "metrics", "models", "preprocessing")
MODULES = ("keras_attr", *(f"keras_attr.{name}" for name in PACKAGES))
MODULES += ("train.api", "train.audit", "train.label")
FUNCTIONS = ("train.export:export", "train.serve:serve", "train.versions:versions")
FUNCTIONS += ("train.versions:use", "train.versions:keep")
COLOURS = {"red": (220, 40, 40), "blue": (40, 40, 220)}
PLACES = {"top": 1, "bottom": 9}


def write_inputs():
    for name in ("zoo", "sketches"):
        support.CLASSES[:] = ["ant", "bee", "cat", "fox", "gnu", "hen", "jay"]
        support.UNPHOTOGRAPHED = "yeti"
        support.write_zoo(Path(name), sketch=name == "sketches", count=6)
    support.draw_class(Path("new/dodo"), 40, 3)
    support.draw_class(Path("parts/good"), 0, 10, seed=1)
    for path in Path().rglob("*.png"):
        Image.open(path).resize((16, 16)).save(path)
    write_items()
    tiny_dinov2.write(Path("tiny_dinov2"))
    shutil.copytree("tiny_dinov2", "hub/models--tiny--dinov2/snapshots/0123abc")
    tiny_siglip.write(Path("tiny_siglip"))


def write_items():
    """Coloured squares, labelled through the workbench's own code."""
    Path("items").mkdir()
    rng, rows = np.random.default_rng(0), {}
    for index in range(48):
        colour, place = list(COLOURS)[index % 2], list(PLACES)[index // 2 % 2]
        pixels = rng.integers(100, 150, (16, 16, 3), np.uint8)
        top, left = PLACES[place], rng.integers(1, 9)
        pixels[top : top + 6, left : left + 6] = COLOURS[colour]
        Image.fromarray(pixels).save(f"items/{index}.png")
        rows[f"{index}.png"] = {"colour": colour, "place": place}
    answers = Answers(Path("items"), list(rows))
    for column in ("colour", "place"):
        changes = [Change(image, None, row[column], column) for image, row in rows.items()]
        answers.change(changes, column)


def write_pile():
    """A workbench's `labels.csv`, with a skipped image, tags, and images drawn at random."""
    shutil.copytree("zoo/images/ant", "pile")
    images = sorted(path.name for path in Path("pile").iterdir())
    answers = Answers(Path("pile"), images)
    labels = ["cat", "=1+1", "猫", "", "cat"]
    changes = [Change(image, None, label) for image, label in zip(images, labels, strict=False)]
    answers.change(changes, drawn=lambda answered: images[:2])
    tags = [Change(images[0], None, "1", "blurred"), Change(images[1], None, "0", "blurred")]
    answers.change(tags, "tags")
    return answers.read().columns


def save_estimator():
    paths = sorted(Path("zoo").glob("images/*/*.png"))
    estimator = keras_attr.ImageClassifier("tiny_dinov2", 16)
    estimator.fit(paths, [path.parent.name for path in paths]).save("exports/estimator")


def parameters(function):
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def public_names():
    paths = [f"{m}:{name}" for m in MODULES for name in importlib.import_module(m).__all__]
    found = {}
    for path in (*paths, *FUNCTIONS):
        module, name = path.split(":")
        value = getattr(importlib.import_module(module), name)
        is_error = inspect.isclass(value) and issubclass(value, Exception)
        found[path] = None if inspect.ismodule(value) or is_error else parameters(value)
        for base in getattr(value, "__mro__", ()):
            if base.__module__.startswith(("keras_attr", "train")):
                for member in (m for m in vars(base) if not m.startswith("_")):
                    held = getattr(value, member)
                    found[f"{path}.{member}"] = (
                        parameters(held) if inspect.isroutine(held) else None
                    )
    return found


def flags(command):
    def stop(parser, *_):
        raise StopIteration(parser)

    with mock.patch.multiple(argparse.ArgumentParser, parse_args=stop, parse_intermixed_args=stop):
        try:
            importlib.import_module(f"train.{command}").main([])
        except StopIteration as stopped:
            actions = stopped.value._actions
    return {flag: list(a.choices or []) for a in actions for flag in a.option_strings}


def signatures(export):
    return {
        name: {key: [t.dtype.name, t.shape.rank] for key, t in function.structured_outputs.items()}
        for name, function in tf.saved_model.load(str(export)).signatures.items()
    }


def main():
    write_inputs()
    photos = sorted(Path("zoo").glob("images/*/0-0.png"))
    photos += [Path(f"items/{index}.png") for index in range(4)]
    photos += sorted(Path("new").rglob("*.png"))
    pixels = np.stack([keras_attr.preprocessing.load_image(path, 16) for path in photos])
    answers = {"runs": RUNS, "images": [path.as_posix() for path in photos], "scores": {}}
    answers["pile"] = write_pile()
    surface = {
        "names": public_names(),
        "flags": {command: flags(command) for command in cli.COMMANDS},
        "settings": {
            name: [f.name for f in dataclasses.fields(task.recipes.tuned(Situation("demo")))]
            for name, task in tasks().items()
        },
        "signatures": {},
    }
    for name, arguments in RUNS.items():
        out = f"finished/{name}"
        result = api.train(**arguments, out=out, export_dir=f"exports/{name}")
        surface["signatures"][name] = signatures(result.export)
        model = keras.saving.load_model(f"{out}/model.keras")
        answers["scores"][f"{out}/model.keras"] = model(pixels).numpy().tolist()
    save_estimator()
    row = dict(zip(support.ATTRIBUTES, support.traits(41), strict=True))
    dodos = {"dodo": photos[-3:]}
    keras_attr.load("exports/gzsl").teach(attributes={"roc": row}, examples=dodos, remove="gnu")
    keras_attr.load("exports/fsl").teach(examples=dodos)
    answers["predictions"] = {
        path.as_posix(): [dataclasses.asdict(p) for p in keras_attr.load(path).predict(photos)]
        for path in sorted(Path("exports").glob("*/[0-9]"))
    }
    Path("answers.json").write_text(json.dumps(answers, default=np.ndarray.tolist))
    Path("surface.json").write_text(json.dumps(surface))
    # Only TensorBoard reads these, and their names hold the host's.
    for board in Path().glob("*/*/tensorboard"):
        shutil.rmtree(board)
    for lock in Path().rglob(".lock"):
        lock.unlink()


if __name__ == "__main__":
    main()
