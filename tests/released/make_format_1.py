"""Made `format_1.tar.xz` and `format_1_surface.json`, from synthetic images.

It runs only on the code of commit 815d78b, and writes the archive's contents and `surface.json`:

cd EMPTY_FOLDER && PYTHONPATH=CHECKOUT_OF_815d78b python make_format_1.py
"""

import argparse
import dataclasses
import importlib
import inspect
import json
import shutil
from pathlib import Path
from unittest import mock

from train import api, console

console.import_tensorflow()

import keras  # noqa: E402
import keras_hub  # noqa: E402
import numpy as np  # noqa: E402
import tensorflow as tf  # noqa: E402
from PIL import Image  # noqa: E402

import keras_attr  # noqa: E402
from keras_attr import layers, models  # noqa: E402
from tests import support  # noqa: E402
from train import loop, recipes  # noqa: E402

SMALL = {"image_size": 32, "precision": "float32", "xla": "off", "batch_size": 16}
SMALL |= {"epochs": 3, "steps_per_epoch": 8}
PARTS = SMALL | {"parts": 2, "prototypes": 6, "learning_rate": 0.02}
RUNS = {
    "gzsl": {"dataset": "zoo", "backbone": "tiny_dinov2", "overrides": PARTS},
    "fsl": {"dataset": "zoo", "backbone": "tiny_resnet", "overrides": PARTS | {"episodes": 20}},
    "da": {
        "dataset": "sketches",
        "source": "zoo",
        "backbone": "tiny_dinov2",
        "overrides": PARTS
        | {"fine_tune": True, "augment": "digits", "adapt_epochs": 3, "threshold": 0.2},
    },
    "transfer": {
        "dataset": "zoo",
        "source": "sketches",
        "backbone": "tiny_dinov2",
        "overrides": SMALL | {"trials": 2, "trial_epochs": 1, "embedding_units": 8},
    },
}
# The stage whose first checkpoint is the last thing that the interrupted run wrote.
STOPPED_IN = {"gzsl": "train", "fsl": "train", "da": "adapt", "transfer": "attention"}
PACKAGES = ("backbones", "layers", "losses", "metrics", "models", "preprocessing")


def write_inputs():
    for name in ("zoo", "sketches"):
        support.CLASSES[:] = ["ant", "bee", "cat", "fox", "gnu", "hen", "jay"]
        support.UNPHOTOGRAPHED = "yeti"
        support.write_zoo(Path(name), sketch=name == "sketches", count=6)
    support.draw_class(Path("new/dodo"), 40, 3)
    for path in Path().rglob("*.png"):
        Image.open(path).resize((24, 24)).save(path)
    keras.utils.set_random_seed(0)
    keras_hub.models.DINOV2Backbone(8, 1, 16, 2, 16, image_shape=(32, 32, 3)).save_to_preset(
        "tiny_dinov2"
    )
    resnet = keras_hub.models.ResNetBackbone([64], [3], [64, 8], [1, 1], [1, 2], "basic_block")
    resnet.save_to_preset("tiny_resnet")


def interrupt(task):
    save = loop.Trainer._save

    def save_and_stop(trainer, stage, *arguments):
        save(trainer, stage, *arguments)
        if stage == STOPPED_IN[task]:
            raise KeyboardInterrupt

    with mock.patch.multiple(loop, _CHECKPOINT_SECONDS=0):
        try:
            with mock.patch.object(loop.Trainer, "_save", save_and_stop):
                api.train(task, **RUNS[task], out=f"interrupted/{task}")
        except KeyboardInterrupt:
            return


