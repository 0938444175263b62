import json
import math
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

import cfsdk
from cfsdk import Batch, Block, Outcome, Photo, Pipeline, UserError
from cfsdk._evaluate.averages import Average
from cfsdk.kit import DiffusersCheckpoint
from cfsdk.testing import assert_conforms
from cfsdk_plugins.methods.dicap.denoiser import Denoiser
from cfsdk_plugins.methods.dicap.trainer import _with_statements
from cfsdk_tests.methods.dicap.denoisers import TINTS, tiny_backbone, tiny_denoiser, write_classes
from cfsdk_tests.support import scorers


@pytest.fixture(scope="module")
def ddpm(tmp_path_factory):
    return tiny_denoiser("ddpm", tmp_path_factory.mktemp("ddpm"))


@pytest.fixture
def classes(tmp_path):
    return write_classes(tmp_path / "classes")


@pytest.fixture
def dicap(ddpm, siglip, classes):
    def make(out="run", **more):
        renderer = {"checkpoint": ddpm, "classifier_steps": 20, "scale": 3000, "depth": 1, "steps": 6}
        config = {"renderer": renderer, "model": {"checkpoint": siglip}, "trainer": {"steps": 6, "checkpoint_every": 2}}
        config["filters"] = []  # A random model is no judge of classes.
        return Pipeline(config, **{"data": classes, **more}, preset="dicap", out=out, progress=False)

    return make


def denoiser(checkpoint):
    return Denoiser(DiffusersCheckpoint(checkpoint), "cpu")


def test_the_preset_runs_to_a_report_resumes_and_its_prompts_reload(dicap, classes, interrupted):
    run = dicap().run()
    sets = list(run.sets())
    assert {item.source_id.partition("/")[0] for item in sets} == {"brick", "grass"}
    for item in sets:
        old, new = (np.asarray(Photo(m.image).open(), float).mean((0, 1))[:2] for m in item.members)
        assert item.labels == ((1, -1), (-1, 1))
        assert item.unchecked == [1]
        # The guidance has moved the tint toward the other class's.
        assert (np.diff(new) > np.diff(old)) == item.source_id.startswith("brick")
    assert "seen-unseen" in (run.path / "report.html").read_text()
    after = run.metrics["after"]["seen-unseen"]
    assert [part["n"] for part in after["splits"].values()] == [6, 6]
    again = Pipeline.benchmark(run.path, "seen-unseen", progress=False)
    assert (again["seen-unseen"]["score"], again["seen-unseen"]["trained_on"]) == (after["score"], 0)
    resumed = interrupted(lambda **more: dicap("resumed", **more), 3)
    assert len({(r.path / "adapter/prompts.safetensors").read_bytes() for r in (run, resumed)}) == 1
    with pytest.raises(UserError, match="cannot be merged"):
        run.export("tuned")


def test_a_counterfactual_that_does_not_cross_is_dropped_with_that_reason(dicap):
    with pytest.raises(UserError, match="did not cross the class boundary"):
        dicap(overrides={"renderer.scale": 0}).generate()


def test_prototypes_guide_by_default_and_move_an_image_toward_the_other_class(ddpm, siglip, classes, tmp_path):
    def sets(out, strength):
        backbone = {"checkpoint": tiny_backbone(tmp_path / "dino")}
        renderer = {"checkpoint": ddpm, "backbone": backbone, "strength": strength, "steps": 4, "depth": 0.3}
        config = {"renderer": renderer, "model": {"checkpoint": siglip}, "filters": []}
        return list(Pipeline(config, data=classes, preset="dicap", out=out, progress=False).generate().sets())

    for item in sets("pushed", 2):
        old, new = (np.asarray(Photo(m.image).open(), float).mean((0, 1))[:2] for m in item.members)
        assert (np.diff(new) > np.diff(old)) == item.source_id.startswith("brick")
    with pytest.raises(UserError, match=r"raise renderer\.strength"):
        sets("left", 0)


@pytest.mark.parametrize(
    ("given", "guide"),
    [
        ({}, "prototypes"),
        ({"scale": 8}, "small"),
        ({"classifier_steps": 9}, "small"),
        ({"scale": 8, "classifier": "model"}, "model"),
    ],
)
def test_an_option_of_the_small_classifier_still_chooses_it(classes, given, guide):
    assert Pipeline(preset="dicap", data=classes, renderer=given).config["renderer"]["classifier"] == guide


