"""The workbench's boxes and masks, from the page's requests to the files and back into a run."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO

from input_pipelines.folders import ReadOptions, read_folder
from keras_attr.errors import InputError
from keras_attr.features.encoder import Encoder
from keras_attr.proposals import boxes as box_proposals
from keras_attr.regions import UNLABELLED
from tests.image_formats import exif
from tests.spots import NAMES, spotted, write_spots
from tests.support import write_csv
from tests.workbench import coarse
from train import label
from train.curation.encoding import PileEncoder
from train.curation.export_job import ExportJob
from train.curation.pile import Pile
from train.curation.workbench import UnreadableTable
from train.drawing.marks import MaskMarks, run_lengths
from train.web.drawing_app import DrawingPages

FOLDER, SIZE = Path("pile"), (150, 90)


@pytest.fixture(scope="module")
def backbone(dinov2):
    return Encoder.named(dinov2, 96)


@pytest.fixture
def start(backbone):
    """Starts the server's side of a page anew."""

    def started(task, pile=None):
        pile = pile or Pile(FOLDER.absolute(), whole_images=True)
        return DrawingPages(pile, ExportJob(pile.folder, {}), backbone).drawing(task)

    return started


def write_pile(seeds=range(4)):
    FOLDER.mkdir(exist_ok=True)
    for seed in seeds:
        spotted(seed).picture.save(FOLDER / f"{seed}.png")


def boxes(given, done=True):
    drawn = [{"label": name, "box": box} for name, *box in given]
    return {"boxes": drawn, "dismissed": [], "crowds": [], "done": done}


def mask(strokes=None, whole=None, names=NAMES):
    strokes, whole = (None if one is None else run_lengths(one) for one in (strokes, whole))
    return {"classes": names, "strokes": strokes, "whole": whole, "done": whole is not None}


def strokes_of(seed):
    strokes = np.full(SIZE[::-1], UNLABELLED, np.uint8)
    strokes[::7] = spotted(seed).mask[::7]
    return strokes


def save(drawing, image, marks):
    opened = drawing.open(image)
    revision = opened["revision"] + "+"
    return drawing.save(image, opened["digest"], marks, revision, [opened["revision"]])


def shown(drawing, image):
    return json.loads(json.dumps(drawing.open(image)["marks"]))


def read_back(**options):
    """What a run reads: each image's boxes in pixels, or the name of each pixel's class."""
    images, found = read_folder(FOLDER, ReadOptions(**options)), {}
    for name, regions in zip(images.images, images.regions, strict=True):
        if hasattr(regions, "edges"):
            edges = (regions.edges * np.tile(SIZE, 2)).round(1).tolist()
            labels = [images.classes[label] for label in regions.classes]
            found[name] = sorted((n, *box) for n, box in zip(labels, edges, strict=True))
        else:
            found[name] = named(np.asarray(regions), images.classes)
    return found


def named(numbers, names=NAMES):
    return np.array([*names, *[""] * 256])[numbers].tolist()


def test_only_images_that_are_done_teach_and_other_tools_read_them(start):
    write_pile()
    drawing, given = start("boxes"), {f"{n}.png": spotted(n).boxes for n in range(2)}
    given |= {"2.png": []}
    given["1.png"].append(("red", 5, 6, 5, 6))
    for image, truth in given.items():
        save(drawing, image, boxes(truth))
    begun = boxes(spotted(3).boxes[:1], done=False) | {"dismissed": [[1, 2, 3, 4]]}
    assert save(drawing, "3.png", begun)["done"] == 3

    assert read_back() == {image: sorted(truth) for image, truth in given.items()}
    coco = COCO(FOLDER / "drawn_boxes.json")
    assert [image["file_name"] for image in coco.imgs.values()] == list(given)
    assert len(coco.anns) == sum(map(len, given.values()))
    again = start("boxes")
    assert shown(again, "3.png") == begun and shown(again, "1.png") == boxes(given["1.png"])
    assert again.next([]) == "3.png" and again.next(["3.png"]) is None


