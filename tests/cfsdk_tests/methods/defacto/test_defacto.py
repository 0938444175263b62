import json
import re
import shutil
from pathlib import Path
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import binary_dilation

import cfsdk
from cfsdk import Box, Entity, Photo, Pipeline, Question, Scene, UserError
from cfsdk._evaluate.evaluation import measure
from cfsdk.testing import assert_conforms, check
from cfsdk_plugins.methods.defacto import masks, replies, rewards
from cfsdk_plugins.methods.defacto.constant import best_constant
from cfsdk_plugins.methods.defacto.lessons import Lessons
from cfsdk_plugins.methods.defacto.locating import locate
from cfsdk_plugins.methods.defacto.options import GrpoOptions
from cfsdk_plugins.methods.defacto.plain import plain_questions
from cfsdk_tests.support import judges, photos, scorers

DOG = Entity(id="0", name="dog", box=Box(x0=0.1, y0=0.2, x1=0.5, y1=0.6))
ASKED = Question(id="q", text="What is it?", answers=("dog",) * 8 + ("puppy",) * 2, evidence=(DOG,))


@pytest.fixture(scope="module")
def vlm(tmp_path_factory):
    return judges.tiny_vlm(tmp_path_factory.mktemp("vlm"))


@pytest.fixture
def vqa(tmp_path):
    return photos.write_vqa(tmp_path / "vqa")


@pytest.fixture
def defacto(vqa, vlm):
    def make(out="run", **more):
        trainer = {"text_layers": "all", "supervised_steps": 2, "steps": 3, "group_size": 2, "checkpoint_every": 3}
        config = {"model": {"checkpoint": vlm, "reply_tokens": 4}, "trainer": trainer, "renderer": {"size": 128}}
        return Pipeline(config, **{"data": vqa, **more}, preset="defacto", out=out, progress=False)

    return make


class Vowels(cfsdk.Reward):
    def reward(self, reply, question):
        return sum(map(reply.text.lower().count, "aeiou")) / 4


class Offer:
    @cfsdk.hookimpl
    def cfsdk_plugins(self):
        return [cfsdk.PluginRecord("reward", "vowels", Vowels)]


@pytest.mark.parametrize("evaluator", ["evidence", "heldout"])
def test_it_can_be_validated_while_trl_has_the_model(defacto, evaluator):
    pytest.importorskip("trl")
    run = defacto(
        validation={"evaluator": evaluator, "share": 0.4}, trainer={"supervised_steps": 0, "steps": 1}
    ).train()
    assert "validation" in json.loads((run.path / "training.jsonl").read_text())


def test_the_preset_runs_to_a_report_and_resumes_to_the_same_adapter(defacto, interrupted):
    pytest.importorskip("trl")

    def make(out, plugins=()):
        return defacto(out, plugins=[Offer(), *plugins], trainer={"rewards": ["answer", "evidence", "vowels"]})

    run = make("run").run()
    for words in ("changed by a random mask", "Forgetting was not measured", "was tuned by the trainer grpo."):
        assert words in (run.path / "report.html").read_text()
    assert run.metrics["after"]["evidence"]["n"] == len(list(run.sets("heldout"))) > 0
    resumed = interrupted(lambda **more: make("resumed", **more), 4)
    for file in ("adapter/adapter_model.safetensors", "training.jsonl"):
        assert (run.path / file).read_bytes() == (resumed.path / file).read_bytes()


def test_a_plugins_reward_rises_on_a_tiny_model_and_trl_reports_nothing(defacto, monkeypatch):
    pytest.importorskip("trl")
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setattr("trl.trainer.base_trainer.send_telemetry", lambda **_: pytest.fail("a report was sent"))
    trainer = {"rewards": ["vowels"], "supervised_steps": 0, "steps": 14, "group_size": 12, "learning_rate": 0.01}
    run = defacto(plugins=[Offer()], trainer=trainer, limit=1, sets={"heldout": 0}, evaluators=[]).train()
    earned = [json.loads(line)["vowels"] for line in (run.path / "training.jsonl").read_text().splitlines()]
    assert np.mean(earned[-3:]) > 2 * np.mean(earned[:3])


