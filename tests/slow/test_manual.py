"""Runs each page's examples as printed and in order, on drawings and with tiny backbones."""

import contextlib
import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import av
import pytest
import requests
from PIL import Image

import keras_attr
from keras_attr import presets
from keras_attr.kinds.boxes.fit import BoxFit
from keras_attr.kinds.masks.fit import MaskFit
from keras_attr.shrinking.students import SmallStudent
from tests import manual, tiny_dinov2, tiny_siglip
from tests.served import until
from tests.spots import write_spots
from tests.support import draw_class, listening, read_csv, start_python, wait_for, write_csv
from tests.washers import washer

# What each page's examples must print, and the files that they must write.
OUTCOMES = {
    "README.md": ("Expect", "saved_models/fsl-my_photos/1"),
    "docs/start.md": ("Expect", "runs/*/*/report.html"),
    "docs/guides/adapt.md": ("is exported", "saved_models/da-my_photos-night_photos/1"),
    "docs/guides/attributes.md": ("okapi", "why/*", "saved_models/gzsl-animals/2"),
    "docs/guides/check.md": ("image,score", "audit/audit.html"),
    "docs/guides/count.md": ("count: red", "drawn/*"),
    "docs/guides/draw.md": ("draw.js",),
    "docs/guides/export.md": ("ONNX", "my_model.tflite", "*-container/Dockerfile", "to_share/1"),
    "docs/guides/inspect.md": ("scratch", "outlined/*", "saved_models/defects-good_parts/4"),
    "docs/guides/label.md": ("<html",),
    "docs/guides/measure.md": ("value,low,high", "saved_models/numbers-dials/1"),
    "docs/guides/outline.md": ("area: red", "masks/classes.txt", "drawn/*"),
    "docs/guides/serve.md": ('"predictions"',),
    "docs/guides/shrink.md": ("The student", "my_model-small/1"),
    "docs/guides/sort.md": ("Expect", "sorted/*/*", "why/*", "saved_models/mine/1"),
    "docs/guides/streams.md": ("line.mp4", "answers.csv", "drawn/*.mp4"),
    "docs/guides/tag.md": ('"colour": ', "saved_models/transfer-my_tagged/1"),
    "docs/guides/teach.md": ("The difference is", "my_model/4"),
    "docs/guides/trust.md": ("95%", "sorted/[ru]*/*", "my_model/2"),
    "docs/guides/words.md": ("lynx", "saved_models/transfer-names/1", "saved_models/fsl-names/2"),
    "docs/reference/python.md": ("(1, 32)", "runs/*/*/model.keras"),
}


def write_classes(folder, names, count, seed, first=0):
    return {
        path.relative_to(folder).as_posix(): name
        for number, name in enumerate(names, first)
        for path in draw_class(folder / name, number, count, seed=seed)
    }


