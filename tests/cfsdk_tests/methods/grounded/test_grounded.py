"""The model `grounded` and its trainer, on the real classes at tiny size."""

import io
import json
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch
from PIL import Image

import cfsdk
from cfsdk import Block, Caption, Claim, CounterfactualSet, Edit, Located, Member, Pair, Pipeline, Thing, UserError
from cfsdk._tools.ablation.grid import cross
from cfsdk.kit import nouns
from cfsdk_plugins.methods.grounded.model import Grounded
from cfsdk_plugins.models.patches import patches_of, words_of
from cfsdk_plugins.trainers.groups import Groups
from cfsdk_plugins.trainers.word_noise import WordNoise, swapped
from cfsdk_tests.support import photos
from cfsdk_tests.support.scenes import at, scene

TEXTS = ("a dog on the left", "no cat", "two red buses, and a dog that isn't there")


def encoded(picture):
    picture.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


IMAGES = tuple(encoded(photos.photo(things, id)) for id, things in photos.album(3).items())


def scores(model, images=IMAGES, texts=TEXTS, whole=True):
    with torch.no_grad():
        return model.score([Block(images, texts, whole)]).blocks[0]


def with_random_head(model, keywords=()):
    torch.manual_seed(0)
    for weight in model.add_head(keywords, ["left"], ["left over"]).parameters():
        weight.data.normal_(std=0.1)
    return model


@pytest.mark.parametrize("whole", [True, False])
def test_a_new_head_leaves_the_base_models_scores(create, checkpoint, whole):
    base = scores(create("model", "transformers", checkpoint=checkpoint), whole=whole)
    model = create("model", "grounded", checkpoint=checkpoint)
    model.add_head()
    assert torch.allclose(scores(model, whole=whole), base, atol=5e-4)  # The features are stored in half precision.
    assert not torch.allclose(scores(with_random_head(model), whole=whole), base, atol=5e-3)


def test_a_siglip_patch_is_what_the_pooling_attention_makes_of_it_alone(create, siglip):
    model, tokens = create("model", "grounded", checkpoint=siglip).network.model, torch.randn(5, 1, 32)
    head = model.vision_model.head
    alone = head.attention(head.probe.expand(5, 1, -1), tokens, tokens)[0]
    assert torch.allclose(patches_of(model, tokens), torch.nn.functional.normalize(alone, dim=-1), atol=1e-5)


@pytest.mark.parametrize("head", ["gru", "transformer"])
def test_a_pair_scores_the_same_alone_as_in_a_batch(create, clip, head):
    model = with_random_head(create("model", "grounded", checkpoint=clip, head=head))
    alone = [[scores(model, (image,), (text,)).item() for text in TEXTS] for image in IMAGES]
    assert torch.allclose(scores(model), torch.tensor(alone), atol=1e-4)


def test_a_caption_without_a_keyword_keeps_exactly_its_base_score(create, siglip):
    model = create("model", "grounded", checkpoint=siglip)
    base = scores(model)
    assert (scores(with_random_head(model, ["no"])) == base).all(0).tolist() == [True, False, True]


def test_noise_keeps_the_words_that_carry_the_fact():
    pairs = [mirror_set(0, name).members[1].pairs[0] for name in ("dog", "teddy bear")]
    noise, rng = WordNoise(pairs, ["Two puppies asleep on the left"], 0.4, words_of), Random(0)
    assert noise.keywords == ["left", "right"]
    read = [noise.apply(rng, "a dog on the left") for _ in range(200)]
    assert all(
        sorted(w for w in words if w in ("dog", "left", "right", "bear", "puppies")) == ["dog", "left"]
        for words in read
    )
    assert {"asleep" in words for words in read} == {"on" in words for words in read} == {True, False}
    assert swapped("A red bus behind a white car", rng) == "a white bus behind a red car"


