import json
from pathlib import Path

import pytest

import cfsdk
from cfsdk import Run
from cfsdk_tests.support import faulty, hub_server
from cfsdk_tests.support.scenes import flat


def test_after_a_fetch_a_run_asks_the_hub_nothing(cues, siglip, monkeypatch, tmp_path):
    settings = ("model.checkpoint=someone/tiny", "trainer.steps=2", "trainer.rank=4", "executor.workers=1")
    flags = ["--limit", 12, *(part for setting in settings for part in ("--set", setting))]
    with hub_server.serving("someone/tiny", siglip) as (address, asked):
        monkeypatch.setenv("HF_ENDPOINT", address)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub/models"))
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        fetched = faulty.command("fetch", *flags)
        assert fetched.returncode == 0, fetched.stderr
        assert any(path.endswith("model.safetensors") for path in asked)
        assert not Path("runs").exists()
        asked.clear()
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        ran = faulty.command("run", *flags, "--out", "run")
    assert (ran.returncode, asked) == (0, []), ran.stderr
    assert Run("run").metrics["after"]["heldout"]["n"]


def test_an_export_on_the_hub_keeps_its_head(create, siglip, monkeypatch, tmp_path):
    model = create("model", "grounded", checkpoint=siglip)
    model.add_head().ask.bias.data.fill_(0.1)
    model.export("export")
    Path("photos").mkdir()
    Path("photos/red.png").write_bytes(flat("red"))
    with hub_server.serving("someone/grounded", "export") as (address, _):
        for name, value in {"ENDPOINT": address, "HUB_CACHE": tmp_path / "hub", "HUB_OFFLINE": 0}.items():
            monkeypatch.setenv(f"HF_{name}", str(value))
        found = faulty.command("search", "someone/grounded", "no dog", "--images", "photos", "--json")
    assert found.returncode == 0, found.stderr
    base, tuned = (cfsdk.load(folder).score("photos", "no dog").item() for folder in (siglip, "export"))
    assert base != pytest.approx(tuned, abs=0.01)
    assert json.loads(found.stdout)[0]["score"] == pytest.approx(tuned, abs=1e-4)
