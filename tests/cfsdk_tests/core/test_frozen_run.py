"""A run folder in format 1, of drawn shapes and a tiny random SigLIP. Every version must open it as it is."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import torch

from cfsdk import Pipeline, Run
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