def test_strokes_teach_their_own_pixels_and_a_finished_mask_keeps_its_strokes(start):
    write_pile()
    spotted(4).picture.save(FOLDER / "0.jpg")
    drawing, swapped = start("masks"), np.array([0, 2, 1, *range(3, 256)], np.uint8)
    save(drawing, "0.png", mask(strokes_of(0), spotted(0).mask))
    save(drawing, "0.jpg", mask(swapped[strokes_of(4)], names=["background", "Blue", "red"]))

    assert read_back() == {"0.png": named(spotted(0).mask), "0.jpg": named(strokes_of(4))}
    assert np.array_equal(Image.open(FOLDER / "painted_masks/0.png"), spotted(0).mask)
    assert (FOLDER / "painted_masks/classes.txt").read_text().split() == NAMES
    assert list(read_folder(FOLDER).classes) == NAMES
    again = start("masks")
    assert again.status()["images"] == 5
    assert shown(again, "0.png") == mask(strokes_of(0), spotted(0).mask)
    assert shown(again, "0.jpg") == mask(strokes_of(4))


@pytest.mark.parametrize("task", ["boxes", "masks"])
def test_another_tools_marks_are_shown_and_corrected_and_their_files_never_change(start, task):
    write_spots(FOLDER, task, range(4))
    before = {path: path.read_bytes() for path in FOLDER.rglob("*.*")}
    wanted, drawing = read_back(), start(task)
    assert drawing.next([]) is None and drawing.following("images/3.png") == "images/0.png"
    assert drawing.status()["done"] == 4 and shown(drawing, "images/0.png")["done"]

    other = spotted(9)
    save(drawing, "images/0.png", boxes(other.boxes) if task == "boxes" else mask(None, other.mask))
    save(drawing, "images/1.png", boxes([], done=False) if task == "boxes" else mask())
    wanted["images/0.png"] = sorted(other.boxes) if task == "boxes" else named(other.mask)
    del wanted["images/1.png"]
    assert read_back() == read_back(kind=task) == wanted
    assert start(task).status()["done"] == 3

    assert drawing.rename("red", "BLUE") == {"name": "blue"}
    assert set(read_folder(FOLDER).classes) - {"background"} == {"blue"}
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize("orientation", [3, 6])
def test_marks_on_a_turned_photograph_are_read_as_they_were_shown(start, orientation):
    write_pile([1])
    picture, truth, numbers = spotted(0)
    picture.rotate({3: 180, 6: 90}[orientation], expand=True).save(
        FOLDER / "0.jpg", exif=b"Exif\0\0" + exif(orientation)
    )
    save(start("boxes"), "0.jpg", boxes(truth))
    save(start("masks"), "0.jpg", mask(None, numbers))
    assert read_back(kind="boxes") == {"0.jpg": sorted(truth)}
    assert read_back(kind="masks") == {"0.jpg": named(numbers)}


@pytest.mark.parametrize("task", ["boxes", "masks"])
def test_a_save_may_come_twice_but_not_late_nor_from_a_stale_tab(start, task):
    write_pile()
    drawing = start(task)
    digest = drawing.open("0.png")["digest"]
    some = boxes(spotted(0).boxes) if task == "boxes" else mask(strokes_of(0))
    none = boxes([], done=False) if task == "boxes" else mask(names=[])
    for _ in range(2):
        drawing.save("0.png", digest, some, "a", [""])
    with pytest.raises(InputError, match="Another tab"):
        start(task).save("0.png", digest, none, "other", [""])
    drawing.save("0.png", digest, none, "b", ["", "a"])
    with pytest.raises(InputError, match="Another tab"):
        drawing.save("0.png", digest, some, "a", [""])
    assert shown(drawing, "0.png") == none
    assert not [*FOLDER.glob("*.json"), *FOLDER.glob("painted_masks/*.png")]

    spotted(9).picture.save(FOLDER / "0.png")
    with pytest.raises(InputError, match="replaced since it was shown"):
        drawing.save("0.png", digest, some, "c", ["b"])


