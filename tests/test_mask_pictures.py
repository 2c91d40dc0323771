"""Masks as pictures: their values, their classes' names, and which image each belongs to."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter

from input_pipelines.folders import ReadOptions, index_folder
from keras_attr.errors import InputError
from keras_attr.regions import UNLABELLED
from tests.layouts import read
from tests.region_formats import COLOURS, NAMES, Thing, numbers_of, with_palette
from tests.support import encoded, pattern
from tests.tool_formats import Photo, voc, write

DATA = Path("data")
BOTH = numbers_of([Thing("cat", 21, 11, 61, 61), Thing("dog", 101, 71, 151, 111)])
CAT = (BOTH == 1).astype(np.uint8)
ONE_CLASS = ("background", "class 1")


def photo(seed=0):
    return encoded(pattern(seed), "JPEG")


def read_masks(*pictures, suffix="png", **lists):
    """Returns the classes, and the masks in the order of `pictures`."""
    for at, picture in enumerate(pictures):
        content = picture if isinstance(picture, bytes) else encoded(picture)
        write(DATA, {f"images/{at}.jpg": photo(at), f"masks/{at}.{suffix}": content})
    write(DATA, {".".join(name.rsplit("_", 1)): text for name, text in lists.items()})
    images = read()
    return images.classes, np.array(
        [np.asarray(m) for m in images.regions[images.images.argsort()]]
    )


def overlay(numbers, alpha=255):
    return np.dstack([COLOURS[numbers], (numbers > 0).astype(np.uint8) * alpha])


@pytest.mark.parametrize(
    "picture",
    [CAT, CAT * 255, CAT > 0, CAT.astype(np.uint16) * 65535, with_palette(CAT), overlay(CAT, 90)],
)
def test_a_binary_mask_is_background_and_one_class(picture):
    classes, masks = read_masks(picture)
    assert classes == ONE_CLASS and (masks[0] == CAT).all()
    assert read_masks(picture, classes_txt="crack")[0] == ("background", "crack")


def test_the_whole_folder_decides_what_255_means():
    classes, masks = read_masks(CAT * 255, BOTH)
    assert classes == ("background", "class 1", "class 2")
    assert (masks[0] == CAT * UNLABELLED).all() and (masks[1] == BOTH).all()


def test_far_apart_greys_are_classes_and_white_is_one_of_them():
    greys = np.array([0, 128, 255], np.uint8)[BOTH]
    classes, masks = read_masks(greys)
    assert classes == ("background", "#808080", "#ffffff") and (masks[0] == BOTH).all()
    assert read_masks(greys, classes_txt="cat\ndog")[0] == NAMES


def test_a_palettes_last_colour_is_unlabelled():
    colours = np.vstack([COLOURS, np.zeros((252, 3)), [(224, 224, 192)]]).astype(np.uint8)
    numbers = BOTH.copy()
    numbers[:3] = UNLABELLED
    classes, masks = read_masks(with_palette(numbers, colours))
    assert classes == ("background", "#c81e1e", "#1428dc") and (masks[0] == numbers).all()


def test_pictures_with_their_own_palettes_go_by_colour():
    swapped = with_palette(np.array([0, 2, 1], np.uint8)[BOTH], COLOURS[[0, 2, 1]])
    classes, masks = read_masks(with_palette(BOTH), swapped)
    assert len(classes) == 3 and (masks[0] == masks[1]).all()


@pytest.mark.parametrize(
    "lists",
    [
        {"classes_txt": "cat\ndog"},
        {"labels_txt": "__ignore__\n_background_\ncat\ndog"},
        {"classes_txt": "2 dog\n1 cat"},
        {"data_yaml": "names: {0: background, 1: cat, 2: dog, 3: unused}"},
        {"id2label_json": '{"0": "background", "1": "cat", "2": "dog"}'},
        {"classes_csv": "id,name\n1,cat\n2,dog"},
        {"labelmap_txt": "background:0,0,0::\ncat:9,9,200::\ndog:200,9,9::"},
    ],
)
def test_lists_name_class_numbers(lists):
    classes, masks = read_masks(BOTH, **lists)
    assert classes == NAMES and (masks[0] == BOTH).all()


@pytest.mark.parametrize(
    "lists",
    [
        {"class_dict_csv": "name,r,g,b\ncat,200,30,30\ndog,20,40,220"},
        {"label_colors_txt": "200 30 30\tcat\n20 40 220\tdog"},
        {
            "classes_json": '[{"name": "cat", "color": "#C81E1E"},'
            '{"name": "dog", "color": "#1428DC"}]'
        },
    ],
)
def test_lists_name_colours(lists):
    classes, masks = read_masks(COLOURS[BOTH], **lists)
    assert set(classes) == set(NAMES)
    assert (np.array(classes)[masks[0]] == np.array(NAMES)[BOTH]).all()


def test_classes_need_no_background_and_void_is_unlabelled():
    classes, masks = read_masks(BOTH, classes_txt="road\nsky\nvoid")
    assert classes == ("road", "sky") and (masks[0] == np.where(BOTH == 2, UNLABELLED, BOTH)).all()


def test_around_strokes_transparent_pixels_are_unlabelled():
    classes, masks = read_masks(overlay(BOTH))
    assert classes == ("#1428dc", "#c81e1e")
    assert (masks[0] == np.array([UNLABELLED, 1, 0])[BOTH]).all()
    painted = overlay(CAT)
    painted[:5, :, 3] = 255
    classes, masks = read_masks(painted)
    assert classes[0] == "background" and masks[0, [0, 50, 100], 30].tolist() == [0, 1, UNLABELLED]
    filled = BOTH.copy()
    filled[60:] = 2
    assert (read_masks(overlay(filled))[1][0] == np.array([0, 2, 1])[filled]).all()


@pytest.mark.parametrize("soften", ["JPEG", "blur", "halve", "JPEG as PNG"])
@pytest.mark.parametrize("pixels", [CAT * 255, COLOURS[CAT], COLOURS[BOTH]])
def test_soft_edges_and_noise_make_no_classes(pixels, soften):
    picture, sharp = Image.fromarray(pixels), np.unique(pixels.reshape(120, 160, -1)[..., -1])
    if soften == "JPEG as PNG":
        picture = Image.open(write(Path(), {"a.jpg": encoded(picture, "JPEG")}) / "a.jpg")
    elif soften != "JPEG":
        picture = picture.reduce(2) if soften == "halve" else picture.filter(ImageFilter.BLUR)
    is_jpeg = soften == "JPEG"
    content = encoded(picture, "JPEG" if is_jpeg else "PNG")
    classes, masks = read_masks(content, suffix="jpg" if is_jpeg else "png")
    assert len(classes) == len(sharp) and classes[0] == "background"
    assert ((masks[0] == masks[0, 50, 30]) == CAT).mean() > 0.98


def test_thin_lines_are_classes():
    numbers = CAT.copy()
    numbers[100] = 2
    assert (read_masks(numbers)[1][0] == numbers).all()
    assert len(read_masks(COLOURS[numbers])[0]) == 3
    line = Image.fromarray((numbers == 2).astype(np.uint8) * 255)
    classes, masks = read_masks(line.rotate(7, Image.Resampling.BILINEAR))
    assert classes == ONE_CLASS and 100 < masks[0].sum() < 200


@pytest.mark.parametrize(("counts", "kind"), [((5, 9, 7), np.uint8), ((300,), np.uint16)])
def test_numbered_objects_are_one_class(counts, kind):
    pictures = np.zeros((len(counts), 120, 160), kind)
    for picture, count in zip(pictures, counts, strict=True):
        for number in range(count):
            picture[number // 20 * 8 :, number % 20 * 8 :][:5, :5] = number + 1
    classes, masks = read_masks(*pictures, classes_txt="background\nnucleus")
    assert classes == ("background", "nucleus") and (masks == (pictures > 0)).all()


def test_a_large_mask_is_held_small():
    large = Image.fromarray(CAT).resize((3200, 2400), Image.Resampling.NEAREST)
    write(DATA, {"a.jpg": encoded(pattern(0).resize(large.size), "JPEG"), "a.png": encoded(large)})
    mask = index_folder(DATA, ReadOptions()).labels.regions[0]
    assert (mask.size, mask.picture().size) == ((3200, 2400), (2048, 1536))
    assert (np.asarray(mask.picture((160, 120))) == CAT).all() and len(mask.png) < 30_000


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}/images/a.jpg", "{}/masks/a.png"),
        ("images/{}/a.jpg", "annotations/{}/a.png"),
        ("road_segmentation/{}/img/img_1.jpg", "road_segmentation/{}/masks/mask_1.png"),
        ("{}_images/a.jpg", "{}_masks/a_mask.png"),
        ("{}/7_sat.jpg", "{}/7_mask.png"),
    ],
)
def test_each_split_has_its_own_masks_under_the_same_names(image, mask):
    for seed, (split, numbers) in enumerate({"train": BOTH, "test": CAT}.items()):
        write(DATA, {image.format(split): photo(seed), mask.format(split): encoded(numbers)})
    images = read()
    found = dict(zip(images.splits, map(np.asarray, images.regions), strict=True))
    assert (found["train"] == BOTH).all() and (found["test"] == CAT).all()


def test_pascal_vocs_masks_go_by_class_and_by_their_own_split():
    files = dict(voc([Photo(f"{n}.jpg", photo(n), [("cat", 0, 0, 9, 9)]) for n in range(3)]))
    for n, split in enumerate(("train", "test")):
        files[f"SegmentationClass/{n}.png"] = encoded(with_palette(CAT))
        files[f"SegmentationObject/{n}.png"] = encoded(with_palette(BOTH))
        files[f"ImageSets/Segmentation/{split}.txt"] = str(n)
    write(DATA, files)
    images = read()
    assert images.classes == ONE_CLASS and sorted(images.splits) == ["test", "train"]
    assert ("it has no mask", ("JPEGImages/2.jpg",), False) in images.left_out
    assert len(read(kind="boxes")) == 3


@pytest.mark.parametrize(
    ("names", "classes", "wanted"),
    [
        (("masks/cat/a.png", "masks/dog/a.png"), NAMES, BOTH),
        (("a_mask.png", "a_mask_1.png"), ONE_CLASS, BOTH > 0),
    ],
)
def test_an_images_several_masks_are_joined(names, classes, wanted):
    write(DATA, {"a.jpg": photo()} | {n: encoded(at == BOTH) for at, n in enumerate(names, 1)})
    assert read().classes == classes and (np.asarray(read().regions[0]) == wanted).all()


def test_a_mask_whose_image_is_gone_is_named():
    write(DATA, {"masks/gone.png": encoded(CAT)})
    assert read_masks(CAT, CAT)[0] == ONE_CLASS
    assert read().names_left_out() == ["masks/gone.png"]


def test_class_folders_come_before_masks():
    write(DATA, {"train/good/a.jpg": photo(), "test/crack/b.jpg": photo(1)})
    write(DATA, {"ground_truth/crack/b_mask.png": encoded(CAT * 255)})
    assert read().classes == ("crack", "good")
    assert read(kind="masks").images.tolist() == ["test/crack/b.jpg"]


@pytest.mark.parametrize(
    ("picture", "lists", "cause"),
    [
        (CAT * 0, {}, "mark nothing"),
        (BOTH * 3, {"classes_txt": "background\ncat\ndog"}, "numbers 0, 3.*6.*classes.txt names 3"),
        (np.ascontiguousarray(CAT.T), {}, "0.png is tall, and its image"),
        (encoded(CAT)[:70], {}, "0.png cannot be read"),
        (np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8), {}, "photographs"),
        (pattern(5), {}, "photographs"),
        (pattern(5).convert("L"), {}, "photographs"),
    ],
)
def test_faulty_masks_are_refused(picture, lists, cause):
    with pytest.raises(InputError, match=cause):
        read_masks(picture, **lists)
