import shutil
from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cfsdk import Pipeline, near_duplicates
from cfsdk_tests.support.scenes import flat, pets, scene


@pytest.mark.parametrize(("centre", "spread"), [(0.2, 0.1), (-0.02, 0.01)])
def test_the_clip_threshold_follows_the_models_scale(create, tmp_path, centre, spread):
    def score(blocks):
        # Unrelated captions score evenly from -1 to 1, so their 0.75 quantile is 0.5.
        own = torch.diag(torch.tensor([2.0, 0.4, 0.6]))
        return SimpleNamespace(blocks=[centre + spread * torch.cat([own, torch.linspace(-1, 1, 30).expand(3, 30)], 1)])

    judge = create("filter", "clip")
    judge.context.model = SimpleNamespace(score=score)
    assert [verdict.keep for verdict in judge.judge(pets(), tmp_path)] == [True, False, True]


def test_a_fixed_threshold_compares_each_image_with_its_own_caption(create, siglip, tmp_path):
    item, model = pets([flat("red"), flat("green"), flat("blue")]), create("model", "transformers", checkpoint=siglip)
    texts = model.encode_texts([caption.text for caption in item.captions])
    own = (model.encode_images([member.image for member in item.members], True) * texts).sum(1)
    verdicts = create("filter", "clip", text="caption", threshold=own.min().item() + 1e-4).judge(item, tmp_path)
    assert [verdict.score for verdict in verdicts] == pytest.approx(own.tolist(), abs=1e-5)
    assert [verdict.keep for verdict in verdicts] == (own != own.min()).tolist()


def test_the_clip_filter_scores_what_is_there_and_not_the_wording(create, siglip, tmp_path):
    create("model", "transformers", checkpoint=siglip)
    item = pets([flat("red"), flat("green"), flat("blue")])
    empty = replace(item.members[2], scene=scene())
    verdicts = create("filter", "clip", threshold=1).judge(replace(item, members=(*item.members[:2], empty)), tmp_path)
    assert '"a picture of a dog and a cat"' in verdicts[1].reason
    assert [verdict.keep for verdict in verdicts] == [False, False, True]


def test_an_invisible_edit_is_dropped(create, tmp_path):
    judge, item = create("filter", "duplicates"), pets([flat((100, 0, 0)), flat((0, 0, 100)), flat((104, 0, 0))])
    judge.prepare([item], tmp_path)
    assert [verdict.keep for verdict in judge.judge(item, tmp_path)] == [True, True, False]


def test_a_photo_that_is_there_twice_gives_one_set(coco):
    shutil.copy(coco / "train2017/1.png", coco / "train2017/4.png")
    renderer = {"name": "retouch", "edits": ["mirror"]}
    for seed in range(4):  # Either copy may start from its mirror image.
        sections = {"renderer": renderer, "filters": ["duplicates"], "sets": {"per_source": 1}, "seed": seed}
        run = Pipeline(data=coco, limit=4, progress=False, **sections).generate()
        assert [(drop.id, drop.reason.partition(":")[0]) for drop in run.dropped] == [("4", "repeated picture")]


@given(arrays(np.uint8, st.integers(0, 12).map(lambda n: (n, 4, 4, 3)), elements=st.integers(0, 4)), st.integers(0, 4))
def test_near_duplicates_are_those_that_comparing_every_pair_finds(thumbnails, tolerance):
    pairs = combinations(range(len(thumbnails)), 2)
    expected = [(i, j) for i, j in pairs if np.abs(thumbnails[i].astype(int) - thumbnails[j]).max() <= tolerance]
    assert near_duplicates(thumbnails, tolerance) == expected
