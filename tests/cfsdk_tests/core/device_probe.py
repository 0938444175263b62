"""Runs every trainer, renderer and filter on the simulated device, in one process, and writes `found.json`."""

import json
import sys
import traceback
from importlib.util import find_spec
from pathlib import Path

import torch

import cfsdk
from cfsdk._tools.cli import app
from cfsdk.kit import TrainingLoop
from cfsdk.kit.shapes import OUTLINES
from cfsdk_tests.methods.dicap.denoisers import tiny_backbone, tiny_denoiser, write_classes
from cfsdk_tests.support import checkpoints, judges, photos, pipelines
from cfsdk_tests.support.scenes import flat, pets
from cfsdk_tests.support.second_device import NAME, TRAFFIC


def folder(name):
    Path(name).mkdir()
    return Path(name).resolve()


def runs(siglip, clip):
    """Yield each run's name and arguments."""
    from cfsdk_plugins.methods.side_code import trainer
    from cfsdk_plugins.trainers import lora, taught, teacher

    trainer.LEAST_IMAGES = lora.LEAST_IMAGES = 8
    teacher._STEPS, taught._PAIRS, taught._FURTHER = 2, 8, 2
    coco, vlm = photos.write_coco(folder("coco"), photos.album(10)), judges.tiny_vlm(folder("vlm"))
    brief, model = {"steps": 2, "rank": 4, "batch_size": 3}, {"checkpoint": siglip}
    quick = {"data": coco, "evaluators": ["heldout"], "sets": {"per_source": 1}}
    renderers = [{"name": "retouch", "size": 64}, "reframe", "retrieve", {"name": "stitch", "size": 64}]
    wide = {"checkpoint": checkpoints.tiny_siglip(folder("wide"), hidden_size=64, num_attention_heads=8)}
    mixed = {"name": "mix", "renderers": renderers}
    yield "cpu", {**quick, "model": wide, "trainer": {**brief, "teacher_steps": 1}, "renderer": mixed}
    detr = judges.tiny_detr(folder("detr"), list(OUTLINES))
    yield (
        "diffusion",
        {
            "limit": 2,
            "sets": {"size": 3, "per_source": 1, "heldout": 0},
            "variators": ["remove", "attribute"],  # One for the detector to judge, and one for vqa.
            "renderer": {"name": "block-diffusion", "checkpoint": pipelines.tiny_pipeline("sdxl", folder("sdxl"))},
            "overrides": {"renderer.steps": 1, "renderer.precision": "fp32"},
            "filters": [
                {"name": "detector", "checkpoint": detr, **judges.LENIENT_DETECTOR},
                {"name": "vqa", "checkpoint": vlm, **judges.LENIENT_VQA},
            ],
            "model": {"checkpoint": clip},
            "loss": "set-aware",
            "trainer": {**brief, "vision_layers": "all", "text_layers": "all", "chunk_size": 4},
            "evaluators": [],
        },
    )
    withheld = {"name": "withhold", "combinations": ["red square"]}
    head = {"model": {"name": "grounded", **model}, "trainer": {"name": "head", "steps": 2, "batch_size": 3}}
    yield (
        "grounded",
        {
            "limit": 6,
            "sets": {"heldout": 0.5},
            **head,
            "loss": "multi-choice",
            "filters": [withheld],
            "evaluators": ["heldout"],
        },
    )
    for name in ("film", "modules"):
        yield name, {"limit": 6, **head, "model": {"name": name, **model}, "loss": "multi-choice", "evaluators": []}
    detector = {"checkpoint": detr, "size": 64}
    symbolic = {"model": {"name": "symbolic", "detector": detector, **model}, "trainer": "none"}
    yield "symbolic", {"limit": 6, "sets": {"heldout": 0.5}, **symbolic, "evaluators": ["heldout"]}
    yield (
        "side-code",
        {
            **quick,
            "preset": "side-code",
            "variators": ["mirror"],
            "renderer": {"name": "retouch", "edits": ["mirror"], "size": 64},
            "filters": [],
            "model": wide,
            "trainer": {**brief, "side_steps": 1},
            "evaluators": [],
        },
    )
    guidance = {"classifier_steps": 20, "scale": 3000, "depth": 1, "steps": 6}
    prototypes = {"backbone": {"checkpoint": tiny_backbone(folder("dino"))}, "strength": 2, "steps": 4, "depth": 0.3}
    classes, ddpm = write_classes(folder("classes"), 2), tiny_denoiser("ddpm", folder("ddpm"))
    dicap = {"preset": "dicap", "data": classes, "model": model, "trainer": {"steps": 2}}
    yield "dicap", {**dicap, "renderer": {"checkpoint": ddpm, **guidance}, "filters": []}
    yield "prototypes", {**dicap, "renderer": {"checkpoint": ddpm, **prototypes}}
    if find_spec("trl"):
        yield (
            "defacto",
            {
                "preset": "defacto",
                "data": photos.write_vqa(folder("vqa")),
                "renderer": {"size": 128},
                "model": {"checkpoint": vlm, "reply_tokens": 2},
                "trainer": {"text_layers": 1, "supervised_steps": 1, "steps": 1, "group_size": 2, "batch_size": 1},
            },
        )


