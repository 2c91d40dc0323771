"""The flags that several commands share."""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

from keras_attr import recipes
from keras_attr.core.kind import flag_for
from keras_attr.presets import BUILT_IN
from train.commands.exports import add_engine_flag
from train.experiment.request import STRATEGIES
from train.recipes import RECIPES

_SPLITS = ("train", "validation", "test", "all")


def percent(text: str) -> float:
    return float(text.removesuffix("%"))


def add_option_flag(parser: argparse.ArgumentParser, option: dataclasses.Field[Any]) -> None:
    words = {key: option.metadata[key] for key in ("metavar", "help")}
    parser.add_argument(flag_for(option), type=percent, **words)


def add_training_flags(parser: argparse.ArgumentParser, recipe: str) -> None:
    add = parser.add_argument
    add(
        "--recipe",
        choices=RECIPES,
        default=recipe,
        help=f"how much time to spend on accuracy; default: {recipe}",
    )
    add_backbone_flag(parser)
    add_settings_flag(
        parser, "--set", "overrides", "override settings; docs/reference/settings.md lists them"
    )
    add_data_flags(parser)
    add(
        "--strategy",
        choices=STRATEGIES,
        default="auto",
        help="which devices to train on; default: every visible GPU",
    )


def training_arguments(flags: argparse.Namespace) -> dict[str, Any]:
    """The values of `add_training_flags`, but for the settings, as arguments of a `Request`."""
    names = ("recipe", "backbone", "data_dir", "cache_dir", "allow_missing", "strategy")
    return {name: getattr(flags, name) for name in names}


def add_recipe_flag(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("--recipe", choices=recipes.RECIPES, default="tuned", help=help)


def add_force_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force",
        action="store_true",
        help="serve it even if it is unreliable, is clearly worse, or lacks earlier lessons",
    )


def add_backbone_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backbone",
        metavar="NAME",
        help=f"the network that encodes images: {', '.join(BUILT_IN)}, owner/name on Hugging "
        "Face, or a KerasHub preset",
    )


def add_cache_flag(parser: argparse.ArgumentParser) -> None:
    default = "where features are kept; default: $KERAS_ATTR_CACHE or the user cache"
    parser.add_argument("--cache-dir", type=Path, metavar="DIR", help=default)


def add_data_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--data-dir",
        type=Path,
        metavar="DIR",
        help="where the built-in data sets are; default: $KERAS_ATTR_DATA",
    )
    add_cache_flag(parser)
    add(
        "--allow-missing",
        action="store_true",
        help="go on without images that are listed but absent",
    )


def add_label_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "labels", "Needed only where the folder is unclear."
    ).add_argument
    add("--labels", type=Path, metavar="TABLE", help="a table of images and their labels")
    add(
        "--label-column",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="the column that holds the labels; with several, each gets an answer",
    )
    add(
        "--labels-from-names",
        action="store_true",
        help="take labels from the files' names, so that cat_12.jpg is a cat",
    )
    add(
        "--labels-from-folders",
        action="store_true",
        help="take each sub-folder as a class, and no labels from tables",
    )


def add_scoring_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", metavar="DATASET", help="a folder or a built-in name, as for run")
    add_label_flags(parser)
    add("--attributes", dest="labels", type=Path, metavar="TABLE", help="the same as --labels")
    add(
        "--splits",
        type=Path,
        metavar="TABLE",
        help="a table of each image's split, such as a run's splits.csv",
    )
    add(
        "--split",
        choices=_SPLITS,
        help="the images to score; default: test if there is one, or else all",
    )
    add_data_flags(parser)
    add(
        "--format",
        choices=("table", "json"),
        default="table",
        help="how to print the result; default: table",
    )
    add_engine_flag(parser)


def add_words_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "words", "Classes or tags that need no photographs."
    ).add_argument
    add(
        "--names",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="the names of the classes or tags",
    )
    add(
        "--descriptions",
        type=Path,
        metavar="TABLE",
        help="a table of sentences, with the columns class and description",
    )


def add_settings_flag(parser: argparse.ArgumentParser, flag: str, dest: str, help: str) -> None:
    parser.add_argument(
        flag,
        dest=dest,
        type=_setting,
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help=help,
    )


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, received {text!r}")
    return key.strip(), value


def add_seeds_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seeds",
        nargs="+",
        type=int,
        default=[0],
        metavar="N",
        help="repeat each run with these seeds; default: 0",
    )