def test_only_a_caption_about_a_place_is_scored_by_where_its_words_are(create, siglip, monkeypatch):
    pairs = mirror_set(0, "dog").members[1].pairs
    noise = WordNoise(pairs, ["Food left over", "A cat on the left"], 0.4, words_of)
    assert (noise.place_words, noise.idioms) == (["left", "right"], ["food left", "left over"])
    model, rows = with_random_head(create("model", "grounded", checkpoint=siglip)), torch.randn(17, 32) / 5
    turned = {b"upright": rows, b"turned": torch.cat([rows[:1], rows[1:].flip(0)])}
    monkeypatch.setattr(model, "features", lambda images, _: [turned[image] for image in images])
    found = scores(model, tuple(turned), ("a dog on the left", "two dogs", "a dog left over"))
    assert torch.isclose(*found, atol=1e-5).tolist() == [False, True, True]
    model.head.place_words = []  # The right place scores as if none were asked for, and the wrong one less.
    assert found[:, 0].max() == pytest.approx(scores(model, (b"upright",), ("a dog on the left",)).item(), abs=1e-5)


def test_captions_are_renamed_for_other_kinds_that_some_photos_decide():
    dogs, cat = mirror_set(0, "dog"), mirror_set(1, "cat")
    unsaid = replace(cat, members=(cat.members[0], replace(cat.members[1], pairs=())))
    for train_on, names in (("sets", {"dog", "cat"}), ("edited", {"dog"})):
        drawn = Groups([dogs, unsaid], train_on, 10, 0.1).draw(0, 20, Random(0))
        assert {group.captions[0].text.split()[1] for group in drawn} == names
        for group in drawn:
            assert [m.image.decode().split()[:2] for m in group.members] == [
                c.text.split()[1::3] for c in group.captions
            ]


def test_words():
    assert words_of("A dog, which ISN'T  left-hand.") == ["a", "dog", ",", "which", "is", "not", "left", "hand"]
    assert words_of("?") == [","]


def mirror_set(number, name, operation="mirror"):
    """The images are only labels: the thing's name, its side, and the set's number."""
    left, right = (
        Caption(text=f"a {name} on the {side}", claim=Claim.of(Located(thing=Thing(name=name), side=side)))
        for side in ("left", "right")
    )
    members = [
        Member(
            f"{name} left {number}".encode(), scene(at(name, 0.2), complete={name}), Edit(kind="none", operation="none")
        ),
        Member(
            f"{name} right {number}".encode(),
            scene(at(name, 0.8), complete={name}),
            Edit(kind="position", operation=operation),
            (Pair(before=left, after=right),),
        ),
    ]
    return CounterfactualSet.of(str(number), str(number), "train", members)


@pytest.mark.parametrize(
    ("train_on", "numbers", "mixed"),
    [
        ("sets", {0, 1, 2, 3}, True),
        ("retrieved", {2, 3}, True),
        ("edited", {0, 1}, False),
        ("captions", {0, 1, 2, 3}, False),
    ],
)
def test_each_control_sees_only_its_own_images_and_every_label_is_true(train_on, numbers, mixed):
    sets = [mirror_set(n, "dog", "mirror" if n < 2 else "retrieve") for n in range(4)]
    drawn = Groups(sets, train_on, 10, 0.5).draw(0, 60, Random(0))
    seen = [[member.image.decode().split() for member in group.members] for group in drawn]
    assert {int(number) for images in seen for *_, number in images} == numbers
    assert any(first[2] != second[2] for first, second in seen) == mixed
    assert all(first == second for first, second in seen) == (train_on == "captions")
    for group, images in zip(drawn, seen, strict=True):
        assert group.labels == tuple(tuple(1 if i[1] in c.text else -1 for c in group.captions) for i in images)


@pytest.mark.parametrize("loss", ["multi-choice", "twins", "sigmoid"])
def test_the_head_learns_left_and_right_for_things_that_it_never_saw(create, siglip, monkeypatch, tmp_path, loss):
    def features(model, images, whole):
        """Patches in which the named word stands on the named side, and an embedding that knows nothing."""
        found = torch.zeros(len(images), 17, 32)
        for rows, (name, side, _) in zip(found, (image.decode().split() for image in images), strict=True):
            rows[1:].view(4, 4, 32)[1:3, 0 if side == "left" else 3] = model.word_vectors([name]) / 2
        return list(found)

    def own_direction(model, words):
        return torch.eye(32)[[known.setdefault(word, len(known)) for word in words]]

    known = {}
    monkeypatch.setattr(Grounded, "features", features)
    monkeypatch.setattr(Grounded, "word_vectors", own_direction)
    model, trainer = create("model", "grounded", checkpoint=siglip), create("trainer", "head", steps=40, batch_size=4)
    monkeypatch.setattr(trainer.context, "samples", lambda *_: [])
    sets = [mirror_set(n, name) for n, name in enumerate(nouns.words("dog, cat, bus, car, cow, cup"))]
    images, texts = (b"kite left 0", b"kite right 0"), ("a kite on the left", "a kite on the right")
    assert not scores(model, images, texts).any()
    list(trainer.train(model, sets, create("loss", loss), tmp_path))
    found = scores(model, images, texts) * model.scale
    assert found.diagonal().min() > found.fliplr().diagonal().max() + 1


