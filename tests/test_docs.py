"""The manual agrees with the code. slow/test_manual.py runs its examples."""

import dataclasses
import importlib
import json
import re
from pathlib import Path

import pytest

import keras_attr
from docs.hooks import parser_of
from keras_attr.evaluation.policy import Policy
from tests import manual
from tests.support import ROOT, requested
from train import api, cli, run
from train.recipes.situation import Situation
from train.tasks.registry import tasks

PAGES = [*manual.PAGES, ROOT / "CHANGELOG.md", ROOT / "saved_models/README.md"]
SHELL = [text for page in PAGES for language, text in manual.examples(page) if language == "sh"]
each_page = pytest.mark.parametrize("page", PAGES, ids=manual.name_of)


def help_of(command):
    return importlib.import_module(f"train.{command}").__doc__


@pytest.mark.slow
def test_a_task_is_added_by_following_the_architecture_page(zoo, tmp_path, monkeypatch):
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    code, entry_point = re.findall(r"```(?:python|ini)\n(.*?)```", page, re.DOTALL)
    Path("holdout.py").write_text(code)
    Path("holdout-1.dist-info").mkdir()
    Path("holdout-1.dist-info/METADATA").write_text("Name: holdout\nVersion: 1\n")
    Path("holdout-1.dist-info/entry_points.txt").write_text(entry_point)
    monkeypatch.syspath_prepend(tmp_path)

    flags = "--task holdout --backbone convnet --out out --set image_size=16 test_share=0.5"
    assert run.main(["--dataset", str(zoo), *flags.split()]) == 0
    assert json.loads(Path("out/results.json").read_text("utf-8"))["expected"]["value"] > 30
    assert len(keras_attr.load("saved_models/holdout-zoo").classes) == 10


def test_every_line_of_shell_is_our_command_or_is_listed():
    others = [line for line in SHELL if not manual.command_in(line) and line.split()[0] != "curl"]
    assert [line for line in others if not manual.is_among(manual.OTHER_PROGRAMS, line)] == []
    for pattern in manual.OTHER_PROGRAMS | manual.ONLY_PARSED:
        assert any(re.search(pattern, line) for line in SHELL), pattern


def test_every_command_in_the_manual_and_the_help_is_parsed():
    in_help = [line.strip() for name in cli.COMMANDS for line in help_of(name).splitlines()]
    commands = [found for line in SHELL + in_help if (found := manual.command_in(line))]
    assert {name for name, _ in commands} == set(cli.COMMANDS)
    assert [command for command in commands if not manual.parses(*command)] == []


def test_the_papers_runs_have_valid_tasks_and_settings(monkeypatch):
    accepted = []

    def check(dry_run, min_accuracy, miss_cost, seeds, with_plain, **flags):
        del flags["false_alarms"], flags["find"], flags["period"]
        accepted.append(requested(**flags, policy=Policy(min_accuracy, miss_cost)))
        raise KeyboardInterrupt

    monkeypatch.setattr(api, "train", check)
    monkeypatch.setenv("TF_CONFIG", "{}")
    parsed = (line for line in SHELL if manual.is_among(manual.ONLY_PARSED, line))
    runs = [arguments for name, arguments in map(manual.command_in, parsed) if name == "run"]
    for arguments in runs:
        run.main(arguments)
    assert len(accepted) == len(runs) > 6


def test_the_examples_name_real_targets_and_extras():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    makefile, setup = ((ROOT / name).read_text("utf-8") for name in ("Makefile", "setup.py"))
    targets = set(re.findall(r"(?m)(?:^|`)make ([\w-]+)(?:`|  )", text))
    assert targets and targets <= set(re.findall(r"(?m)^([\w-]+):", makefile))
    extras = set(re.findall(r"pip install '\.\[(\w+)\]'", text))
    assert extras and extras <= set(re.findall(r'"(\w+)": ', setup))


def test_every_flag_that_a_guide_or_the_reference_names_exists():
    actions = [action for name in cli.COMMANDS for action in parser_of(name)._actions]
    texts = [page.read_text("utf-8") for page in PAGES if page.name != "results.md"]
    named = set(re.findall(r"`(--[a-z-]+)", "".join([*texts, *map(help_of, cli.COMMANDS)])))
    assert named - {flag for action in actions for flag in action.option_strings} == set()


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_every_argument_has_help(command):
    assert [action.dest for action in parser_of(command)._actions if not action.help] == []


def test_every_setting_is_documented():
    page = (ROOT / "docs/reference/settings.md").read_text("utf-8")
    recipes = [task.recipes.tuned(Situation("demo")) for task in tasks().values()]
    settings = {field.name for recipe in recipes for field in dataclasses.fields(recipe)}
    assert settings <= set(re.findall(r"`(\w+)`", page))


@each_page
def test_every_block_has_a_language_that_the_tests_know(page):
    assert dict(manual.examples(page)).keys() <= {"sh", "python", "csv", "ini", "text"}


@each_page
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\(([^)#:]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if heading:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert heading in [
                re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
            ]
