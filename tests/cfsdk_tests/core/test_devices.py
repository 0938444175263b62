"""Choosing, showing and refusing devices, and every bundled plugin on a simulated one."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import yaml

from cfsdk import Pipeline, UserError
from cfsdk._plugins.registry import Registry
from cfsdk.kit import resolve_precision

# The stages of each run that must have computed on the device.
ON_DEVICE = {
    "cpu": ["filter:clip", "train", "evaluate"],
    "diffusion": ["render", "filter:detector", "filter:vqa", "train"],
    "grounded": ["train", "evaluate"],
    "film": ["train"],
    "modules": ["train"],
    "symbolic": ["evaluate"],
    "side-code": ["train"],
    "dicap": ["render", "train", "evaluate"],
    "prototypes": ["render", "filter:class-judge"],
    **({"defacto": ["train", "evaluate"]} if find_spec("trl") else {}),
}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory, siglip, clip):
    root = tmp_path_factory.mktemp("simulated")
    command = [sys.executable, "-m", "cfsdk_tests.core.device_probe", siglip, clip]
    one_core = {"LOKY_MAX_CPU_COUNT": "1"}  # Or each training would start workers, which have a test of their own.
    subprocess.run(command, cwd=root, env={**os.environ, **one_core, "CFSDK_CACHE": str(root / "cache")}, check=True)
    return json.loads((root / "found.json").read_text())


def test_every_trainer_renderer_and_filter_runs_on_a_second_device(simulated):
    """It is one test, so that no second worker of pytest repeats the subprocess."""
    assert all(message in error.splitlines()[-1] for message, error in simulated["faults"].items())
    runs, commands = simulated["runs"], simulated["commands"]
    assert not (errors := [each["error"] for each in (runs | commands).values() if "error" in each]), "\n".join(errors)
    assert [(run, s) for run, stages in ON_DEVICE.items() for s in stages if not runs[run]["operations"][s]] == []
    assert [name for name, found in commands.items() if not found["operations"]] == []
    assert not runs["diffusion"]["loaded"]["render"] and runs["diffusion"]["loaded"]["train"]
    few, many = simulated["traffic"]
    assert few == many and few["upload"] > 0
    bundled = [r for r in Registry().records.values() if str(r.target).startswith("cfsdk_plugins.")]
    wanted = {f"{r.role}:{r.name}" for r in bundled if r.role in ("trainer", "renderer", "filter")}
    without_trl = set() if find_spec("trl") else {"trainer:grpo", "renderer:evidence-mask"}
    assert wanted - {name for run in runs.values() for name in run["plugins"]} == without_trl


@pytest.fixture
def gpus(monkeypatch):
    """Have torch report so many GPUs. A trial on one raises `fault`, or else passes."""

    def pretend(count, fault=None, built=True):
        def trial(*_, device):
            if fault:
                raise RuntimeError(fault)
            return torch.zeros(1)

        answers = {"is_available": count > 0, "device_count": count, "get_arch_list": ["sm_75", "sm_90"]}
        answers["get_device_name"] = "Tesla V100"
        answers["get_device_properties"] = SimpleNamespace(name="Tesla V100", total_memory=32 * 2**30)
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        if count:
            monkeypatch.setattr(torch, "ones", trial)

    return pretend


@pytest.mark.parametrize(
    "command",
    [
        ["run"],
        ["run", "--dry-run"],
        ["generate"],
        ["fetch"],
        ["ablate", "--seeds", 2],
        ["eval", "MODEL", "--benchmark", "heldout"],
        ["search", "MODEL", "a dog", "--images", "."],
        ["check", "loss:sigmoid"],
        ["export", "RUN", "--to", "tuned"],
        ["export", "RUN", "--curve"],
    ],
)
def test_each_command_refuses_an_absent_device_before_it_writes_anything(cli, gpus, siglip, command):
    gpus(0)
    named = {"MODEL": siglip, "RUN": Path(__file__).parents[1] / "support/frozen/run"}
    result = cli(*(named.get(part, part) for part in command), "--device", "cuda")
    assert (result.code, result.out) == (2, "")
    assert "the device cuda is absent" in result.err and "--device cpu" in result.err
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("machine", "device", "message"),
    [
        ((0,), "gpu", 'no device "gpu". Give --device as cpu, cuda'),
        ((0,), "", 'no device ""'),
        ((0,), "mps", "needs a Mac"),
        ((0,), "meta", "meta cannot compute"),
        ((0,), "hpu", "hpu cannot compute"),
        ((0, None, False), "cuda", "needs a build of torch with CUDA"),
        ((2,), "cuda:2", "the last GPU is cuda:1"),
        ((1, "CUDA error: out of memory\nMore."), "cuda", r"cannot compute \(CUDA error: out of memory\)"),
        ((1, "CUDA error: no kernel image is available"), None, "no kernels for the Tesla V100, only for sm_75"),
    ],
)
def test_a_refusal_names_the_cause(gpus, small, machine, device, message):
    gpus(*machine)
    with pytest.raises(UserError, match=message):
        small(device=device).plan()


def test_a_dry_run_shows_the_device_and_each_precision_and_is_still_a_config(cli, gpus, siglip, monkeypatch):
    def shown(*more):
        out = cli("run", "--dry-run", "--limit", 12, "--set", f"model.checkpoint={siglip}", *more).out
        assert yaml.safe_load(out)["model"]["checkpoint"] == siglip
        return out

    gpus(0, built=False)
    assert "# device: cpu (this build of torch has no CUDA)\n# precision: trainer lora fp32, model tr" in shown()
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert "--device mps would use" in shown()
    gpus(2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    monkeypatch.setattr("cfsdk.kit.TrainingLoop.check", lambda *_, **__: None)
    expected = "# device: cuda:1 (Tesla V100, 32 GiB)\n# precision: trainer lora bf16"
    assert expected in shown("--device", "cuda:1", "--set", "trainer.precision=auto")
    assert "# device: cuda (" in shown()
    assert "# device: cpu\n" in shown("--device", "cpu")


def test_a_run_shows_them_before_its_first_stage(siglip, capsys):
    Pipeline(limit=1, filters=["clip"], model={"checkpoint": siglip}, device="cpu").generate("filter:clip")
    first, second, *_ = capsys.readouterr().err.splitlines()
    assert first.startswith("device: cpu") and second == "precision: model transformers fp32"


def test_auto_is_bf16_only_on_hardware_that_has_it(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", {"cuda:0": (7, 5), "cuda:1": (8, 0)}.get)
    for has, expected in ((False, "fp32"), (True, "bf16")):
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda has=has: has)
        found = [resolve_precision("auto", device) for device in ("cpu", "cuda:0", "cuda:1", "mps")]
        assert found == [expected, "fp32", "bf16", "fp32"]
    assert resolve_precision("fp32", "cuda:1") == "fp32"


def test_workers_take_the_visible_gpus_in_turn(create, gpus, monkeypatch, tmp_path):
    def note(shard):
        (tmp_path / f"shard-{shard}").write_text(os.environ["CUDA_VISIBLE_DEVICES"])

    def seen(needs):
        assert sorted(executor.execute(note, range(2), needs)) == [0, 1]
        return [file.read_text() for file in sorted(tmp_path.glob("shard-*"))]

    gpus(2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3")
    executor = create("executor", "local", workers=2)
    try:
        assert seen("cpu") == ["5,3", "5,3"]
        assert seen("device") == ["5", "3"]
    finally:
        executor.unload()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["fp32", "fp16", "auto"])
def test_a_gpu_trains_as_the_cpu_does(small, precision):
    def losses(device, precision):
        run = small(device + precision, device=device, overrides={"trainer.precision": precision}).train()
        return [json.loads(line)["loss"] for line in (run.path / "training.jsonl").read_text().splitlines()]

    assert losses("cuda", precision)[0] == pytest.approx(losses("cpu", "fp32")[0], rel=0.05)
