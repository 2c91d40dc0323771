"""Runs the commands of docs/walkthrough.md, in order, with the real first backbone."""

import contextlib
import importlib
import json
import re
import shlex
import subprocess
from pathlib import Path

import requests
from PIL import Image

from keras_attr import presets
from tests import tiny_siglip
from tests.support import ROOT, draw_class, listening, write_csv


def test_the_walkthrough_goes_from_a_pile_to_a_served_new_class(capsys, monkeypatch):
    monkeypatch.setattr(presets, "READER", str(tiny_siglip.write(Path("siglip").absolute(), 224)))
    labels = [("image", "label")]
    for number, name in enumerate(("cat", "dog", "fox")):
        labels += [(p.name, name) for p in draw_class(Path("my_pile"), number, 8, seed=number)[:5]]
    draw_class(Path("new_photos"), 0, 2, seed=5)
    draw_class(Path("checked_photos/cat"), 0, 2, seed=7)
    draw_class(Path("more_classes/dodo"), 3, 4)
    Image.open(draw_class(Path("other"), 3, 1, seed=6)[0]).save("photo.jpg", quality=95)

    page = (ROOT / "docs/walkthrough.md").read_text("utf-8")
    commands = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines()
    with contextlib.ExitStack() as servers:
        for program, command, *arguments in map(shlex.split, commands):
            if command in ("label", "serve"):
                servers.close()
                _, address = servers.enter_context(listening(command, *arguments))
                assert requests.get(address, timeout=60).ok
            if command == "label":
                # The page has tests of its own; this is what it would save.
                write_csv("my_pile/labels.csv", labels)
            elif program == "curl":
                own = [word.replace("http://127.0.0.1:8501", address) for word in arguments]
                answer = json.loads(subprocess.check_output([program, command, *own]))
            elif command != "serve":
                assert importlib.import_module(f"train.{command}").main(arguments) == 0

    assert int(answer["version"]) == 2 and answer["predictions"][0]["labels"][0] == "dodo"
    said = capsys.readouterr().out
    assert "Expect" in said and "cannot promise 95%" in said and "The difference is" in said
    assert len(list(Path("sorted").glob("[ru]*/*"))) == 2
    for written in ("first_run/report.html", "audit/audit.html", "why/*", "my_model.tflite"):
        assert any(Path().glob(written))
