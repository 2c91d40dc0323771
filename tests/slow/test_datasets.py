"""The builders, on the real files."""

import collections
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.io

from input_pipelines.datasets import records
from input_pipelines.datasets.raw_files import RawFiles
from keras_attr.errors import InputError
from keras_attr.heads.class_vectors import ClassVectorTransform
from keras_attr.names import content_digest
from keras_attr.preprocessing.files import decode
from tests.support import encoded


def catalogue(name, data, tmp_path):
    """A builder's listing, for data sets whose records take long to write."""
    kind = records._builder_class(name)
    raw = RawFiles(kind.raw_files(True), data, tmp_path, allow_missing=False)
    return kind(data_dir=tmp_path).catalogue(raw.unpack(tmp_path))


def published_split(data, name):
    order = np.array((data / "xlsa17_sample_order" / f"{name}.txt").read_text().split())
    split = scipy.io.loadmat(
        data / "xlsa17" / "data" / name / "att_splits.mat", simplify_cells=True
    )
    return {
        key: set(order[rows.astype(int) - 1]) for key, rows in split.items() if key.endswith("_loc")
    }


def test_cub_has_the_proposed_split_attributes_and_keypoints(real_data, cache):
    cub, split = records.load("cub", real_data, cache), published_split(real_data, "CUB")
    assert set(cub.images[cub.rows("train")]) == split["train_loc"]
    assert set(cub.images[cub.rows("validation")]) == split["val_loc"]
    assert set(cub.images[cub.rows("test")]) == split["test_seen_loc"] | split["test_unseen_loc"]
    assert cub.read(9000) == (real_data / "cub/CUB_200_2011/images" / cub.images[9000]).read_bytes()
    assert all(
        name.startswith(cub.classes[at]) for name, at in zip(cub.images, cub.labels, strict=True)
    )

    own = np.loadtxt(
        real_data / "cub/CUB_200_2011/attributes/class_attribute_labels_continuous.txt"
    )
    np.testing.assert_allclose(
        [list(row.values()) for row in cub.class_attributes.values()], own, atol=1e-4
    )
    assert ClassVectorTransform.fit(cub.class_attributes).kind == "shares"
    assert cub.keypoints.shape == (11_788, 15, 2)
    assert 0.4 < np.nanmean(cub.keypoints) < 0.6


def test_awa2_has_the_proposed_split_on_a_complete_tree(real_data, tmp_path):
    data = tmp_path / "data"
    shutil.copytree(real_data / "xlsa17", data / "xlsa17")
    root = data / "awa2" / "Animals_with_Attributes2"
    root.mkdir(parents=True)
    for listing in (real_data / "awa2" / root.name).glob("*.txt"):
        shutil.copyfile(listing, root / listing.name)
    for name in (real_data / "xlsa17_sample_order/AWA2.txt").read_text().split():
        (root / "JPEGImages" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "JPEGImages" / name).touch()
    awa2, split = catalogue("awa2", data, tmp_path), published_split(real_data, "AWA2")
    assert {e.name for e in awa2.examples if e.split != "test"} == split["trainval_loc"]
    assert not awa2.missing and not awa2.unnamed_missing
    assert awa2.class_attributes["antelope"]["black"] is None
    assert awa2.class_attributes["antelope"]["gray"] == 12.34
    assert ClassVectorTransform.fit(awa2.class_attributes).kind == "shares"


def test_a_partial_awa2_serves_transfer_and_has_no_zero_shot_split(real_data, cache):
    with pytest.raises(InputError, match="cannot be known"):
        records.load("awa2", real_data, cache, allow_missing=True)
    awa2 = records.load("awa2", real_data, cache, split_classes=False, allow_missing=True)
    assert (len(awa2), awa2.missing, awa2.attributes.shape) == (50, 37_272, (50, 85))
    zebra = awa2.attributes[awa2.labels == awa2.classes.index("zebra")][0]
    assert zebra[awa2.attribute_names.index("stripes")] == 1


@pytest.mark.parametrize(("name", "seen", "unseen"), [("apy", 20, 12), ("sun", 645, 72)])
def test_the_proposed_split_holds_out_whole_classes(name, seen, unseen, real_data, tmp_path):
    kind = records._builder_class(name)
    raw = RawFiles(kind.raw_files(True), real_data, tmp_path, allow_missing=True)
    listing = kind(data_dir=tmp_path).catalogue(raw.unpack(tmp_path))
    trained = {e.label for e in listing.examples if e.split != "test"}
    assert (len(trained), len(listing.classes) - len(trained)) == (seen, unseen)
    assert list(listing.class_attributes) == listing.classes


