from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
import torch
from PIL import Image

from cfsdk import Adaptation, Block
from cfsdk_tests.support import blips, captioners, open_clips
from cfsdk_tests.support.scenes import labelled, png

IMAGES = tuple(
    png(Image.fromarray(np.random.default_rng(n).integers(0, 255, (2, 3, 3), np.uint8)).resize((64, 40)))
    for n in range(3)
)
TEXTS = ("a red circle", "the star is left of a blue square", "two hearts")

# How to make each tiny checkpoint, and how to score a config of it with the upstream library alone.
KINDS = {
    "vicuna": (partial(captioners.tiny_minigpt4, variant="vicuna"), captioners.plain_minigpt4),
    "llama2": (partial(captioners.tiny_minigpt4, variant="llama2"), captioners.plain_minigpt4),
    "smolvlm": (captioners.tiny_smolvlm, captioners.plain_smolvlm),
    "blip2": (blips.tiny_blip2, blips.plain_blip2),
    **{
        name: (partial(open_clips.tiny_open_clip, architecture=name), open_clips.plain_open_clip)
        for name in open_clips.ARCHITECTURES
    },
}


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Return the config of a kind of tiny model."""
    return cache(lambda kind: KINDS[kind][0](tmp_path_factory.mktemp(kind)))


@pytest.fixture
def ready(create):
    """Build a model from a config, check it and load it."""

    def build(config, **options):
        model = create("model", **{**config, **options})
        model.check()
        model.fetch()
        return model

    return build


def ours(model, images=IMAGES, texts=TEXTS, **how):
    return model.score([Block(tuple(images), tuple(texts), **{"whole": False, **how})]).blocks[0]


def plain(kind, config, images=IMAGES, texts=TEXTS, **options):
    return KINDS[kind][1](config, images, texts, **options)


def adapted(model, vision, text):
    weights = model.add_adapter(Adaptation(rank=4, alpha=8, vision=vision, text=text))
    torch.manual_seed(1)
    for weight in weights.values():
        weight.data.normal_(std=0.1)
    return weights


def agree(first, second, within=2e-5):
    torch.testing.assert_close(first.detach(), second.detach(), atol=within, rtol=0)


def differ(first, second, by=1e-3):
    assert (first - second).abs().max() > by


def a_set(id, images, texts):
    item = labelled(id, [[1, -1], [-1, 1]], texts)
    return replace(item, members=tuple(replace(m, image=image) for m, image in zip(item.members, images, strict=True)))