def write_own_models(pixels):
    """Models that a user built from the public layers."""
    Path("own").mkdir()
    features, outputs = pixels.reshape(len(pixels), -1)[:, :6] / 255, {}
    convnet = keras_attr.backbones.load_backbone("convnet", 32, grey=True)
    two_stages = keras_attr.backbones.load_backbone("tiny_resnet", 32, two_stages=True)
    transformer = keras_attr.backbones.load_backbone("tiny_dinov2", 32)
    for name, model in {
        "convnet": models.LDVA(layers.PartEncoder(1, 2), layers.ClassifierHead(3), convnet),
        "two_stages": models.LDVA(
            layers.PartEncoder(2, 2), layers.SemanticHead(np.eye(3), 4), two_stages
        ),
        "compiled": models.LDVA(layers.PartEncoder(2, 2), layers.ClassifierHead(3), transformer),
        "attention": models.AttentionTransfer(3, 4, units=4),
        "confusion": models.DomainConfusion(3, 4, units=4),
        "target_only": models.TargetOnly(3, units=4),
    }.items():
        inputs = pixels if isinstance(model, models.LDVA) else features
        model(inputs)
        if name == "compiled":
            model.compile("adam")
            model.train_step((pixels, np.arange(len(pixels)) % 3))
        outputs[f"own/{name}.keras"] = model(inputs).numpy().tolist()
        model.save(f"own/{name}.keras")
    return outputs


def parameters(function):
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def public_names():
    found = {}
    for module in ("train.api", "keras_attr", *(f"keras_attr.{name}" for name in PACKAGES)):
        for name in importlib.import_module(module).__all__:
            value = getattr(importlib.import_module(module), name)
            is_error = inspect.isclass(value) and issubclass(value, Exception)
            found[f"{module}:{name}"] = (
                None if inspect.ismodule(value) or is_error else parameters(value)
            )
            for base in getattr(value, "__mro__", ()):
                if base.__module__.startswith(("keras_attr", "train")):
                    for member in (m for m in vars(base) if not m.startswith("_")):
                        own = getattr(value, member)
                        signature = parameters(own) if inspect.isroutine(own) else None
                        found[f"{module}:{name}.{member}"] = signature
    return found


def flags(command):
    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse:
        parse.side_effect = KeyboardInterrupt
        try:
            importlib.import_module(f"train.{command}").main([])
        except KeyboardInterrupt:
            actions = parse.call_args.args[0]._actions
    return {flag: list(a.choices or []) for a in actions for flag in a.option_strings}


def signatures(export):
    return {
        name: {key: [t.dtype.name, t.shape.rank] for key, t in function.structured_outputs.items()}
        for name, function in tf.saved_model.load(str(export)).signatures.items()
    }


def main():
    write_inputs()
    photos = sorted(Path("zoo").glob("images/*/0-0.png")) + sorted(Path("new").rglob("*.png"))
    pixels = np.stack([keras_attr.preprocessing.load_image(path, 32) for path in photos])
    answers = {"runs": RUNS, "images": [path.as_posix() for path in photos]}
    answers["scores"], results = write_own_models(pixels), {}
    for task, arguments in RUNS.items():
        out = f"finished/{task}"
        results[task] = api.train(task, **arguments, out=out, export_dir=f"exports/{task}")
        model = keras.saving.load_model(f"{out}/model.keras")
        answers["scores"][f"{out}/model.keras"] = model(pixels).numpy().tolist()
        interrupt(task)
    row = dict(zip(support.ATTRIBUTES, support.traits(41), strict=True))
    keras_attr.load("exports/gzsl").teach(
        attributes={"roc": row}, examples={"dodo": photos[-3:]}, remove="gnu"
    )
    answers["predictions"] = {
        path.as_posix(): [dataclasses.asdict(p) for p in keras_attr.load(path).predict(photos)]
        for path in sorted(Path("exports").glob("*/[0-9]"))
    }
    surface = {
        "names": public_names(),
        "flags": {c: flags(c) for c in ("run", "predict", "teach", "evaluate", "study")},
        "settings": {
            task: [field.name for field in dataclasses.fields(kind)]
            for task, kind in recipes.TASKS.items()
        },
        "signatures": {task: signatures(result.export) for task, result in results.items()},
    }
    Path("answers.json").write_text(json.dumps(answers))
    Path("surface.json").write_text(json.dumps(surface, indent=1))
    # Only TensorBoard reads these, and their names hold the host's.
    for board in Path().glob("*/*/tensorboard"):
        shutil.rmtree(board)
    for lock in Path().rglob(".lock"):
        lock.unlink()


if __name__ == "__main__":
    main()