def write_table(folder, header, row_of):
    """Writes numbered images of three species, and a row of labels for each."""
    paths = [path for n in range(3) for path in draw_class(folder, n, 6, seed=n)]
    rows = [[path.name, *row_of(at // 6, at)] for at, path in enumerate(paths)]
    write_csv(folder / "labels.csv", [["image", *header], *rows])


def write_washers(folder, seeds, flawed):
    folder.mkdir(parents=True)
    for seed in seeds:
        washer(seed, flawed)[0].save(folder / f"{seed}.jpg")


def write_clip(path, image):
    with av.open(path, "w") as clip:
        stream = clip.add_stream("mpeg4", rate=5, width=image.width, height=image.height)
        for frame in [av.VideoFrame.from_image(image) for _ in range(3)] + [None]:
            clip.mux(stream.encode(frame))


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """All the folders and files that the examples name."""
    top, waste = tmp_path_factory.mktemp("manual"), ("glass", "metal", "paper")
    write_classes(top / "my_photos", waste, 6, seed=0)
    write_classes(top / "checked_photos", waste, 2, seed=1)
    write_classes(top / "more_classes", ["wood"], 4, seed=2, first=3)
    write_classes(top / "animals", ["tiger", "horse", "wolf"], 4, seed=3)
    for number in range(3):
        draw_class(top / "my_pile", number, 6, seed=10 + number)
        draw_class(top / "night_photos", number, 5, sketch=True, seed=number)
    photo = Image.open(draw_class(top / "new_photos", 0, 2, seed=4)[0])
    photo.save(top / "photo.jpg")
    shutil.copytree(top / "new_photos", top / "inbox")
    write_clip(top / "line.mp4", photo)
    tags, kinds = ["glass;metal", "paper", "metal"], ["shoe", "hat", "bag"]
    write_table(top / "my_tagged", ["tags"], lambda n, _: [tags[n]])
    write_table(
        top / "products", ["kind", "colour"], lambda n, _: [kinds[n], "blue" if n else "red"]
    )
    write_table(top / "dials", ["reading"], lambda n, at: [3 * n + at / 20])
    write_spots(top / "my_parts", "boxes", range(3))
    write_spots(top / "my_leaves", "masks", range(2))
    write_washers(top / "good_parts", range(5), flawed=False)
    write_washers(top / "new_parts", [10], flawed=True)
    write_washers(top / "lesson/scratch", range(20, 25), flawed=True)
    write_csv(top / "more.csv", [["class", "description"], ["lynx", "a cat with tufted ears"]])
    okapi = [["class", "stripes", "hooves", "weight"], ["okapi", "yes", "yes", "250 kg"]]
    write_csv(top / "more_animals.csv", okapi)
    return top


@pytest.fixture(scope="module", autouse=True)
def tiny_backbones(tmp_path_factory):
    """Puts a tiny DINOv2 where the real one is downloaded to, so the servers find it too."""
    top, preset = tmp_path_factory.mktemp("hub"), presets.PRESETS[presets.DEFAULT_BACKBONE]
    snapshots = top / f"models--{preset.repository.replace('/', '--')}" / "snapshots"
    snapshots.mkdir(parents=True)
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(tiny_dinov2, "PATCH", 14)
        tiny_dinov2.write(snapshots / preset.revision)
        patched.setattr(presets, "READER", str(tiny_siglip.write(top / "siglip", 224)))
        patched.setenv("HF_HUB_CACHE", str(top))
        patched.setenv("KERAS_ATTR_CACHE", str(top / "cache"))
        patched.setattr(SmallStudent, "fewest_images", 20)
        for fit in (BoxFit, MaskFit):
            patched.setattr(fit, "usual_steps", 4)
            patched.setattr(fit, "batch_patches", 256)
        yield


def watch_until_answered(arguments):
    process = start_python("-m", "train.predict", *arguments)
    try:
        wait_for(process, "answers.csv")
        until(lambda: len(read_csv("answers.csv")) == 2)
    finally:
        process.terminate()
        process.communicate()
    assert process.returncode == 0


def run_line(line, servers, address):
    """Runs one line of shell, and returns the address of the server that is then running."""
    if line.startswith("curl "):
        words = shlex.split(line.replace("http://127.0.0.1:8501", address), comments=True)
        print(json.dumps(json.loads(subprocess.check_output(words))))
        return address
    command, arguments = manual.command_in(line)
    if command in ("label", "serve"):
        _, address = servers.enter_context(listening(command, *arguments))
        print(requests.get(address, timeout=60).text)
    elif "--watch" in arguments:
        watch_until_answered(arguments)
    else:
        assert manual.main_of(command)(arguments) == 0, line
    return address


def runnable(page):
    skipped = manual.OTHER_PROGRAMS | manual.ONLY_PARSED
    return [
        (language, text)
        for language, text in manual.examples(page)
        if language == "python" or (language == "sh" and not manual.is_among(skipped, text))
    ]


@pytest.mark.parametrize(
    "page",
    [page for page in manual.PAGES if runnable(page) and page.name not in manual.RUN_ELSEWHERE],
    ids=manual.name_of,
)
def test_the_pages_examples_run(page, folders, request, capsys):
    if page.name != "export.md":  # Only the LiteRT file is made from the SavedModel.
        request.getfixturevalue("untraced")
    shutil.copytree(folders, ".", dirs_exist_ok=True)
    examples, names, address = runnable(page), {}, ""
    if page.name == "attributes.md":
        Path("animals/classes.csv").write_text(dict(manual.examples(page))["csv"])
    if re.match(r"keras-attr (?!run)\w+ my_model", examples[0][1]):
        photos = sorted(Path("my_photos").glob("*/*"))
        classes = [photo.parent.name for photo in photos]
        keras_attr.ImageClassifier(recipe="fast").fit(photos, classes).save("my_model")
    with contextlib.ExitStack() as servers:
        for language, text in examples:
            if language == "python":
                exec(text, names)
            else:
                address = run_line(text, servers, address)

    printed, *written = OUTCOMES[manual.name_of(page)]
    assert printed in capsys.readouterr().out
    assert [pattern for pattern in written if not any(Path().glob(pattern))] == []
