"""A run folder, prompts and questions in format 1, of shapes and a tiny random SigLIP. Every version must open them."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import torch

from cfsdk import Block, Pipeline, Run, create, read_sets
from cfsdk_tests import support


@pytest.fixture
def run():
    shutil.copytree(Path(support.__file__).parent / "frozen", ".", dirs_exist_ok=True)
    return Run("run")


def test_its_sets_and_scores_read_whole(run):
    sets = list(run.sets())
    assert len(sets) == 12
    assert sets[0].captions[1].text == "an image showing a green triangle and a yellow square"
    assert sets[0].labels == ((1, -1, -1, 1), (-1, 1, -1, -1), (1, -1, 1, -1))
    for item in sets:
        assert item.labels == tuple(tuple(c.claim.evaluate(m.scene) for c in item.captions) for m in item.members)
    assert run.metrics["after"]["heldout"]["n"] == 4
    assert run.audit["sets"] == 12
    assert "triangle" in run.report().read_text()
    assert Pipeline("run/config.yaml", out="again").config["trainer"]["rank"] == 2


@pytest.mark.parametrize("exported", [False, True])
def test_its_adapter_gives_the_stored_scores(run, exported):
    def scores(file):
        return torch.tensor([json.loads(row) for row in pq.read_table(file)["scores"].to_pylist()])

    model = run.export("tuned") if exported else "run"
    Pipeline.benchmark(model, {"name": "heldout", "data": "run"}, items="items.parquet")
    torch.testing.assert_close(scores("items.parquet"), scores("run/outcomes/after.parquet"), atol=1e-5, rtol=0)
    assert not torch.allclose(scores("items.parquet"), scores("run/outcomes/before.parquet"), atol=1e-3)


def prompted_scores(run, adapter):
    model, item = create("model", {"name": "prompted", "checkpoint": "base"}), next(run.sets())
    if adapter:
        model.load_adapter(Path(adapter))
    return model.score([Block((item.members[0].image,), tuple(c.text for c in item.captions))]).blocks[0][0]


def test_stored_prompts_give_the_scores_that_they_gave(run):
    wanted = torch.tensor([0.19792, 0.23655, 0.13055, 0.12395])
    torch.testing.assert_close(prompted_scores(run, "prompts"), wanted, atol=1e-4, rtol=0)
    assert not torch.allclose(prompted_scores(run, None), wanted, atol=1e-2)


def test_stored_questions_read_whole(run):
    item = next(read_sets("questions.parquet"))
    asked = [question for member in item.members for question in member.scene.questions]
    assert [(q.text, q.answers, q.hidden, [e.name for e in q.evidence]) for q in asked] == [
        ("What color is the cross?", ("yellow",), False, ["cross"]),
        ("What color is the cross?", ("yellow",), False, ["cross"]),
        ("What color is the cross?", ("yellow",), True, ["cross"]),
    ]
