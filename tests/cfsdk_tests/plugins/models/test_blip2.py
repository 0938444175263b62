import json
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from torch.overrides import TorchFunctionMode

from cfsdk import Batch, UserError
from cfsdk_tests.plugins.models.conftest import IMAGES, TEXTS, a_set, adapted, agree, differ, ours, plain


def test_itm_scores_are_the_matching_heads_log_odds_and_follow_the_adapter(ready, tiny):
    model = ready(tiny("blip2"), score="itm", batch_size=4)
    untuned = ours(model)
    agree(untuned, plain("blip2", tiny("blip2"), itm=True), within=1e-3)
    differ(untuned[0], untuned[1], by=0.01)
    adapted(model, 0, 1)
    tuned = ours(model)
    model.export(Path("merged"))
    agree(tuned, plain("blip2", {"checkpoint": "merged"}, itm=True), within=1e-3)
    differ(tuned, untuned, by=0.01)


@pytest.mark.parametrize(
    ("vision", "text", "moves"),
    [
        *((*layers, False) for layers in [(0, 0), (0, None), (None, 0), (None, 1)]),
        *((*layers, True) for layers in [(1, None), (None, 2), (0, 1)]),
    ],
)
def test_itm_is_refused_just_where_training_could_not_change_it(ready, tiny, vision, text, moves):
    model = ready(tiny("blip2"), score="itm")
    untuned = ours(model)
    adapted(model, vision, text)
    assert torch.allclose(ours(model), untuned, atol=1e-5) != moves
    with nullcontext() if moves else pytest.raises(UserError, match="would not change the scores"):
        model.check()


def test_the_clip_filters_fixed_cosine_is_refused_for_itm(create, tiny):
    create("model", **tiny("blip2"))
    create("filter", "clip", threshold=0.2).check()
    create("model", **tiny("blip2"), score="itm").require("embeddings", "The anchor still works.")
    create("filter", "clip").check()
    with pytest.raises(UserError, match=r"log-odds.*use `quantile`"):
        create("filter", "clip", threshold=0.2).check()


def test_a_large_comparison_never_holds_every_querys_cosine(create, tiny):
    class Sizes(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            sizes.append(result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    model, sizes = create("model", **tiny("blip2"), batch_size=2), []
    images, texts = torch.randn(21, 4, 3), torch.randn(30, 3)
    with Sizes():
        scores = model.compare(images, texts)
    agree(scores, torch.einsum("iqw,tw->iqt", images, texts).amax(dim=1))
    assert max(sizes) == 21 * 30


def test_a_loss_gets_itc_even_where_benchmarks_get_itm(ready, tiny):
    model = ready(tiny("blip2"), score="itm")
    batch = Batch([a_set("a", IMAGES[:2], TEXTS[:2])], lambda blocks: model.score(blocks).blocks, model.bias)
    ((trained_on, _),) = batch.within_sets()
    agree(trained_on, plain("blip2", tiny("blip2"), IMAGES[:2], TEXTS[:2]))
    differ(trained_on, ours(model, IMAGES[:2], TEXTS[:2]))


@pytest.mark.parametrize(("vision", "text"), [("all", None), (None, "all")])
def test_a_frozen_side_keeps_its_vectors_though_both_share_layers(ready, tiny, vision, text):
    model = ready(tiny("blip2"))
    before = model.encode_images(IMAGES, True), model.encode_texts(TEXTS)
    adapted(model, vision, text)
    after = model.encode_images(IMAGES, True), model.encode_texts(TEXTS)
    assert list(map(torch.allclose, before, after)) == [vision is None, text is None]


def test_a_cut_caption_keeps_its_end_token(ready, tiny):
    model = ready(tiny("blip2"), max_tokens=6)
    agree(
        ours(model, texts=["the star is left of a square"]), plain("blip2", tiny("blip2"), texts=["the star is left"])
    )
    assert [model.read(text)[1] for text in ("the star is left", "the star is left of")] == [False, True]


def test_a_checkpoint_for_generation_or_without_a_tokenizer_is_refused(ready, tiny):
    copy = Path(shutil.copytree(tiny("blip2")["checkpoint"], "copy"))
    (copy / "tokenizer.json").unlink()
    with pytest.raises(UserError, match=r"no tokenizer files|cannot be loaded"):
        ready(tiny("blip2"), checkpoint="copy")
    config = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps({**config, "architectures": ["Blip2ForConditionalGeneration"]}))
    with pytest.raises(UserError, match="is not a BLIP-2 retrieval model"):
        ready(tiny("blip2"), checkpoint="copy")