def test_the_warm_up_loss_is_the_likelihood_of_the_reply(create, vlm, vqa):
    import torch

    images, texts = [(vqa / f"train2017/{n}.png").read_bytes() for n in (1, 2)], ["Yes", "No no"]
    model = create("model", "smolvlm", checkpoint=vlm, prompt="Why?")
    with torch.no_grad():
        expected = model.score([cfsdk.Block((images[0],), ("Yes",))]).blocks[0].item()
        with model.policy():
            assert model.reply_loss(images[:1], ["Why?"], texts[:1]).item() == pytest.approx(-expected, abs=1e-4)
    prompts = ["Why?", "And why is that so?"]
    assert model.generate(images, prompts) == [
        model.generate([i], [p])[0] for i, p in zip(images, prompts, strict=True)
    ]


def test_masks_cover_the_named_thing_or_as_much_else_and_a_question_without_evidence_is_dropped(defacto):
    run = defacto().generate()
    (drop,) = run.dropped
    assert (drop.id, drop.reason.partition(",")[0]) == ("1", "evidence not found: question 11")
    sets = list(run.sets())
    assert sum(not item.members[0].scene.questions[0].exact for item in sets) == 6
    for item in sets:
        (question,) = item.members[0].scene.questions
        (name,) = {entity.name for entity in question.evidence}
        assert item.captions[0].text == f"{question.text} {question.answers[0]}."
        assert re.search(rf"\b{name}", item.captions[0].text)  # The question names it, or else the answer does.
        images = {member.edit.kind: Photo(member.image).open() for member in item.members}
        shown = {kind: photos.where(image, name).sum() for kind, image in images.items()}
        assert shown["evidence"] < 0.02 * shown["none"]
        assert shown["elsewhere"] == pytest.approx(shown["none"], rel=0.02)
        grey = {kind: (np.abs(np.asarray(image, int) - 127).max(2) < 12).sum() for kind, image in images.items()}
        assert grey["elsewhere"] == pytest.approx(grey["evidence"], rel=0.05)
        assert [m.scene.questions[0].hidden for m in item.members] == [m.edit.kind == "evidence" for m in item.members]


def test_questions_on_shapes_are_true_of_their_scenes(defacto):
    pipeline = defacto(data="shapes", limit=12, parser={"made": 3})
    scenes, kinds = {sample.id: sample.scene for sample in pipeline._loader.samples()}, set()
    for item in pipeline.generate().sets():
        (question,) = item.members[0].scene.questions
        things = [scenes[item.source_id].entity(entity.id) for entity in question.evidence]
        facts = {"How": str(len(things)), "What": things[0].attributes["colour"], "Which": things[0].name}
        kinds.add(kind := question.text.split()[0])
        assert question.answers == (facts[kind],)
        assert len(things) == sum(entity.name == things[0].name for entity in scenes[item.source_id].entities)
    assert len(kinds) == 3


spans = st.tuples(st.floats(0, 0.9), st.floats(0.01, 0.7)).map(lambda s: (s[0], min(s[0] + s[1], 1)))
boxes = st.builds(lambda x, y: Box(x0=x[0], x1=x[1], y0=y[0], y1=y[1]), spans, spans)


@given(st.lists(boxes, min_size=1, max_size=3), st.integers())
def test_a_random_mask_has_the_area_of_the_evidence_and_does_not_touch_it(evidence, seed):
    taken = masks.covered(evidence, masks.GRID)
    others = masks.elsewhere(list(map(masks.snapped, evidence)), Random(seed))
    assert others or taken.mean() > 0.25
    if others:
        cells = masks.covered(others, masks.GRID)
        assert cells.sum() == taken.sum()
        assert not (cells & binary_dilation(taken, np.ones((3, 3)))).any()


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Is the puppy on the sofa?", ["dog", "couch"]),
        ("What is she holding?", ["person"]),
        ("How many animals are there?", ["dog"]),
        ("Is that a hot dog?", []),
        ("Is it night?", []),
    ],
)
def test_evidence_is_found_from_a_questions_words(text, names):
    scene = Scene(entities=tuple(DOG.but(id=name, name=name) for name in ("dog", "couch", "person")))
    assert [entity.name for entity in locate(text, scene)] == names