class Meter:
    """Counts the device's operations by stage, and notes whether the run's model was loaded meanwhile."""

    def __init__(self):
        self.operations, self.loaded, self._before = {}, {}, TRAFFIC["operation"]

    @cfsdk.hookimpl
    def cfsdk_stage(self, stage):
        self.operations[stage], self._before = TRAFFIC["operation"] - self._before, TRAFFIC["operation"]
        self.loaded[stage] = "network" in vars(self.pipeline._factory.context.model)


def attempt(name, arguments):
    meter = Meter()
    pipeline = meter.pipeline = cfsdk.Pipeline(**arguments, out=name, device=NAME, plugins=[meter], progress=False)
    pipeline.evaluate()
    config, renderer = pipeline.config, pipeline.config["renderer"]
    used = {"trainer": [config["trainer"]], "filter": config["filters"]}
    used["renderer"] = [renderer, *renderer.get("renderers", ())]
    names = [
        f"{role}:{each if isinstance(each, str) else each['name']}" for role, some in used.items() for each in some
    ]
    return {"plugins": names, "operations": meter.operations, "loaded": meter.loaded}


def traffic(siglip, count):
    """Count the uploads, syncs and operations of the set-aware loss and its gradient, on so many sets of three."""
    factory = cfsdk.Pipeline(model={"checkpoint": siglip}, loss="set-aware", device=NAME, progress=False)._factory
    model, trainer = factory.context.model, factory.shared("trainer")
    loop = TrainingLoop(trainer, model, factory.shared("loss"), Path())
    model.add_adapter(trainer.adaptation())
    sets = [pets([flat((n, member, 0)) for member in range(3)], str(n)) for n in range(count)]
    for _ in range(2):  # The first fills the cache.
        before = TRAFFIC.copy()
        loop.compute(sets)[0].total.backward()
    return TRAFFIC - before


def command(*arguments):
    before = TRAFFIC["operation"]
    assert not app([*arguments, "--device", NAME], standalone_mode=False)
    return {"operations": TRAFFIC["operation"] - before}


def caught(work, *arguments):
    try:
        return work(*arguments)
    except Exception:
        return {"error": traceback.format_exc()}


def main(siglip, clip):
    ones = torch.ones(2, device=NAME)
    faults = {
        "one device": lambda: ones + torch.ones(2),
        "cannot be indexed": lambda: torch.ones(2)[ones.long()],
        "generator": lambda: torch.randn(2, device=NAME, generator=torch.Generator()),
        "no NumPy array": ones.numpy,
        "no float64": ones.double,
    }
    images = str(Path("classes").resolve())
    commands = {
        "search": ["grounded", "a red square", "--images", images],
        "eval": ["cpu", "--benchmark", "heldout"],
        "export": ["side-code", "--to", "exported"],
        "check": ["filter:clip", "--model", siglip],
    }
    found = {
        "faults": {message: caught(fault)["error"] for message, fault in faults.items()},
        "runs": {name: caught(attempt, name, arguments) for name, arguments in runs(siglip, clip)},
        "traffic": [traffic(siglip, count) for count in (2, 10)],
        "commands": {name: caught(command, name, *arguments) for name, arguments in commands.items()},
    }
    Path("found.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
