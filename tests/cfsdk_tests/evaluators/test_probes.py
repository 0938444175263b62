"""`axes`, `own` and `heldout`: the evaluators that make their own items."""

import csv
import zlib
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cfsdk import Entity, Photo, Scene, UserError
from cfsdk_plugins.evaluators.caption_facts import stated
from cfsdk_plugins.evaluators.probes import Probe, balanced
from cfsdk_plugins.evaluators.scene_facts import count_probes
from cfsdk_tests.support import photos
from cfsdk_tests.support.scenes import pets
from cfsdk_tests.support.scorers import constant, noise, result_of, scored


def test_heldout_by_hand(evaluator):
    # Rows are the images of a dog, a dog and a cat, and a cat.
    table = {
        b"0": {"dog": 5, "dog and cat": 1, "cat": 4},
        b"1": {"dog": 9, "dog and cat": 2},
        b"2": {"dog": 2, "cat": 3},
    }
    result = scored(evaluator("heldout"), lambda photo, text: table[photo.file][text], heldout=[pets()])
    measures = {kind: [part[name] for name in ("text", "image", "group")] for kind, part in result["splits"].items()}
    # "cat" prefers the dog's image, 4 to 3. That image 1 prefers "dog" is no fault, as both captions are true of it.
    assert measures == {"add": [100, 100, 100], "attribute": [100, 0, 0]}
    assert (result["score"], result["n"], result["ties"], result["text_only"]) == (50, 2, 0, 0)
    assert scored(evaluator("heldout"), constant, heldout=[pets()])["ties"] == 2


@given(st.lists(st.tuples(st.integers(0, 9), st.permutations("abc"), st.booleans()), unique_by=str), st.integers(1, 3))
def test_balancing_leaves_every_caption_true_as_often_as_false(facts, most):
    probes = [Probe(str(id), Photo(b""), "s", (texts[0],), (texts[1],), hard) for id, texts, hard in facts]
    probes = [probe for probe in probes if (int(probe.source) < 5) == (probe.true < probe.false)]  # No contradictions.
    kept = balanced(probes, most, Random(0))
    assert sorted((p.true, p.false) for p in kept) == sorted((p.false, p.true) for p in kept)
    assert all(sum(p.source == q.source for q in kept) <= most for p in kept)
    assert bool(kept) == any((p.true, p.false) == (q.false, q.true) for p in probes for q in probes)


def test_on_shapes_any_text_only_scorer_gets_half_of_every_axis(evaluator):
    axes = evaluator("axes", data="shapes", limit=8, groups=0, withheld=["Red  square", "blue circle", "green star"])
    result = scored(axes, lambda photo, text: zlib.crc32(text.encode()) % 10**6)
    assert {"negation", "count", "binding", "binding-withheld", "left-right", "above-below"} <= set(result["splits"])
    assert {name for name, part in result["splits"].items() if part["score"] != 50} <= {"left-right"}
    for item in (item for item in axes.items if item.id.endswith("first-0") and "binding" in item.split):
        named = any(phrase in item.true[0] + item.false[0] for phrase in axes.options.withheld)
        assert named == (item.split == "binding-withheld")


@pytest.fixture
def album(tmp_path):
    left, right, low = (20, 20, 70, 64), (300, 20, 66, 70), (160, 200, 70, 70)
    things = {
        1: [("dog", *left), ("cat", *right)],
        2: [("dog", *left), ("dog", *right)],
        3: [("cat", *left), ("bus", *right), ("dog", *low)],
        4: [("cat", *low), ("dog", *right)],
    }
    return photos.write_coco(tmp_path / "album", things), things


def test_every_plain_probe_is_true_of_its_photo_and_its_denial_is_not(evaluator, album):
    def holds(things, text):
        words, names = text.split(), [name for name, *_ in things]
        named = [word.removesuffix("s") if word != "bus" else word for word in words]
        a, b = [*(word for word in named if word in photos.COLOURS), None][:2]
        x, y = ({thing[0]: thing[axis] for thing in things} for axis in (1, 2))
        if words[0] == "exactly":
            return names.count(a) == {"one": 1, "two": 2}[words[1]]
        if {"no", "without", "with", "and"} & set(words):
            return (b is None or a in names) and ((b or a) in names) != bool({"no", "without"} & set(words))
        place = x if {"left", "right"} & set(words) else y
        return (place[a] < (place[b] if b else 150)) == bool({"left", "above", "top"} & set(words))

    root, things = album
    items = [item for item in evaluator("axes", data=root, groups=0).items if "reworded" not in item.id]
    assert {item.split for item in items} == {"negation", "count", "left-right", "above-below", "side", "top-bottom"}
    for item in items:
        assert (holds(things[int(item.source)], *item.true), holds(things[int(item.source)], *item.false)) == (1, 0)