@pytest.mark.parametrize(
    ("task", "marks", "message"),
    [
        ("boxes", boxes([("a", 0, 0, 151, 9)]), "within its image"),
        ("boxes", boxes([("a", 0, 0, float("nan"), 9)]), "not finite"),
        ("boxes", boxes([("a;b", 0, 0, 9, 9)]), "A name has"),
        ("boxes", boxes([("a", 0, 0, 9, 9)] * 2001), "2,000 boxes"),
        ("boxes", {"boxes": [3]}, "faulty"),
        ("masks", mask() | {"strokes": [1, 2**30]}, "does not fit"),
        ("masks", mask() | {"strokes": [3, 150 * 90]}, "does not fit"),
        ("masks", mask(names=["void"]), "without a label"),
    ],
)
def test_faulty_marks_are_refused(start, task, marks, message):
    write_pile([0])
    with pytest.raises(InputError, match=message):
        save(start(task), "0.png", marks)
    assert [path.name for path in FOLDER.iterdir()] == ["0.png"]


def test_a_damaged_file_of_marks_is_named_and_never_overwritten(start):
    write_pile()
    drawing, file = start("boxes"), FOLDER / "drawn_boxes.json"
    digest = drawing.open("0.png")["digest"]
    file.write_text('{"images": [')
    with pytest.raises(UnreadableTable, match="drawn_boxes.json is not JSON"):
        drawing.save("0.png", digest, boxes([]), "a", [""])
    assert file.read_text() == '{"images": ['

    save(start("masks"), "0.png", mask(strokes_of(0)))
    spotted(0).picture.save(FOLDER / "painted_masks/0.png")
    with pytest.raises(InputError, match="0.png must hold the number of a line"):
        read_back(kind="masks")


def test_trying_the_tools_does_not_change_what_class_folders_teach(start):
    for seed in range(4):
        (FOLDER / NAMES[seed % 2]).mkdir(parents=True, exist_ok=True)
        spotted(seed).picture.save(FOLDER / NAMES[seed % 2] / f"{seed}.png")
    save(start("boxes"), "red/1.png", boxes(spotted(1).boxes, done=False))
    save(start("masks"), "red/1.png", mask(strokes_of(1)))
    images = read_folder(FOLDER)
    assert len(images) == 4 and images.regions is None and len(images.classes) == 2


def test_the_workbench_opens_on_what_the_folder_has():
    def opening(task=None):
        pile, task = label._pile_and_task(FOLDER, task, False)
        return task, any("#xywh=" in name for name in pile.names)

    write_spots(FOLDER, "boxes", range(3))
    assert opening() == ("boxes", False) and opening("classes") == ("classes", True)
    crop = Pile(FOLDER).names[0]
    write_csv(FOLDER / "labels.csv", [("image", "label"), (crop, "red")])
    assert opening() == (None, True) and opening("masks") == ("masks", False)


@pytest.mark.parametrize("clicks", [False, True])
def test_the_boxes_of_two_images_are_proposed_in_the_next(start, clicks, monkeypatch):
    monkeypatch.setattr(box_proposals, "_SAMPLES", 500)
    write_pile()
    drawing = start("boxes")

    def drawn(seed):
        centres = [(n, *[(a + c) / 2, (b + d) / 2] * 2) for n, a, b, c, d in spotted(seed).boxes]
        return centres if clicks else spotted(seed).boxes

    for seed in range(2):
        save(drawing, f"{seed}.png", boxes(drawn(seed)))
    digest, (first, second, *others) = drawing.open("2.png")["digest"], spotted(2).boxes
    marks = boxes(drawn(2)[:1], done=False) | {"dismissed": [second[1:]]}
    found = [one for one in drawing.propose("2.png", digest, marks)["boxes"] if one["score"] > 0.5]

    def under(one):
        x, y = np.reshape(one["box"], (2, 2)).mean(axis=0)
        return [n for n, a, b, c, d in (first, second, *others) if a < x < c and b < y < d]

    assert len(others) - 1 <= len(found) <= len(others)
    assert all(under(one) == [one["label"]] for one in found)
    assert all((one["box"][:2] == one["box"][2:]) == clicks for one in found)


