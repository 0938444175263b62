"""The models `film` and `modules`, on the real classes at tiny size."""

import numpy as np
import pytest
import torch

import cfsdk
from cfsdk import Absent, Caption, Claim, CounterfactualSet, Edit, Exists, Member, Pair, Pipeline, Thing, UserError
from cfsdk_plugins.models.patches import PatchEncoder
from cfsdk_tests.methods.grounded.test_grounded import IMAGES, mirror_set, scores
from cfsdk_tests.support.scenes import at, scene

pytestmark = pytest.mark.parametrize("name", ["film", "modules"])
TEXTS = ("a dog on the left", "no cat", "two red buses", "a dog above a cat", "a sunset")


def test_a_new_head_changes_nothing_and_any_head_scores_a_pair_alike_in_any_batch(create, checkpoint, name):
    model = create("model", name, checkpoint=checkpoint)
    base = scores(model, texts=TEXTS)
    head = model.add_head(["left", "no", "two", "above"])
    assert torch.allclose(scores(model, texts=TEXTS), base, atol=1e-6)
    torch.manual_seed(0)
    for weight in head.parameters():
        weight.data.normal_(std=0.1)
    together = scores(model, texts=TEXTS)
    assert (together == base).all(0).tolist() == [False, False, False, False, True]
    alone = [[scores(model, (image,), (text,)).item() for text in TEXTS] for image in IMAGES]
    assert torch.allclose(together, torch.tensor(alone), atol=1e-4)


def removal_set(number, thing):
    there, gone = (
        Caption(text=f"{word} {thing}", claim=Claim.of(kind(thing=Thing(name=thing))))
        for word, kind in (("a", Exists), ("no", Absent))
    )
    members = [
        Member(f"{thing} left {number}".encode(), scene(at(thing, 0.2)), Edit(kind="none", operation="none")),
        Member(
            f"{thing} gone 0".encode(),
            scene(),
            Edit(kind="remove", operation="remove"),
            (Pair(before=there, after=gone),),
        ),
    ]
    return CounterfactualSet.of(f"{number}-removed", str(number), "train", members)


def test_it_learns_sides_and_negation_from_the_labels(create, siglip, monkeypatch, tmp_path, name):
    def features(model, images, whole):
        """Patches in which the named word stands on the named side, and an embedding that knows nothing."""
        found = torch.zeros(len(images), 17, 32)
        for rows, (thing, side, _) in zip(found, (image.decode().split() for image in images), strict=True):
            rows[1:].view(4, 4, 32)[1:3, 0 if side == "left" else 3] = (
                model.word_vectors([thing]) * (side != "gone") / 3
            )
        return list(found)

    def own_direction(model, words):
        return torch.eye(32)[[known.setdefault(word, len(known)) % 32 for word in words]]

    known = {}
    monkeypatch.setattr(PatchEncoder, "features", features)
    monkeypatch.setattr(PatchEncoder, "word_vectors", own_direction)
    model = create("model", name, checkpoint=siglip)
    trainer = create("trainer", "head", steps=60, batch_size=6, learning_rate={"film": 0.005, "modules": 0.05}[name])
    monkeypatch.setattr(trainer.context, "samples", lambda *_: [])
    sets = [make(n, thing) for n, thing in enumerate(["dog", "cat"]) for make in (mirror_set, removal_set)]
    list(trainer.train(model, sets, create("loss", "multi-choice"), tmp_path))
    for images, texts in (
        ((b"dog left 0", b"dog right 0"), ("a dog on the left", "a dog on the right")),
        ((b"cat left 0", b"cat gone 0"), ("a cat", "no cat")),
    ):
        found = scores(model, images, texts) * model.scale
        assert (found.diagonal() > found.fliplr().diagonal() + 1).all()
        assert found[1, 1] > found[0, 1] + 1


def test_a_run_and_its_export_load_and_search_alike(coco, siglip, name):
    trainer = {"steps": 3, "batch_size": 4, "learning_rate": 0.03}
    config = {"model": {"checkpoint": siglip}, "trainer": trainer, "data": {"limit": 6}, "evaluators": []}
    Pipeline(config, preset=name, data=coco, out="run", progress=False).train().export("out")
    base, tuned, exported = (cfsdk.load(model).score(IMAGES, TEXTS) for model in (siglip, "run", "out"))
    assert np.abs(tuned - base).max() > 2e-3
    assert np.allclose(exported, tuned, atol=1e-5)
    assert [hit["index"] for hit in cfsdk.load("out").search(TEXTS[0], IMAGES)] == np.argsort(-tuned[:, 0]).tolist()
    with pytest.raises(UserError, match=f"is a head of the model `{name}`"):
        cfsdk.load("out", options={"name": "grounded"}).score(IMAGES, TEXTS)
