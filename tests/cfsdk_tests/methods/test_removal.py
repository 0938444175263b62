"""A method can be deleted, with its entry point, and nothing else breaks."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cfsdk_plugins

PACKAGE = Path(cfsdk_plugins.__file__).parent
METHODS = sorted(file.parent.name for file in PACKAGE.glob("methods/*/__init__.py"))
NEEDED_BY_PAPER = {"llm": 'no parser is named "openai"', "block_diffusion": 'no renderer is named "block-diffusion"'}


@pytest.fixture(scope="module")
def without(tmp_path_factory):
    """What `removal_probe.py` finds in a copy of the plugins that lacks a method, by that method."""
    root = tmp_path_factory.mktemp("copies")
    for method in METHODS:
        copy = shutil.copytree(PACKAGE, root / method / PACKAGE.name)
        shutil.rmtree(copy / "methods" / method)
    command = [sys.executable, Path(__file__).with_name("removal_probe.py"), *METHODS]
    subprocess.run(command, cwd=root, env={**os.environ, "CFSDK_CACHE": str(root / "cache")}, check=True)
    return json.loads((root / "found.json").read_text())


@pytest.mark.parametrize("method", METHODS)
def test_all_else_imports_and_lists_and_every_other_preset_resolves(without, method):
    found = without[method]
    assert found["problems"] == []
    assert found["methods"] == [other for other in METHODS if other != method]
    own = {method.replace("_", "-"), *(file.stem for file in PACKAGE.glob(f"methods/{method}/presets/*.yaml"))}
    assert found["presets"].keys() | own >= {name for other in without.values() for name in other["presets"]}
    errors = {preset: error for preset, error in found["presets"].items() if error}
    if method in NEEDED_BY_PAPER:
        assert NEEDED_BY_PAPER[method] in errors.pop("paper")
    assert errors == {}
