from pathlib import Path

from cfsdk import Run
from cfsdk_tests.support import faulty, hub_server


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
