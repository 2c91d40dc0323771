"""What a run makes of its data, up to the moment that training would start."""

import collections
import shutil
from pathlib import Path

import numpy as np
import pytest

from input_pipelines.folders import ReadOptions, read_folder
from keras_attr.errors import InputError
from tests import support
from tests.support import draw_class, python, read_csv, requested, write_csv
from train import api, run
from train.reporting.wording import task_name
from train.runner import load_data

WITHOUT_HEAVY_IMPORTS = (
    "import sys; "
    "sys.modules.update(dict.fromkeys(['tensorflow', 'tensorflow_datasets', 'keras', 'sklearn', "
    "'scipy'])); from train.cli import main; sys.exit(main())"
)


def dry(dataset, task=None, **flags):
    return api.train(task, dataset, dry_run=True, **flags).results


def load(task, dataset, **flags):
    request = requested(task, str(dataset), **flags)
    return load_data(request)


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    """Split folders of six classes, with a table of classes and one of tags beside the folder."""
    folder, tags = tmp_path_factory.mktemp("data") / "download", [["image", "a", "b"]]
    for seed, (split, count) in enumerate({"train": 5, "valid": 2, "test": 3}.items()):
        for number in range(6):
            for path in draw_class(folder / split / f"c{number}", number, count, seed=seed):
                tags.append([path.relative_to(folder).as_posix(), number % 2, number // 3])
    rows = [[f"c{number}", number, number**2 % 5] for number in range(6)]
    write_csv(folder.parent / "described.csv", [["class", "a", "b"], *rows])
    write_csv(folder.parent / "tags.csv", tags)
    return folder


def test_a_dry_run_prints_the_task_the_counts_and_what_is_left_out(download):
    shutil.copytree(download, "pets")
    Path("pets/train/c0/scan.dng").touch()
    done = python("-c", WITHOUT_HEAVY_IMPORTS, "run", "pets", "--dry-run")
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert lines[:4] == [
        "Classes on pets",
        "pets: 60 images, 6 classes; 1 missing; the test split is yours.",
        "total train validation test",
        "c0 10 5 2 3",
    ]
    assert lines[-1] == "pets: 1 left out (.dng images cannot be read): train/c0/scan.dng"
    assert "The task is classes, because each image has one class" in done.stderr
    assert [path.name for path in Path().iterdir()] == ["pets"]


@pytest.mark.parametrize("task", ["gzsl", "da", "transfer"])
def test_no_task_needs_tensorflow_to_read_a_folder(task, zoo, sketches):
    source = ["--source", sketches] if task == "da" else []
    done = python("-c", WITHOUT_HEAVY_IMPORTS, "run", zoo, "--task", task, "--dry-run", *source)
    assert done.stdout.startswith(f"{task_name(task)} on zoo\nzoo: 100 images"), done.stderr


def test_a_real_run_complains_before_tensorflow_loads():
    draw_class(Path("pets/cat"), 0, 3)
    done = python("-c", WITHOUT_HEAVY_IMPORTS, "run", "pets", "--task", "fsl")
    assert (done.returncode, "needs two classes" in done.stderr) == (2, True)


def test_the_data_decides_the_task(zoo, sketches, download, logged):
    tags, described = download.parent / "tags.csv", download.parent / "described.csv"
    assert dry(zoo)["task"] == "gzsl"
    assert "--task classes, it learns the classes from their images alone" in logged()
    assert dry(download, attributes=described)["task"] == "gzsl"
    assert dry(download, attributes=tags)["task"] == "transfer"
    assert dry(download, labels=tags, label_column="a")["task"] == "fsl"
    assert dry(zoo, source=sketches)["task"] == "transfer"
    assert dry(zoo / "images" / "fox", source=sketches)["task"] == "da"
    request = requested("", str(download), labels=tags)
    assert (request.task, request.method) == ("transfer", "target-only")
    assert [requested("", name).task for name in ("cub", "omniglot", "shoes")] == [
        "gzsl",
        "fsl",
        "transfer",
    ]
    assert requested("", "mnist", ("usps",)).task == "da"


@pytest.mark.parametrize("table", ["id,name\n0,c0\n1,c1", "class\nc0\nc1"])
def test_a_mere_list_of_the_classes_does_not_make_the_task_zero_shot(table, download):
    shutil.copytree(download, "pets")
    Path("pets/classes.csv").write_text(table)
    assert dry("pets")["task"] == "fsl"


def test_the_data_set_is_named_once(capsys):
    for arguments in ([], ["a", "--dataset", "b"]):
        with pytest.raises(SystemExit):
            run.main(arguments)
        assert "give one DATASET" in capsys.readouterr().err


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
@pytest.mark.parametrize("task", ["fsl", "gzsl", "da", "transfer"])
def test_every_task_keeps_the_users_test_split(task, recipe, download, sketches):
    flags = {
        "fsl": {"overrides": {"shrink_episodes": True}},
        "gzsl": {"attributes": download.parent / "described.csv"},
        "da": {"source": (str(sketches),)},
        "transfer": {"labels": download.parent / "tags.csv"},
    }
    images = load(task, download, recipe=recipe, **flags[task]).listed
    given = {name for name in images.images if name.startswith("test/")}
    tested = set(images.images[images.rows("test")])
    assert (images.has_user_split, len(given)) == (True, 18)
    # Zero-shot has to add two whole classes.
    assert given <= tested and len(tested - given) == (
        14 if (task, recipe) == ("gzsl", "paper") else 0
    )


def test_a_dealt_split_is_not_the_users(zoo):
    assert not load("fsl", zoo).listed.has_user_split


def test_test_images_of_a_class_that_never_trains_are_left_out(download):
    shutil.copytree(download, "pets")
    Path("pets/test/c5").rename("pets/test/c55")
    (omission,) = dry("pets")["data"][0]["left_out"]
    assert (omission["reason"], len(omission["names"])) == ("its class has no training image", 3)


def test_adaptation_does_not_train_on_a_source_copy_of_a_test_image(zoo, sketches):
    shutil.copytree(sketches / "images", "source")
    shutil.copytree(zoo / "images/fox", "source/fox/copies")
    data = load("da", zoo, source=("source",))
    tested = set(data.target.digests[data.target.rows("test")])
    (source,) = data.sources
    assert tested.isdisjoint(source.digests)
    assert len(source) == 110 - len(source.left_out[0].names) < 110


def test_classes_that_would_share_a_vector_are_refused(download):
    rows = [[f"c{number}", number, number**2 % 5, "sea"] for number in range(6)]
    rows += [["yeti", 9, 9, "ice"], ["roc", 9, 9, "air"]]
    table = write_csv(Path("classes.csv"), [["class", "size", "legs", "home"], *rows])
    with pytest.raises(InputError, match="'roc' and 'yeti' get the same vector"):
        dry(download, attributes=table)


def arrange(files):
    """`files` has each image's path, and the folder that it belongs in."""
    for path, folder in files:
        Path("by_hand", folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, Path("by_hand", folder))


def assert_same_as_by_hand(found, task):
    by_hand = dry("by_hand")
    assert found["task"] == by_hand["task"] == task
    assert found["data"][0] | {"name": "by_hand"} == by_hand["data"][0]
    assert not found["data"][0]["left_out"]
    return found["data"][0]


def totals(counts):
    return {name: sum(by_split.values()) for name, by_split in counts.items()}


def test_waste_as_downloaded(real_data):
    folder = real_data / "field/waste"
    arrange(
        (table.parent / row["filename"], f"{table.parent.name}/{name}")
        for table in folder.glob("*/_classes.csv")
        for row in read_csv(table)
        for name in row
        if row[name] == "1"
    )
    found = assert_same_as_by_hand(dry(folder), "fsl")
    assert list(found["classes"]) == ["cardboard", "glass", "metal", "paper", "plastic", "trash"]
    assert found["splits"] == {"train": 300, "validation": 60, "test": 189}


def test_safety_gear_as_downloaded(real_data):
    folder, rows = real_data / "field/safety_gear", []
    for table in folder.glob("*/_classes.csv"):
        for row in read_csv(table):
            name = row.pop("filename")
            arrange([(table.parent / name, "images")])
            rows.append([f"images/{name}", table.parent.name, *map(int, row.values())])
    tags = ["helmet", "no-helmet", "no-vest", "person", "vest"]
    write_csv("by_hand/attributes.csv", [["image", "split", *tags], *rows])
    found = assert_same_as_by_hand(dry(folder), "transfer")
    assert totals(found["tags"]) == {t: sum(r[at] for r in rows) for at, t in enumerate(tags, 2)}
    assert found["splits"] == {"train": 330, "validation": 44, "test": 90}


def test_steel_as_downloaded(real_data):
    folder = real_data / "field/steel"
    arrange((path, path.name.rpartition("_")[0]) for path in folder.iterdir())
    with pytest.raises(InputError, match="--labels-from-names would find 6"):
        dry(folder)
    found = assert_same_as_by_hand(dry(folder, labels_from_names=True), "fsl")
    assert list(totals(found["classes"]).values()) == [50] * 6


def test_products_as_downloaded(real_data):
    folder = real_data / "field/products"
    rows = read_csv(folder / "styles.csv")
    arrange((folder / f"images/{row['id']}.jpg", row["articleType"]) for row in rows)
    with pytest.raises(InputError, match=r"articleType \(63 values\).*--label-column"):
        dry(folder)
    found = assert_same_as_by_hand(dry(folder, label_column="articleType"), "fsl")
    assert totals(found["classes"]) == collections.Counter(row["articleType"] for row in rows)
    tags = dry(folder, label_column=["gender", "usage"])["data"][0]["tags"]
    assert totals(tags)["gender: Women"] == 899
    assert "usage: NA" not in tags


def test_a_dry_run_reads_only_the_header_of_a_large_photograph(tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (600, 600, 3), "uint8")
    for number in range(2):
        support.draw_class(tmp_path / "pets" / str(number), number, 12)
    (tmp_path / "pets/0/cut.jpg").write_bytes(support.encoded(noise, "JPEG", quality=100)[:300_000])
    assert api.train(dataset=tmp_path / "pets", dry_run=True).results["data"][0]["images"] == 25
    assert read_folder(tmp_path / "pets", ReadOptions()).missing == 1
