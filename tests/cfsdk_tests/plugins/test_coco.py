import json

import numpy as np
import pytest

from cfsdk import Box, Dropped, Mask, UserError
from cfsdk_tests.support.photos import HEIGHT, WIDTH, rewrite, write_coco

BOX = (40, 30, 80, 60)
PIXELS = np.zeros((HEIGHT, WIDTH), bool)
PIXELS[30:90, 40:120] = True
RUNS = [40 * HEIGHT + 30, *[60, HEIGHT - 60] * 79, 60, (WIDTH - 120) * HEIGHT + HEIGHT - 90]


@pytest.fixture
def root(tmp_path):
    return write_coco(tmp_path / "one", {7: [("dog", *BOX)]}, {7: [" A puppy  sleeps.\n", ""]})


@pytest.fixture
def read(root, create):
    def records(change=None, path=root, **options):
        if change:
            rewrite(root / "annotations/instances_train2017.json", change)
        return list(create("source", "coco", path=path, **options).read())

    return records


def first_object(**fields):
    return lambda content: content["annotations"][0].update(fields)


def test_a_root_its_annotations_folder_and_either_file_give_the_same(root, read):
    (sample,) = read()
    assert (sample.id, sample.captions, sample.licence) == ("7", ("A puppy sleeps.",), "Attribution License cc-by")
    assert sample.scene.entities[0].box == Box(x0=0.1, y0=0.1, x1=0.3, y1=0.3)
    assert sample.scene.complete == {"dog", "cat", "bus"}
    for path in (root / "annotations", *(root / "annotations").iterdir()):
        assert read(path=path) == [sample]


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"segmentation": {"size": [HEIGHT, WIDTH], "counts": RUNS}},
        {"segmentation": {"size": [HEIGHT, WIDTH], "counts": Mask.from_array(PIXELS).counts}},
        {"segmentation": [[1, 1, 2, 2], [40, 30, 120, 30, 120, 90, 40, 90]], "bbox": []},
        {"image_id": "7", "category_id": 18.0},
    ],
)
def test_every_spelling_of_a_mask_gives_the_same_pixels(read, fields):
    (entity,) = read(first_object(**fields))[0].scene.entities
    assert (entity.mask.to_array() == PIXELS).all()
    assert entity.box.pixels((WIDTH, HEIGHT)) == (40, 30, 120, 90)


def test_boxes_alone_crowds_and_empty_boxes_are_kept(read):
    (entity,) = read(first_object(segmentation=[], bbox=[360, 30, 80, 60]))[0].scene.entities
    assert (entity.mask, entity.box.x1, entity.clear) == (None, 1, True)
    assert read(first_object(iscrowd=1))[0].scene.entities[0].crowd
    (entity,) = read(first_object(iscrowd=0, bbox=[5, 5, 0, 0]))[0].scene.entities
    assert (entity.name, entity.box, entity.clear) == ("dog", None, False)


def test_captions_alone_claim_no_completeness(root, read):
    assert not read(exhaustive=False)[0].scene.complete
    (root / "annotations/instances_train2017.json").unlink()
    (sample,) = read()
    assert (sample.captions, sample.scene.entities, sample.scene.complete) == (("A puppy sleeps.",), (), set())


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"category_id": 99}, "category 99"),
        ({"bbox": [1, 2, "wide", 4]}, '"bbox"'),
        ({"segmentation": [[1, 2, 3]]}, "odd number"),
        ({"segmentation": {"size": [HEIGHT, WIDTH], "counts": [5]}}, "do not add up"),
        ({"segmentation": {"size": [1, 1], "counts": [1]}}, "size"),
    ],
)
def test_a_bad_annotation_drops_its_photo_by_name(read, fields, fault):
    (drop,) = read(first_object(**fields))
    assert isinstance(drop, Dropped)
    assert drop.id == "7"
    assert fault in drop.reason
    assert "instances_train2017.json" in drop.reason


def test_an_annotation_without_an_image_is_named(read):
    assert read(first_object(image_id=8))[1].reason.startswith("unlisted image")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, {"split": "val"}, "Set data.split to one of train2017"),
        (lambda c: c.pop("images"), {}, "not in COCO format"),
        (lambda c: c["images"].append(c["images"][0]), {}, "used more than once"),
        (lambda c: c["annotations"].append(3), {}, r"annotations\[1\] must be an object"),
        (lambda c: c["images"][0].update(file_name="gone.png"), {}, "Set data.images"),
    ],
)
def test_a_bad_file_stops_with_its_cure(read, change, options, message):
    with pytest.raises(UserError, match=message):
        read(change, **options)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_the_same(root, read, encoding):
    expected = read()
    for file in (root / "annotations").iterdir():
        file.write_text(json.dumps(json.loads(file.read_text()), indent=1), encoding, newline="\r\n")
    assert read() == expected