def test_options_of_two_classifiers_are_refused(classes):
    with pytest.raises(UserError, match="`strength` is for the classifier `prototypes`, and `scale` is not"):
        Pipeline(preset="dicap", data=classes, renderer={"scale": 8, "strength": 1})


def test_the_judge_keeps_only_the_flips_that_the_model_sees(dicap, monkeypatch):
    def always_grass(self, blocks):
        answers = [torch.tensor([[float("grass" in text) for text in block.texts]]) for block in blocks]
        return SimpleNamespace(blocks=answers)

    monkeypatch.setattr("cfsdk_plugins.methods.dicap.model.Prompted.score", always_grass)
    run = dicap(filters=["class-judge"], report={"embedded_images": 0}).generate()
    assert {item.members[1].edit.detail for item in run.sets()} == {"brick to grass"}
    assert any("class not confirmed: the model sees grass, and not brick" in drop.reason for drop in run.dropped)


def test_a_models_zero_shot_head_can_guide(dicap):
    run = dicap(overrides={"renderer.classifier": "model", "renderer.confidence": 0}).generate()
    assert all(item.members[0].image != item.members[1].image for item in run.sets())


def test_the_round_trip_error_shrinks_with_the_steps_under_an_exact_denoiser(ddpm):
    exact, pixels = denoiser(ddpm), torch.rand(2, 3, 32, 32, generator=torch.Generator().manual_seed(0)) / 2 + 0.25

    def gaussian(state, time):
        kept, lost = exact._weights(time)
        return SimpleNamespace(sample=lost * state / (kept**2 * 0.09 + lost**2))

    exact._unet, errors = gaussian, []
    for times in (exact.times(1, steps) for steps in (10, 100, 1000)):
        errors.append((exact.denoise(exact.invert(pixels, times), times) - pixels).abs().max().item())
    assert errors[0] > 5 * errors[1] > 25 * errors[2]
    assert errors[2] < 1 / 255


@pytest.mark.parametrize("kind", ["ddpm", "ldm", "sd"])
def test_guidance_raises_what_it_is_told_to_in_pixels_and_in_latents(kind, tmp_path):
    model = denoiser(tiny_denoiser(kind, tmp_path))
    assert model.size == (32, 32)
    noise = model.invert(torch.full((1, 3, 32, 32), 0.5), times := model.times(0.5, 4))
    darker, lighter = (model.denoise(noise, times, lambda x, sign=sign: sign * x.sum()) for sign in (-1, 1))
    assert lighter.mean() > darker.mean()


@pytest.mark.parametrize("conditioned", [False, True])
def test_prompts_start_as_their_words_learn_alone_and_reload(create, checkpoint, classes, conditioned, tmp_path):
    model = create("model", "prompted", checkpoint=checkpoint)
    images = tuple(file.read_bytes() for file in sorted(classes.glob("*/0.png")))
    block = Block(images, ("a red circle", "A red circle", "the star"))
    plain = model.score([Block(images, ("a red circle", "a red circle", "a red the star"))]).blocks[0]
    weights, base = model.add_prompts("a red", conditioned), list(model.network.model.parameters())
    assert torch.allclose(model.score([block]).blocks[0], plain, atol=1e-5)
    model.score([block]).blocks[0].diagonal().sum().backward()
    assert all(weight.grad is None for weight in base)
    torch.optim.Adam(weights.values(), 0.1).step()
    assert bool(conditioned and weights["meta.2.weight"].any()) == conditioned
    tuned = model.score([block]).blocks[0]
    assert not torch.allclose(tuned, plain, atol=1e-3)
    model.save_adapter(tmp_path / "adapter")
    (fresh := create("model", "prompted", checkpoint=checkpoint)).load_adapter(tmp_path / "adapter")
    assert torch.allclose(fresh.score([block]).blocks[0], tuned, atol=1e-6)
    with pytest.raises(UserError, match=r"holds no LoRA adapter\. Load it into the model that its run"):
        create("model", "transformers", checkpoint=checkpoint).load_adapter(tmp_path / "adapter")