def earned(reply_to, question=ASKED):
    """Return the three rewards together, over a question's three inputs."""
    inputs, judges = (question, question, question.but(hidden=True)), (rewards.Answer, rewards.Format, rewards.Evidence)
    return sum(judge().reward(replies.read_reply(reply_to(q)), q) for q in inputs for judge in judges)


@given(boxes)
def test_neither_abstaining_nor_the_whole_image_pays(box):
    question = ASKED.but(evidence=(DOG.but(box=box),))
    wrong = earned(lambda _: "Evidence: cat [0,0,99,99]. Answer: cat.", question)
    assert wrong < 3.05  # The form alone.
    assert earned(lambda _: "Evidence: none. Answer: unknown.", question) < wrong
    assert earned(replies.right_reply, question) > wrong + 2


def test_replies_are_read_and_rewarded_as_worked_out_by_hand():
    assert replies.right_reply(ASKED) == "Evidence: dog [10,20,50,60]. Answer: dog."
    assert earned(replies.right_reply) == pytest.approx(8)
    corner = ASKED.but(evidence=(DOG.but(box=Box(x0=0.02, y0=0.97, x1=0.26, y1=1)),))
    assert replies.right_reply(corner) == "Evidence: dog [00,90,30,99]. Answer: dog."
    half = replies.read_reply("Evidence: dog [10,20,30,60]. Answer: A Puppy.")
    assert rewards.Answer().reward(half, ASKED) == pytest.approx(2 / 3)
    assert rewards.Evidence().reward(half, ASKED) == pytest.approx((0.5 - 0.16) / 0.84)
    assert replies.read_reply(" Two.") == cfsdk.Reply("Two.", "2", (), False)
    assert not replies.read_reply("Evidence: dog [50,20,10,60]. Answer: dog.").well_formed


def test_the_rewards_conform_and_one_that_pays_for_abstaining_does_not():
    for name in ("answer", "format", "reward:evidence"):
        assert_conforms(name)

    def failures(rule):
        broken = type("Broken", (cfsdk.Reward,), {"reward": lambda _, reply, question: rule(reply)})()
        return [found.check for found in check(broken) if found.verdict == "failed"]

    assert failures(lambda reply: reply.answer is None) == ["abstaining does not pay"]
    assert failures(lambda reply: np.nan) == ["finite"]


def test_the_evaluator_tells_a_model_that_looks_from_one_that_does_not(defacto, create):
    run = defacto(sets={"heldout": 0.9}).generate()
    asked = {(m.image, replies.prompt_for(q := m.scene.questions[0])): q for s in run.sets() for m in s.members}

    def summary(reply_to, **options):
        class Replying(scorers.ByRule):
            def generate(self, shown, prompts):
                return [reply_to(asked[photo.file, prompt]) for photo, prompt in zip(shown, prompts, strict=True)]

        found = measure(
            "test", create("evaluator", "evidence", **options), Replying(), lambda: run.sets("heldout")
        ).summary()
        assert found["found by a constant box"] >= 100 / found["n"]
        return [found[name] for name in ("score", *found["measure_intervals"]) if "constant" not in name]

    def exactly(question):
        """A taught reply has its boxes in tenths, which is too coarse for these small things."""
        if question.hidden:
            return replies.right_reply(question)
        boxes = ([min(round(100 * v), 99) for v in dict(e.box).values()] for e in question.evidence)
        return f"Evidence: {str(list(boxes)).replace(' ', '')}. Answer: {replies.usual_answer(question)}."

    assert summary(exactly) == [100, 100, 0, 0, 100, 100, 100, 100, 0]
    assert summary(replies.usual_answer) == [100, 0, 0, 0, 100, 0, 0, 0, 0]
    assert summary(lambda _: "unknown") == [0, 100, 100, 100, 0, 0, 0, 0, 0]
    assert [summary(way, strict=True)[0] for way in (replies.right_reply, replies.usual_answer)] == [100, 0]
    assert_conforms("evaluator:evidence", {"data": run.path})


