"""What MkDocs adds to the written pages: the README, the changelog and the reference."""

import argparse
import contextlib
import html
import importlib
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import griffe
from mkdocs.structure.files import File, Files

import keras_attr
from train import api, cli

_ROOT = Path(__file__).parent.parent
_FROM_ROOT = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
_KERAS_PACKAGES = ("layers", "models", "losses", "backbones", "metrics", "preprocessing")
_MOST_USED = (
    *("ImageClassifier", "ImageRegressor", "ObjectDetector", "Segmenter", "DefectDetector"),
    *("load", "ExportedModel", "Prediction", "Explanation"),
)
_COMMAND_FUNCTIONS = (
    *("audit.audit", "export.export", "label.label", "label.suggest", "search.search"),
    *("serve.serve", "versions.versions", "versions.use", "versions.keep"),
)


def on_files(files: Files, config: Any) -> Files:
    for name, page in _FROM_ROOT.items():
        text = (_ROOT / name).read_text("utf-8").replace("](docs/", "](")
        files.append(File.generated(config, page, content=text))
    keras_page = "\n\n".join(_keras_reference())
    files.append(File.generated(config, "reference/keras.md", content=keras_page))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    for name, in_site in _FROM_ROOT.items():
        markdown = re.sub(rf"\]\((\.\./)?((?:\.\./)*){name}", rf"](\2{in_site}", markdown)
    generated = {"reference/commands.md": _commands, "reference/python.md": _python_reference}
    return "\n\n".join([markdown, *generated.get(page.file.src_uri, list)()])


def _python_reference() -> Iterator[str]:
    names = dict.fromkeys([*_MOST_USED, *keras_attr.__all__])
    names = [name for name in names if name not in _KERAS_PACKAGES]
    yield from (_entry(f"keras_attr.{name}", inherited=name != "Classifier") for name in names)
    yield from (_entry(f"train.api.{name}") for name in api.__all__)
    yield from (_entry(f"train.{name}") for name in _COMMAND_FUNCTIONS)


def _keras_reference() -> Iterator[str]:
    yield "# Keras layers and models"
    for name in _KERAS_PACKAGES:
        # The source is read, since importing these would import TensorFlow.
        package = griffe.load(f"keras_attr.{name}", search_paths=[_ROOT])
        yield f"## keras_attr.{name}\n\n{package.docstring.value}"
        yield from (_entry(f"{package.path}.{public}", level=3) for public in package.exports)


def _entry(path: str, level: int = 2, inherited: bool = False) -> str:
    options = {"heading_level": level, "inherited_members": inherited}
    options["show_root_full_path"] = path.startswith("train.")
    return f"::: {path}\n    options: {options}"


def _commands() -> Iterator[str]:
    yield _as_markdown(cli.__doc__ or "")
    for command in cli.COMMANDS:
        parser = parser_of(command)
        yield f"## {command}"
        yield _as_markdown(parser.description or "")
        rows = [_row(parser, action) for action in parser._actions if action.dest != "help"]
        yield "\n".join(["| Argument | Meaning |", "| --- | --- |", *rows])
        yield _as_markdown(parser.epilog or "")


def parser_of(command: str) -> argparse.ArgumentParser:
    """Returns the parser that the command's own `--help` prints."""
    printing = mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True)
    with printing as print_help, contextlib.suppress(SystemExit):
        importlib.import_module(f"train.{command}").main(["--help"])
    return print_help.call_args.args[0]


def _row(parser: argparse.ArgumentParser, action: argparse.Action) -> str:
    formatter = parser._get_formatter()
    usage = re.sub(r"\{.*\}", action.dest.upper(), formatter._format_action_invocation(action))
    meaning = html.escape(formatter._expand_help(action) if action.help else "", quote=False)
    meaning = re.sub(r"(?<![\w`])--[a-z-]+", r"`\g<0>`", meaning)
    if action.choices and not action.metavar:
        meaning += "<br>One of " + ", ".join(f"`{choice}`" for choice in action.choices)
    return f"| `{usage}` | {meaning} |"


def _as_markdown(text: str) -> str:
    """Fences the indented examples, so that they are highlighted."""
    return "\n\n".join(
        f"```sh\n{textwrap.dedent(paragraph)}\n```" if paragraph.startswith("    ") else paragraph
        for paragraph in text.split("\n\n")
    )