@pytest.mark.parametrize("conditioned", [False, True])
def test_prompts_serve_classification_and_retrieval(dicap, coco, tmp_path, conditioned):
    shutil.copytree(tmp_path / "classes", "other", ignore=shutil.ignore_patterns("[0245].png"))
    evaluators = [{"name": "zero-shot", "data": "other"}, {"name": "retrieval", "data": coco, "split": "train"}]
    run = dicap(evaluators=evaluators, trainer={"conditioned": conditioned, "steps": 3}).run()
    before, after = (last_scores(run.path / f"outcomes/{when}.parquet") for when in ("before", "after"))
    assert all(before[name] != after[name] for name in ("zero-shot", "retrieval"))


def last_scores(file):
    return {row["evaluator"]: row["scores"] for row in pq.read_table(file).to_pylist()}


def test_pixels_score_like_files_and_have_gradients(create, checkpoint, classes):
    model, file = create("model", "transformers", checkpoint=checkpoint), classes / "brick/0.png"
    pixels = (torch.tensor(np.array(Photo(file).open())).permute(2, 0, 1)[None] / 255).requires_grad_()
    features = model.encode_pixels(pixels)
    assert torch.allclose(features, model.encode_images([file.read_bytes()], True), atol=1e-4)
    assert torch.autograd.grad(features[0, 0], pixels)[0].any()


def test_the_loss_is_the_papers(dicap, create):
    item = _with_statements(next(dicap().generate().sets()))
    batch = Batch([item], lambda _: [torch.tensor([[2.0, 0.5], [1.0, 9.0]])], torch.zeros(()))
    value = create("loss", "dicap", counterfactual=3).compute(batch)
    assert value.total.item() == pytest.approx(math.log1p(math.exp(0.5 - 2)) + 3 * math.log1p(math.exp(1 - 2)))


def test_a_photo_without_a_set_keeps_its_label_unless_an_evaluator_scores_it(dicap, classes):
    class Watching(cfsdk.Loss):
        def compute(self, batch):
            shown.update({item.source_id: len(item.members) for item in batch.sets})
            assert all(sum("a photo" in caption.text for caption in item.captions) == 4 for item in batch.sets)
            return cfsdk.LossValue(batch.within_sets()[0][0].sum())

    class Choosy(cfsdk.Filter):
        def judge(self, item, prepared):
            return [cfsdk.Verdict(not item.source_id.startswith("brick"))] * 2

    shown = {}
    shutil.copy(classes / "grass/0.png", classes / "grass/1.png")
    dicap(loss=Watching(), filters=[Choosy()], overrides={"data.seen": "all", "trainer.steps": 1}).train()
    assert set(shown) == {f"{name}/{n}.png" for name in TINTS for n in (0, 2, 4)} - {"grass/0.png"}
    assert {shown[f"brick/{n}.png"] for n in (0, 2, 4)} == {1}


def test_the_trainer_is_created_and_trains_outside_a_run(dicap, siglip, tmp_path):
    assert cfsdk.create("trainer", "prompt").options.words == "a photo of a"
    trainer, model = cfsdk.create("trainer", {"name": "prompt", "steps": 5}), {"name": "prompted", "checkpoint": siglip}
    sets = list(dicap().generate().sets())
    figures = list(trainer.train(cfsdk.create("model", model), sets, cfsdk.create("loss", "dicap"), tmp_path))
    assert figures[-1]["loss"] < figures[0]["loss"]


class Margin(cfsdk.Loss, torch.nn.Module):
    """Pulls each image toward its caption, and a parameter of its own toward 1."""

    def __init__(self):
        super().__init__()
        self.margin = torch.nn.Parameter(torch.zeros(()))

    def compute(self, batch):
        images = batch.image_embeddings([own[0] for own in batch.images])
        texts = batch.text_embeddings([own[0] for own in batch.captions])
        terms = {"distance": 1 - (images * texts).sum(1).mean(), "margin": self.margin * 1}
        return cfsdk.LossValue(terms["distance"] + (1 - self.margin) ** 2, terms)


def test_a_loss_may_read_embeddings_and_its_parameters_are_trained_and_resumed(dicap, interrupted):
    whole = dicap(loss=Margin()).train()
    resumed = interrupted(lambda **more: dicap("resumed", loss=Margin(), **more), 3)
    steps = [json.loads(line) for line in (whole.path / "training.jsonl").read_text().splitlines()]
    assert steps[-1]["distance"] < steps[0]["distance"]
    assert [step["margin"] for step in steps[:2]] == pytest.approx([0, 0.02])  # Adam's first step is its rate.
    assert (resumed.path / "training.jsonl").read_text() == (whole.path / "training.jsonl").read_text()