@given(st.lists(boxes, min_size=1, max_size=6), st.lists(st.integers(0, 10), min_size=4, max_size=4))
def test_no_box_of_whole_tenths_finds_more_evidence_than_the_constant_one(evidence, edges):
    asked = [ASKED.but(evidence=(DOG.but(box=box),)) for box in evidence]
    (x0, x1), (y0, y1) = sorted(edges[:2]), sorted(edges[2:])
    rival = Box(x0=x0 / 10, y0=y0 / 10, x1=x1 / 10, y1=y1 / 10)
    best, other = (sum(replies.overlap([box], q) >= 0.5 for q in asked) for box in (best_constant(asked, 0.5), rival))
    assert best >= other


def test_a_plain_question_is_hidden_only_under_a_mask_and_not_asked_of_a_half_covered_thing():
    cat = DOG.but(name="cat", box=Box(x0=0.6, y0=0.6, x1=0.9, y1=0.9))
    bus = DOG.but(name="bus", box=Box(x0=0.3, y0=0.2, x1=0.7, y1=0.6))
    asked = plain_questions([DOG, cat, bus], [DOG.but(name="mask")], 9, Random(0))
    assert {q.evidence[0].name: q.hidden for q in asked} == {"dog": True, "cat": False}
    assert all(q.evidence[0].name in q.text for q in asked)


def test_plain_questions_are_taught_with_the_untuned_models_answers(defacto):
    pipeline = defacto()
    sets, samples = list(pipeline.generate().sets("train"))[:2], pipeline._loader.samples("train")

    def plain(reply, **options):
        lessons = Lessons(samples, lambda images, _: [reply] * len(images), GrpoOptions(**options), 0)
        return lessons.for_step(0, sets)[6:]

    shown = {member.image for item in sets for member in item.members}
    taught = plain(" Blue.", plain_questions=1, replay=1)
    assert {replies.read_reply(replies.right_reply(question)).answer for _, question in taught} <= {"blue", None}
    assert {image in shown for image, _ in taught} == {True, False}
    assert all(question.hidden for _, question in plain("Unknown.", plain_questions=1, replay=1))
    assert plain(" Blue.") == []


def test_replay_passes_over_an_unreadable_photo_and_teaches_no_count_that_the_boxes_gainsay(defacto, tmp_path):
    sample = defacto()._loader.samples("train")[0].but(scene=Scene(entities=(DOG,)))
    (broken := tmp_path / "broken.png").write_bytes(sample.path.read_bytes()[:60])

    def taught(reply):
        options = GrpoOptions(replay=60)
        lessons = Lessons([sample, sample.but(path=broken)], lambda images, _: [reply] * len(images), options, 0)
        return lessons.for_step(0, [])

    assert {image for image, _ in taught("7")} == {sample.path.read_bytes()}
    assert [any("How many" in question.text for _, question in taught(reply)) for reply in ("7", "One.")] == [
        False,
        True,
    ]


def test_a_folder_from_before_the_validator_had_an_option_resumes(defacto):
    run = defacto(validation={"evaluator": "evidence", "share": 0.4}).generate()
    config = run.path / "config.yaml"
    config.write_text(re.sub(r" +strict: false\n", "", config.read_text()))
    assert "strict" not in config.read_text()
    assert defacto(validation={"evaluator": "evidence", "share": 0.4}).generate().path == run.path


