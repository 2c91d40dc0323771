"""The manual's pages and examples, and which of the examples no test can run."""

import contextlib
import importlib
import re
import shlex
from pathlib import Path
from unittest import mock

from tests.support import ROOT
from train.commands import console

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# Their examples run in slow/test_keras_guides.py and test_docs.py.
RUN_ELSEWHERE = ("ldva-in-keras.md", "transfer-in-keras.md", "architecture.md")

# Lines for other programs. Each is a pattern, with the reason why it is not run.
OTHER_PROGRAMS = {
    "^pip install ": "It changes the environment.",
    "^make ": "It makes an environment, and runs these tests.",
    "^docker ": "It needs Docker.",
    "^export TF_CONFIG=": "It names other machines.",
}
# Our commands that are not run. Their flags are still parsed by the command itself.
ONLY_PARSED = {
    "--dataset (cub|omniglot|mnist|kth_tips2)|train.(tables|study) ": "It needs whole data sets.",
    "rtsp://": "It needs a camera. test_streams.py follows one of its own.",
    "--to tiny": "It trains for minutes. slow/test_tiny_student.py takes a few steps.",
    "--format web": "It fetches a runtime with npm. slow/test_clients.py does that once.",
}


def name_of(page: Path) -> str:
    return page.relative_to(ROOT).as_posix()


def examples(page: Path) -> list[tuple[str, str]]:
    """Returns each Python block, table and line of shell, with its language, in order."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [
        (language, example)
        for language, block in blocks
        for example in (block.splitlines() if language == "sh" else [block])
    ]


def is_among(patterns: dict[str, str], line: str) -> bool:
    return any(re.search(pattern, line) for pattern in patterns)


def command_in(line: str) -> tuple[str, list[str]] | None:
    """Returns the name and arguments of one of our commands, in either spelling."""
    found = re.match(r"(?:keras-attr |python -m train\.)(\w+)(.*)", line)
    return found and (found[1], shlex.split(found[2], comments=True))


def main_of(command: str):
    return importlib.import_module(f"train.{command}").main


def parses(command: str, arguments: list[str]) -> bool:
    """Whether the command takes these arguments, and would go on to its work."""
    with mock.patch.object(console, "run_command") as work, contextlib.suppress(SystemExit):
        main_of(command)(arguments)
    return work.called