def test_a_loss_that_reads_embeddings_is_refused_with_conditioned_prompts_before_any_work(dicap):
    with pytest.raises(UserError, match=r"no embedding of its own\. Choose a loss that reads only scores"):
        dicap(loss=Margin(), trainer={"conditioned": True}).run()
    assert not Path("run").exists()


def test_the_evaluator_follows_an_outside_source_that_says_which_classes_are_seen(classes, siglip):
    class Outside(cfsdk.Source):
        class Options(cfsdk.SourceOptions):
            path: Path
            seen: list[str]

        def read(self):
            return []

    shutil.copytree(classes / "straw", classes / "wheat")
    source = Outside(path=classes, seen=["brick", "sea_water", "wheat"])
    pipeline = Pipeline(preset="dicap", data=source, progress=False)
    seen = {item.true[0] for item in pipeline._loader.evaluators["seen-unseen"].items if item.split == "seen"}
    assert seen == {"brick", "sea_water", "wheat"}


def test_seen_and_unseen_classes_are_scored_apart_and_joined_harmonically(create, classes):
    def rule(photo, text):
        own = photo.file.parent.name.replace("_", " ") in text
        return 9 if "sea water" in text else own  # It would win among the seen classes too, if it were a rival there.

    summary = scorers.scored(create("evaluator", "seen-unseen", data=classes), rule)
    assert scorers.counts(summary) == {"seen": (6, 6), "unseen": (3, 6)}
    assert summary["score"] == pytest.approx(2 * 100 * 50 / 150)


def test_a_change_of_a_harmonic_mean_is_the_difference_of_two():
    average = Average([Outcome(str(n), "", True, cells=("ab"[n % 2],)) for n in range(40)], harmonic=True)
    old, new = [n % 2 == 0 for n in range(40)], [n % 4 < 3 for n in range(40)]
    change = average.change(old, new)
    assert (average.mean(old), change["score"]) == (0, pytest.approx(200 / 3))
    assert 0 < change["interval"][0] < change["score"] < change["interval"][1] < 100


def test_the_source_interleaves_seeded_shots_and_serves_only_its_own_preset(classes):
    def ids(**more):
        return [s.id for s in Pipeline(preset="dicap", data=classes, progress=False, **more)._loader.samples()]

    assert [id.partition("/")[0] for id in ids(limit=3)] == ["brick", "grass", "brick"]
    assert ids() == ids() != ids(seed=1)
    assert Pipeline(data=classes).config["data"]["name"] == "folder"
    assert_conforms("classes", {"path": classes})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data.seen": ["brick", "bric"]}, '"bric", which is no class folder'),
        ({"data.seen": ["brick", "grass", "straw"]}, "could not be got wrong"),
        ({"data.names": dict.fromkeys(TINTS, "x")}, "Tell them apart"),
        ({"data.template": "a photo"}, "put {} where"),
        ({"model.name": "transformers"}, "Set the model to `prompted`"),
        ({"data.seen": [0, 1]}, '"0", which is no class folder'),
        ({"trainer.conditioned": True, "evaluators": {"name": "linear-probe", "data": "classes", "shots": [2]}}, "own"),
        ({"evaluators.0.seen": "all"}, "set them under `data`"),
    ],
)
def test_bad_settings_are_refused_before_any_work(dicap, change, message):
    with pytest.raises(UserError, match=message):
        dicap(overrides=change).run()
    assert not Path("run").exists()


def test_the_example(example, dicap, classes):
    small = {key: dicap().config[key] for key in ("renderer", "model", "trainer")}
    assert example("learnt_prompts.py", small, classes, classes / "brick/1.png", "brick", "grass") in TINTS


def test_classes_that_only_the_test_folder_has_are_unseen(create, classes):
    shutil.copytree(classes, "both/test")
    shutil.copytree(classes, "both/train", ignore=shutil.ignore_patterns("brick", "grass"))
    Path("both/train/straw/notes.txt").touch()
    pipeline = Pipeline(preset="dicap", data="both", overrides={"data.seen": "all"}, progress=False)
    seen = {item.true[0] for item in pipeline._loader.evaluators["seen-unseen"].items if item.split == "seen"}
    assert seen == {"sea_water", "straw"}
