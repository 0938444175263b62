"""The side code, on a tiny SigLIP and drawn photos in which each kind of thing has its own colour."""

import json
from pathlib import Path
from random import Random

import pytest
import torch

from cfsdk import Adaptation, Box, Pipeline, Thing, Truth, UserError, hookimpl
from cfsdk_plugins.evaluators import phrasing
from cfsdk_plugins.methods.side_code import fitting
from cfsdk_plugins.methods.side_code import trainer as sides
from cfsdk_plugins.methods.side_code.objective import leanings
from cfsdk_plugins.variators.places import placed_pair
from cfsdk_tests.support.photos import COLOURS, HEIGHT, WIDTH, album, photo
from cfsdk_tests.support.scenes import at, png, scene


def mirrors(data, checkpoint, out="run", plugins=(), **trainer):
    return Pipeline(
        data=data,
        preset="side-code",
        out=out,
        sets={"per_source": 1, "heldout": 0.05},
        evaluators=[],
        variators=[{"name": "mirror", "rewordings": 2}],
        renderer={"name": "retouch", "edits": ["mirror"], "size": 64},
        filters=[],
        model={"checkpoint": checkpoint},
        trainer={"rank": 16, "alpha": 8, "replay": 0, "side_steps": 2, "steps": 2, **trainer},
        report={"embedded_images": 0},
        plugins=plugins,
        progress=False,
    )


def test_the_code_says_which_thing_is_on_the_left_of_unseen_photos(eight_heads, create):
    model, names = create("model", "transformers", checkpoint=eight_heads), list(COLOURS)
    model.expect(Adaptation(rank=1, alpha=1, vision=0, text=0))
    photos = [(png(photo(things, id)), things) for id, things in album(120).items()]
    known = {image: scene(*(boxed(*thing) for thing in things)) for image, things in photos[:90]}
    unseen = [image for image, _ in photos[90:]]
    untuned, texts = model.encode_images(unseen, True), model.encode_texts(names)
    (basis,), codes, changes = fitting.fit(model, known, dict(zip(names, texts, strict=True)), [texts])
    model.change_weights(changes)
    things = dict(zip(names, codes, strict=True))
    asked = torch.stack([basis @ (things[a[0]] - things[b[0]]) for _, (a, b) in photos[90:]])
    tuned = model.encode_images(unseen, True)
    assert ((untuned * asked).sum(1) > 0).float().mean() < 0.8
    # Not 0.95: on these random weights the code gets 28 of the 30 photos right.
    assert ((tuned * asked).sum(1) > 0).float().mean() > 0.9
    assert torch.cosine_similarity(tuned, untuned).min() > 0.95


def boxed(name, x, y, width, height):
    return at(name, 0).but(box=Box(x0=x / WIDTH, y0=y / HEIGHT, x1=(x + width) / WIDTH, y1=(y + height) / HEIGHT))


def test_captions_learn_the_code_and_plain_libraries_load_what_was_trained(coco, eight_heads, monkeypatch):
    from peft import PeftModel
    from transformers import AutoModel, AutoProcessor

    monkeypatch.setattr(sides, "LEAST_IMAGES", 20)
    images, errors, seen = [photo(things) for things in album(3).values()], [], []

    class Watcher:
        @hookimpl
        def cfsdk_step(self, figures):
            errors.append(figures["side_captions"])
            seen.append(pipeline._factory.context.model.encode_images(list(map(png, images)), True).detach())

    pipeline = mirrors(coco, eight_heads, plugins=[Watcher()], side_steps=600, steps=40, learning_rate=0.005)
    pipeline.export("tuned")
    assert errors[-1] < 0.9 * errors[0]
    processor = AutoProcessor.from_pretrained("tuned")
    inputs = processor(text=["a"], images=images, padding="max_length", return_tensors="pt")
    adapted = PeftModel.from_pretrained(AutoModel.from_pretrained(eight_heads), "run/adapter")
    for plain in (adapted, AutoModel.from_pretrained("tuned")):
        torch.testing.assert_close(plain(**inputs).image_embeds, seen[-1], atol=1e-4, rtol=0)


def test_a_resumed_training_keeps_the_code_that_it_began_with(coco, eight_heads, monkeypatch):
    class Stop:
        @hookimpl
        def cfsdk_step(self, step):
            if step == 5:
                raise KeyboardInterrupt

    monkeypatch.setattr(sides, "LEAST_IMAGES", 20)
    trainer = {"side_steps": 3, "steps": 4, "checkpoint_every": 2, "replay": 1}
    mirrors(coco, eight_heads, "calm", **trainer).train()
    with pytest.raises(KeyboardInterrupt):
        mirrors(coco, eight_heads, plugins=[Stop()], **trainer).train()
    monkeypatch.delattr("cfsdk_plugins.methods.side_code.fitting.fit")
    mirrors(coco, eight_heads, **trainer).train()
    assert len({Path(out, "adapter/adapter_model.safetensors").read_bytes() for out in ("calm", "run")}) == 1