def test_strokes_fill_in_this_image_and_the_next_and_a_further_one_corrects_it(start):
    write_pile()
    drawing = start("masks")

    def fill(seed, strokes):
        image = f"{seed}.png"
        reply = drawing.propose(image, drawing.open(image)["digest"], mask(strokes))
        numbers = np.array([NAMES.index(name) for name in reply["classes"]])
        runs = reply["fill"]
        return runs and np.repeat(numbers[runs[::2]], runs[1::2]).reshape(SIZE[::-1])

    assert fill(0, np.where(strokes_of(0) == 1, 1, UNLABELLED)) is None
    assert np.mean(fill(0, strokes_of(0)) == spotted(0).mask) > 0.97
    save(drawing, "0.png", mask(strokes_of(0)))
    assert np.mean(fill(1, None) == spotted(1).mask) > 0.97

    _, left, top, right, bottom = spotted(1).boxes[0]
    strokes, x, y = np.full(SIZE[::-1], UNLABELLED), (left + right) // 2, (top + bottom) // 2
    strokes[y - 1 : y + 2, x - 5 : x + 5] = 0
    assert fill(1, None)[y + 3, x] == 1 and fill(1, strokes)[y + 3, x] == 0


@pytest.mark.parametrize("task", ["boxes", "masks"])
def test_the_estimate_is_of_images_that_were_held_out(start, dinov2, task, monkeypatch):
    monkeypatch.setattr(box_proposals, "_SAMPLES", 500)
    write_pile()
    pile = Pile(FOLDER.absolute())
    pile.encode_all(PileEncoder(coarse(dinov2), progress=False))
    drawing = start(task, pile)

    def estimate(seed_of):
        for seed in range(4):
            _, truth, numbers = spotted(seed_of(seed))
            save(drawing, f"{seed}.png", boxes(truth) if task == "boxes" else mask(None, numbers))
        return drawing.estimate()["expected"]

    assert drawing.estimate()["expected"] is None
    right, arbitrary = estimate(lambda seed: seed), estimate(lambda seed: seed + 50)
    assert right["images"] == 4 and right["low"] < right["value"] > 70 > 20 > arbitrary["value"]


@pytest.mark.parametrize("task", ["boxes", "masks"])
def test_export_asks_for_a_run_of_its_own_kind(start, task, monkeypatch):
    write_pile()
    asked, drawings = [], {one: start(one) for one in ("boxes", "masks")}
    monkeypatch.setattr(ExportJob, "start", lambda _, arguments, *__: asked.append(arguments))
    with pytest.raises(InputError, match="needs two images"):
        drawings[task].start_export()
    for seed in range(3):
        save(drawings["boxes"], f"{seed}.png", boxes(spotted(seed).boxes))
        save(drawings["masks"], f"{seed}.png", mask(None, spotted(seed).mask))
    drawings[task].start_export()
    assert asked == [{"task": task, "dataset": str(FOLDER.resolve()), "allow_missing": True}]
    assert len(read_back(kind=task)) == 3


@given(st.integers(0, 2**16))
def test_a_mask_is_the_same_after_a_trip_through_the_page(seed):
    numbers = np.random.default_rng(seed).choice([0, 1, 2, UNLABELLED], (5, 7)).astype(np.uint8)
    marks = MaskMarks.from_json(mask(numbers, numbers % 3), (7, 5))
    assert np.array_equal(marks.strokes, numbers) and marks.to_json() == mask(numbers, numbers % 3)
    assert named(np.asarray(marks.numbered_by(NAMES[::-1]).strokes), NAMES[::-1]) == named(numbers)