def test_counts_and_heights_are_asked_only_of_things_that_a_caption_names(evaluator, album, tmp_path):
    root = photos.write_coco(tmp_path / "quiet", album[1], {id: ["a cat in a room"] for id in album[1]})
    assert {item.split for item in evaluator("axes", data=root, groups=0).items} == {
        *("negation", "left-right", "side", "top-bottom")
    }


def test_food_that_is_annotated_by_the_slice_is_not_counted():
    names = ("pizza", "pizza", "dog")
    scene = Scene(entities=tuple(Entity(id=str(i), name=n) for i, n in enumerate(names)), complete=frozenset(names))
    assert {probe.true[0] for probe in count_probes("1", Photo(b""), scene)} == {"exactly one dog"}


def test_consistency_covers_only_the_facts_whose_first_wording_is_right(evaluator, album):
    axes = evaluator("axes", data=album[0])
    known = {(i.photos[0], i.true[0]) for i in axes.items if i.source == "1" and "reworded" not in i.id}
    part = scored(axes, lambda photo, text: (photo, text) in known)["splits"]["left-right"]
    # Of photo 1's three further wordings, the converse is right. No other photo's first wording is.
    assert (part["consistency"], part["reworded"], part["correct"]) == (pytest.approx(100 / 3), 0, 2)


def test_axes_on_real_photos_gives_a_text_only_scorer_chance(evaluator, real_data):
    result = scored(evaluator("axes", data=real_data / "coco", split="train", limit=100), constant)
    assert result["score"] == 0
    assert all(part["text_only"] <= (60 if name == "left-right" else 50) for name, part in result["splits"].items())


def test_what_captions_say_of_colours_and_numbers():
    painted, numbered = stated(
        ["Two small dogs on a Red leather couch", "a black and white cat, a white man and orange juice", "3 gray cups"]
    )
    assert {noun: found for noun, found in painted.items() if len(found) == 1} == {
        ("couch", False): {"red"},
        ("cups", True): {"grey"},
    }
    assert numbered == {("dogs", True): {"2"}, ("cups", True): {"3"}}
    assert stated(["A man in red surfing", "a girl with blue hair by a white building"])[0] == {
        ("building", False): {"white"}
    }


@pytest.fixture
def shop(tmp_path):
    """Forty products with two photos each. Every tenth shows the next one's photo again, at another size."""
    rows = [("Image", "Title", "SKU")]
    for n in range(80):
        copy = n % 20 == 1
        noise(tmp_path / f"shop/{n}.png", n + 1 if copy else n, (144, 96) if copy else (96, 64))
        title = f"{('Red', 'Blue')[n // 2 % 2]} mug, with {2 + n // 4 % 2} spoons, no. {n}"
        rows.append((f"{n}.png", title, f"sku-{n // 2}"))
    with (tmp_path / "shop/items.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return tmp_path / "shop/items.csv"


def test_own_holds_out_whole_groups_and_their_copies(evaluator, shop):
    own = evaluator("own", data=shop, group="sku", share=0.5)
    held = {int(path.stem) for path in own.photos()}
    assert 10 < len(held) < 60
    assert all(n ^ 1 in held for n in held)
    assert all((n in held) == (n + 1 in held) for n in range(1, 80, 20))

    def oracle(photo, text):
        n = int(photo.file.stem)
        return (
            2
            if text.endswith(f"no. {n}")
            else ("red", "blue")[n // 2 % 2] in text or ("two", "three")[n // 4 % 2] in text
        )

    result = scored(own, oracle)
    assert {name: part["score"] for name, part in result["splits"].items()} == dict.fromkeys(
        ("colour", "count", "image-to-text", "text-to-image"), 100
    )
    assert (result["splits"]["colour"]["text_only"], result["splits"]["count"]["text_only"]) == (50, 50)


def test_own_names_a_missing_group_column(evaluator, shop):
    with pytest.raises(UserError, match=r'no column "product".*image, title, sku'):
        result_of(evaluator("own", data=shop, group="product"), constant)


def test_withheld_combinations_leave_training_and_stay_held_out(small):
    run = small(filters=[{"name": "withhold", "combinations": ["red square"]}], data={"limit": 60}).generate()

    def shown(split):
        entities = (e for item in run.sets(split) for member in item.members for e in member.scene.entities)
        return {(e.attributes["colour"], e.name) for e in entities}

    assert ("red", "square") in shown("heldout") - shown("train")
    assert {("blue", "square"), ("red", "circle")} <= shown("train")


def test_a_combination_that_is_never_named_may_still_be_seen(small):
    withhold = {"name": "withhold", "combinations": ["red square"], "never": "named"}
    run = small(filters=[withhold], data={"limit": 80}).generate()
    said = {
        split: " ".join(c.text for item in run.sets(split) for c in item.captions) for split in ("train", "heldout")
    }
    assert ("red square" in said["train"], "red square" in said["heldout"]) == (False, True)
    entities = (e for item in run.sets("train") for member in item.members for e in member.scene.entities)
    assert ("red", "square") in {(e.attributes["colour"], e.name) for e in entities}