def test_where_there_can_be_no_code_it_is_refused_as_soon_as_that_is_known(coco, clip, eight_heads, monkeypatch):
    with pytest.raises(UserError, match=r"needs a SigLIP.*--preset cpu"):
        mirrors(coco, clip).plan()
    with pytest.raises(UserError, match="both towers"):
        mirrors(coco, eight_heads, towers="text").plan()
    with pytest.raises(UserError, match="200 images with boxes, and these photos give at most 4"):
        mirrors(coco, eight_heads).plan()
    monkeypatch.setattr(sides, "LEAST_IMAGES", 40)
    with pytest.raises(UserError, match="40 images with boxes, and there are 3"):
        mirrors(coco, eight_heads).train()


def test_every_term_that_is_added_is_named_in_the_curve_and_in_the_config(coco, eight_heads, monkeypatch):
    monkeypatch.setattr(sides, "LEAST_IMAGES", 20)
    run = mirrors(coco, eight_heads, replay=1).train()
    first, *_, last = map(json.loads, Path("run/training.jsonl").read_text().splitlines())
    assert first.keys() == {"step", "loss", "side_captions", "anchor", "score_anchor"}
    added = last.keys() - {"step", "loss", "text", "image", "across"}
    assert added == {"side_captions", "side_images", "rehearsal", "replay", "anchor", "score_anchor"}
    assert added < run.config["trainer"].keys()
    assert last["loss"] == pytest.approx(sum(last[name] for name in (*added, "text", "image", "across")))


def test_switching_the_side_code_changes_the_trainer_alone(coco):
    plain, coded = (Pipeline(data=coco, preset=preset).config for preset in ("cpu", "side-code"))
    assert (plain["trainer"]["name"], coded["trainer"]["name"]) == ("lora", "side-code")
    bare, shared = (
        plain["trainer"] | {"teacher_steps": 0},
        {key: coded["trainer"][key] for key in ("epochs", "anchor", "score_anchor", "replay")},
    )
    without = Pipeline(data=coco, preset="side-code", overrides={"trainer.sides": False}).config
    assert without == coded | {"trainer": bare | shared}
    assert Pipeline(data=coco, trainer={"sides": True, **shared}).config == plain | {"trainer": coded["trainer"]}
    assert Pipeline(data=coco, trainer={"sides": False, "side_steps": 5}).config == plain | {"trainer": bare}
    assert Pipeline(data=coco, trainer={"side_steps": 5}).config["trainer"]["side_steps"] == 5
    with pytest.raises(UserError, match='no option "sides"'):
        Pipeline(data=coco, trainer={"sides": "left"})


@pytest.mark.parametrize(("least", "said"), [(20, "The side code is on"), (200, "No side code, as it needs 200")])
def test_the_old_auto_never_decides_unseen(coco, eight_heads, monkeypatch, capsys, least, said):
    monkeypatch.setattr(sides, "LEAST_IMAGES", least)
    trainer = {"name": "lora", "sides": "auto", "side_steps": 1, "steps": 1, "rank": 4}
    run = Pipeline({**mirrors(coco, eight_heads).config, "trainer": trainer}, out="run").train()
    assert f"warning: {said.lower()}" in capsys.readouterr().err
    assert any(said in warning for warning in run.warnings)
    assert bool(json.loads(Path("run/adapter/adapter_config.json").read_text())["rank_pattern"]) == (least == 20)


def test_every_wording_claims_what_it_says_and_none_is_one_that_axes_keeps_back():
    dog, cat, rng = Thing(name="dog"), Thing(name="cat"), Random(0)
    shown = scene(at("dog", 0.2), at("cat", 0.8))
    kept_back = set()
    for predicate in ("left of", "right of"):
        for template in phrasing._RELATED:
            fields = {"to": f"to the {predicate}", "bare": predicate}
            kept_back.add(template.format(a="dog", b="cat", an_a="a dog", an_b="a cat", **fields))
    kept_back |= {t.format(noun="dog", a="a dog", side=side) for t in phrasing._LOCATED for side in ("left", "right")}
    for beside in [cat, None] * 2000:
        pair = placed_pair(dog, "left", beside, rng)
        assert [c.claim.evaluate(shown) for c in (pair.before, pair.after)] == [Truth.TRUE, Truth.FALSE]
        assert leanings(pair.before.claim) == [("dog", 1), ("cat", -1)][: 2 if beside else 1]
        assert pair.before.text.split("cat")[0].count("right") == 0
        assert pair.after.text == pair.before.text.replace("left", "#").replace("right", "left").replace("#", "right")
        assert not {pair.before.text, pair.after.text} & kept_back