def test_the_supervised_steps_pass_once_over_the_sets_and_one_trl_trainer_serves_all_others(defacto, monkeypatch):
    trl, built = pytest.importorskip("trl"), []
    build = trl.GRPOTrainer.__init__
    monkeypatch.setattr(trl.GRPOTrainer, "__init__", lambda *a, **k: built.append(build(*a, **k)))
    run = defacto(
        trainer={"supervised_steps": "one pass", "steps": 2, "batch_size": 1},
        limit=2,
        sets={"heldout": 0},
        evaluators=[],
    ).train()
    assert len((run.path / "training.jsonl").read_text().splitlines()) == len(list(run.sets())) + 2
    assert len(built) == 1


def test_broken_records_are_named_and_the_rest_go_on(defacto, vqa):
    def spoil(content):
        content["questions"][0]["question"] = None
        content["questions"][1] |= {"question_id": "20", "image_id": 99}
        content["questions"][2]["question"] = "Is the <image> a bus, a cat or a dog?"

    photos.rewrite(next(vqa.glob("*questions.json")), spoil)
    run = defacto().generate()
    assert {(d.id, d.reason.partition(":")[0]) for d in run.dropped} >= {("1", "bad record"), ("99", "missing photo")}
    questions = [item.members[0].scene.questions[0] for item in run.sets()]
    assert any("<image>" in q.text for q in questions)
    assert not any("<image>" in replies.prompt_for(q) for q in questions)


def test_without_objects_the_preset_takes_the_detector(defacto, vqa):
    shutil.rmtree(vqa / "annotations")
    assert defacto().config["parser"]["objects"] == "detector"
    assert [len(sample.scene.questions) for sample in defacto()._loader.samples()] == [2, 1, 1, 1, 1, 1]
    next(vqa.glob("*annotations.json")).unlink()
    with pytest.raises(UserError, match=r"Set data\.answers"):
        defacto()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"trainer.rewards": ["anser"]}, 'Did you mean "answer"'),
        ({"trainer.rewards": [{"name": "answer", "weight": "much"}]}, "Give a number"),
        ({"trainer.rewards": ["answer", "answer"]}, "each reward once"),
        ({"model": "transformers"}, "Set the model to `smolvlm`"),
    ],
)
def test_bad_settings_are_refused_before_any_work(defacto, change, message):
    pytest.importorskip("trl")
    with pytest.raises(UserError, match=message):
        defacto(overrides=change).run()
    assert not Path("run").exists()


def test_the_trainer_is_created_outside_a_run():
    pytest.importorskip("trl")
    assert [type(part) for part in cfsdk.create("trainer", "grpo").parts()] == [
        rewards.Answer,
        rewards.Format,
        rewards.Evidence,
    ]


def test_the_example(example, defacto):
    pytest.importorskip("trl")
    small = {key: defacto().config[key] for key in ("renderer", "model", "trainer")}
    example("own_reward.py", small | {"trainer.steps": 1, "executor.workers": 1})
    assert '"brief"' in next(Path("runs").glob("*/training.jsonl")).read_text()


def test_a_detectors_doubts_are_no_evidence_and_its_finds_make_no_questions(defacto):
    class Guessing(cfsdk.Parser):
        def parse(self, sample, image):
            return Scene(entities=(DOG, DOG.but(id="1", name="cat", clear=False)), complete={"dog"})

    parser = defacto(parser={"made": 9})._factory.shared("parser")
    parser._finder = Guessing()
    asked = [ASKED.but(id=name, text=f"Is the {name} big?", evidence=()) for name in ("dog", "cat")]
    sample = cfsdk.Sample(id="0", scene=Scene(questions=(*asked, ASKED.but(answers=("unknown",)))))
    assert [question.id for question in parser.parse(sample, None).questions] == ["dog"]


@given(boxes, st.sampled_from(["a", "11:43", "Two", "hide and seek"]))
def test_a_taught_reply_earns_its_answer_and_its_form(box, answer):
    question = ASKED.but(answers=(answer,), evidence=(DOG.but(box=box.but(x1=box.x0 + 0.001)),))
    reply = replies.read_reply(replies.right_reply(question))
    assert rewards.Answer().reward(reply, question) == rewards.Format().reward(reply, question) == 1