def test_apy_examples_are_boxes_grouped_by_photograph(real_data, cache):
    apy = records.load("apy", real_data, cache, allow_missing=True)
    assert (len(apy), apy.missing, len(set(apy.groups))) == (112, 15_227, 43)
    text = "".join(
        path.read_text() for path in sorted((real_data / "apy/attribute_data").glob("apascal*"))
    )
    _, name, *numbers = next(
        line for line in text.splitlines() if line.startswith(apy.groups[0])
    ).split()
    left, top, right, bottom, *labels = map(int, numbers)
    assert decode(apy.read(0)).shape == (bottom - top + 1, right - left + 1, 3)
    assert (apy.classes[apy.labels[0]], apy.attributes[0].tolist()) == (name, labels)


def test_missing_images_stop_a_run_before_and_after_they_were_allowed(real_data, cache):
    for _ in range(2):
        with pytest.raises(InputError, match=r"lacks 14,020 of its images: a/abbey/sun_aakb"):
            records.load("sun", real_data, cache)
        sun = records.load("sun", real_data, cache, allow_missing=True)
    assert sun.attributes.shape == (320, 102)
    assert set(np.unique(sun.attributes)) == {-1, 0, 1}


def test_kth_attributes_are_its_materials(real_data, cache):
    kth = records.load("kth_tips2", real_data, cache, allow_missing=True)
    materials = [kth.attribute_names[at] for at in kth.attributes.argmax(axis=1)]
    assert materials == [name.split("/")[0] for name in kth.images]


def test_omniglot_has_rotations_as_classes(real_data, tmp_path):
    omniglot = catalogue("omniglot", real_data, tmp_path)
    counts = collections.Counter(example.split for example in omniglot.examples)
    assert counts == {"train": 1028 * 80, "validation": 172 * 80, "test": 423 * 80}
    first = omniglot.examples[0]
    turned = next(e for e in omniglot.examples if e.name == first.name.replace("rot000", "rot090"))
    assert turned.label != first.label
    np.testing.assert_array_equal(decode(turned.image()), np.rot90(decode(first.image())))


def test_mini_imagenet_splits_by_class(real_data, cache):
    mini = records.load("mini_imagenet", real_data, cache)
    assert [len(mini.classes_in(mini.rows(s))) for s in ("train", "validation", "test")] == [
        64,
        16,
        20,
    ]


@pytest.mark.parametrize(
    ("name", "side", "first"),
    [("mnist", 28, [5, 0, 4, 1]), ("usps", 16, [6, 5, 4, 7]), ("svhn", 32, None)],
)
def test_digits(name, side, first, real_data, tmp_path):
    examples = catalogue(name, real_data, tmp_path).examples
    assert {example.label for example in examples} == set(range(10))
    assert decode(examples[0].image()).shape == (side, side, 3)
    first = (
        first or (scipy.io.loadmat(real_data / "svhn/train_32x32.mat")["y"][:4, 0] % 10).tolist()
    )
    assert [example.label for example in examples[:4]] == first


def test_shoes_in_the_described_format(tmp_path):
    folder = tmp_path / "data" / "shoes"
    names = [f"img_womens_{kind}_1.jpg" for kind in ("boots", "flats")]
    for name in names:
        (folder / "womens_x" / "0").mkdir(parents=True, exist_ok=True)
        (folder / "womens_x" / "0" / name).write_bytes(
            encoded(np.zeros((4, 4, 3), "uint8"), "JPEG")
        )
    fields = {
        "im_names": names,
        "class_names": ["boots", "flats"],
        "attribute_names": ["long", "open"],
    }
    arrays = {key: np.array(value, object) for key, value in fields.items()}
    scipy.io.savemat(
        folder / "shoes_attributes.mat",
        arrays | {"class_labels": [1, 2], "orders": [[2, 1], [1, 2]]},
    )
    shoes = records.load("shoes", tmp_path / "data", tmp_path / "cache")
    assert (shoes.attribute_names, shoes.attributes.tolist()) == (
        ("long", "open"),
        [[1, 0], [0, 1]],
    )


def test_the_demo_is_the_same_everywhere_and_its_styles_share_their_classes(cache, tmp_path):
    demo, sketch = (records.load(name, None, cache) for name in ("demo", "demo_sketch"))
    assert demo.synthetic
    assert demo.fingerprint() == records.load("demo", None, tmp_path).fingerprint()
    assert demo.class_attributes == sketch.class_attributes
    assert len({tuple(row.values()) for row in demo.class_attributes.values()}) == len(demo.classes)
    assert not set(demo.digests) & set(sketch.digests)


def test_many_threads_read_the_right_records(cache):
    demo = records.load("demo", None, cache)
    rows = np.random.default_rng(0).integers(0, len(demo), 3000)
    with ThreadPoolExecutor(8) as threads:
        digests = [content_digest(content) for content in threads.map(demo.read, rows)]
    assert digests == demo.digests[rows].tolist()
