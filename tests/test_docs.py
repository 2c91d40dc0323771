import dataclasses
import json
import re
import shlex
from pathlib import Path

import pytest

import keras_attr
from keras_attr.evaluation.policy import Policy
from tests.support import ROOT, draw_class, requested
from train import api, run
from train.recipes.situation import Situation
from train.tasks.registry import tasks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.slow
def test_the_python_examples_run():
    for number, name in enumerate(("pets/cat", "pets/dog", "dodo")):
        draw_class(Path(name), number, 8)
    names = {}
    page = (ROOT / "docs/python-api.md").read_text("utf-8")
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert names["model"].classes == ["cat", "dog", "dodo"]
    assert Path("ldva.keras").exists()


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


def test_every_documented_run_command_is_accepted(monkeypatch):
    accepted = []

    def check(dry_run, dataset, min_accuracy, miss_cost, seeds, with_plain, **flags):
        del flags["false_alarms"], flags["find"], flags["period"]
        flags["policy"] = Policy(min_accuracy, miss_cost)
        accepted.append(requested(**flags | {"dataset": dataset or ""}))
        raise KeyboardInterrupt

    monkeypatch.setattr(api, "train", check)
    monkeypatch.setenv("TF_CONFIG", "{}")
    for number, name in enumerate(("cat", "dog")):
        draw_class(Path("my_photos", name), number, 1)
    Path("more_photos").mkdir()
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    commands = re.findall(r"^python -m train\.run (.*)", text, re.MULTILINE)
    for command in commands:
        run.main(shlex.split(command, comments=True))
    assert len(accepted) == len(commands) > 8


def test_every_setting_is_documented():
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/recipes.md").read_text("utf-8")))
    recipes = [task.recipes.tuned(Situation("demo")) for task in tasks().values()]
    assert {field.name for recipe in recipes for field in dataclasses.fields(recipe)} <= documented


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\(([^)#:]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if heading:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert heading in [
                re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
            ]