def pipeline(coco, checkpoint, out="run", **sections):
    config = {"model": {"checkpoint": checkpoint}, "trainer": {"steps": 3, "batch_size": 4}, "data": {"limit": 6}}
    return Pipeline(config, preset="grounded", data=coco, out=out, progress=False, **sections)


def test_a_run_and_its_export_load_search_and_draw_alike(coco, siglip):
    run = pipeline(coco, siglip, evaluators=[], overrides={"trainer.learning_rate": 0.03}).train()
    tuned, base = cfsdk.load("run"), cfsdk.load(siglip).score(IMAGES, TEXTS)
    expected = tuned.score(IMAGES, TEXTS)
    assert np.abs(expected - base).max() > 2e-3
    run.export("whole")
    run.export("half", scale=0.5)
    assert np.allclose(cfsdk.load("whole").score(IMAGES, TEXTS), expected, atol=1e-5)
    assert np.allclose(cfsdk.load("half").score(IMAGES, TEXTS), (expected + base) / 2, atol=5e-4)
    assert json.loads(Path("whole/cfsdk_model.json").read_text()) == {"name": "grounded", "shortlist": 100}
    found = cfsdk.load("whole").search(TEXTS[0], IMAGES, top=2)
    assert [hit["index"] for hit in found] == np.argsort(-expected[:, 0])[:2].tolist()
    assert tuned.model.draw(IMAGES[0], "a dog and a cat").size == (4 * 224, 248)
    Path("whole/head.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match="Export the model again"):
        cfsdk.load("whole").score(IMAGES, TEXTS)


def test_plain_fine_tuning_moves_captions_that_have_no_keyword(coco, clip):
    overrides = {"trainer.train_on": "photos", "trainer.learning_rate": 0.03}
    pipeline(coco, clip, loss="contrastive", evaluators=[], overrides=overrides).train()
    tuned, base = (cfsdk.load(model).score(IMAGES, "a dog") for model in ("run", clip))
    assert np.abs(tuned - base).max() > 2e-3


def test_the_controls_are_valid_and_distinct(examples):
    for folder in ("coco/test", "coco/annotations", "sugarcrepe"):
        Path("data", folder).mkdir(parents=True)
    Path("data/coco/annotations/instances_train.json").touch()
    config = examples.parent / "configs/results/grounded.yaml"
    rows = cross(config.with_suffix(".rows.yaml"), {})
    assert len({Pipeline(config, preset="grounded", overrides=row.settings).out for row in rows}) == len(rows) > 4


def test_a_drawing_lights_the_patch_where_a_word_is(create, siglip, monkeypatch):
    model, patches = create("model", "grounded", checkpoint=siglip), torch.zeros(17, 32)
    patches[1 + 3] = model.word_vectors(["dog"])  # The top right corner.
    monkeypatch.setattr(model, "features", lambda *_: [patches])
    light = np.asarray(model.draw(encoded(Image.new("RGB", (60, 40), "white")), "dog"))[:224, :, 0]
    assert light[5, -5] == 255
    assert max(light[5, 5], light[-5, -5]) < 50
    model.add_head(["left"])
    maps = model.word_maps(cfsdk.Photo(b""), ["dog, left", "a cat"])
    assert list(maps) == ["dog", "left"]  # The head does not read a caption without a keyword.
    assert maps["dog"][0, 3] == maps["dog"].max() > maps["dog"][3, 0]


@pytest.mark.parametrize(
    ("sections", "cure"),
    [({"trainer": "lora"}, "Set the trainer to `head`"), ({"model": "transformers"}, "`grounded`")],
)
def test_the_model_and_its_trainer_need_each_other(coco, siglip, sections, cure):
    with pytest.raises(UserError, match=cure):
        Pipeline(preset="grounded", data=coco, overrides={**sections, "model.checkpoint": siglip}).plan()
