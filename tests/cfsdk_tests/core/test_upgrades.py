"""What an upgrade redoes: nothing for a change of words or of the core, and a stage whose code or library changed."""

import json
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

import cfsdk
import cfsdk_plugins
from cfsdk import Pipeline
from cfsdk._config.config import load_config
from cfsdk._generate.stages import Render
from cfsdk._plugins.registry import Registry
from cfsdk_tests import support
from cfsdk_tests.core.test_generation import generate


def test_comments_and_the_cores_code_redo_nothing_and_the_kits_code_does():
    for package in (cfsdk, cfsdk_plugins):
        shutil.copytree(package.__path__[0], package.__name__, ignore=shutil.ignore_patterns("__pycache__"))

    def to_do(*lines):
        program = ["import cfsdk, json", "p = cfsdk.Pipeline(limit=4, progress=False, out='run')", *lines]
        program += ["print(json.dumps([cfsdk.__file__, cfsdk.Pipeline(limit=4).plan(train=False)]))"]
        file, plan = json.loads(subprocess.check_output([sys.executable, "-c", "\n".join(program)]))
        assert Path(file).resolve().parents[1] == Path().resolve()
        return [stage for stage, state in plan.items() if state == "to do"]

    assert to_do("p.generate()") == []
    for file in Path().glob("cfsdk*/**/*.py"):
        reworded = file.read_text().replace('"""Return ', '"""Give ').replace('"""Draws ', '"""Paints ')
        in_core = file.parts[0] == "cfsdk" and "kit" not in file.parts
        file.write_text(f"# A comment.\n{reworded}" + "UNUSED = 1\n" * in_core)
    assert to_do() == []
    with Path("cfsdk/kit/wording.py").open("a") as file:
        file.write("UNUSED = 1\n")
    assert "vary" in to_do()


def test_a_raised_revision_redoes_its_stage_alone(monkeypatch):
    generate("a")
    monkeypatch.setattr(Render, "revision", Render.revision + 1)
    assert generate("b")[1].made == ["render"]


@pytest.mark.parametrize(
    ("library", "redone"), [("pillow", True), ("inflect", True), ("torch", False), ("rich", False)]
)
def test_only_a_library_that_a_stage_uses_redoes_it(monkeypatch, library, redone):
    generate("a")
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "999" if name == library else version(name))
    assert bool(generate("b")[1].made) == redone


def test_a_run_of_the_first_release_is_not_done_again(capsys):
    shutil.copytree(Path(support.__file__).parent / "frozen", ".", dirs_exist_ok=True)
    config = Path("run/config.yaml")  # A real run stores an absolute path to its weights.
    config.write_text(config.read_text().replace("checkpoint: base", f"checkpoint: {Path('base').resolve()}"))

    def results():
        # The report is written again, with its pictures.
        files = (file for file in Path("run").rglob("*") if file.is_file() and not file.parts[1].startswith("report"))
        return {file: file.read_bytes() for file in files if file.name not in ("run.json", "audit.json", ".lock")}

    before = results()
    for note in (True, False):
        Pipeline("run/config.yaml", out="run").run()
        assert ("An earlier release made it" in capsys.readouterr().err) == note
        assert results() == before


FIRST_CPU_PRESET = {
    "sets": {"size": 3, "per_source": 2, "rewordings": 0, "other_facts": 0, "shares": None},
    "parser": {"min_area": 0.015, "unnamed_area": 0, "clothes": False},
    "variators": [
        {"name": "mirror", "share": 0, "reserve": 1, "rewordings": 4},
        {"name": "count", "share": 3, "rewordings": 1},
        {"name": "negation", "share": 2, "rewordings": 5},
        {"name": "attribute", "share": 2},
        "position",
        "relation",
    ],
    "renderer": {"renderers": [{"name": "retouch", "turn": 0}, {"name": "reframe", "turn": 1}]},
    "model": {"checkpoint": "google/siglip-base-patch16-224"},
    "trainer": {"sides": "auto", "epochs": 9, "anchor": 100, "score_anchor": 0.5, "replay": 1},
    "evaluators": ["heldout"],
}


def test_a_folder_from_the_first_releases_cpu_preset_takes_the_same_command(coco):
    sections = {"data": coco, "filters": [], "limit": 4, "out": "run", "progress": False}
    config = Pipeline(FIRST_CPU_PRESET, **sections).generate().config
    assert Pipeline(**sections).config == config
    with pytest.raises(cfsdk.UserError, match="another config"):
        Pipeline(seed=1, **sections)


def test_an_option_that_is_newer_than_a_folder_is_no_change_at_its_default(coco):
    config = load_config(Registry(), {"data": coco, "parser": "openai", "renderer": "block-diffusion"}, None, [])
    assert "parser.extra_body" in config.at_default
    assert config.renderer.options.threshold == 0.5  # As the first release stored it.


def test_a_first_releases_config_keeps_its_meaning_and_finds_its_default_folder(coco):
    sections = {"data": coco, "filters": [], "limit": 4, "progress": False}
    config = Pipeline(FIRST_CPU_PRESET, out="runs/coco-0123abcd", **sections).generate().config
    assert Pipeline(**sections).out.name == "coco-0123abcd" != Pipeline(seed=1, **sections).out.name
    later = {"sets": ("shares", "other_facts"), "parser": ("clothes", "unnamed_area")}
    stored = config | {key: {k: v for k, v in config[key].items() if k not in new} for key, new in later.items()}
    assert Pipeline(stored, out="other").config == config
