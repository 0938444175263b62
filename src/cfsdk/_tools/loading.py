"""Working out which model plugin reads what a user calls MODEL."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub as hub

from cfsdk._config.overrides import default_preset, overlay, read_preset
from cfsdk._errors import UserError
from cfsdk._files import user_path
from cfsdk._pipeline.run import Run
from cfsdk._plugins.registry import Registry
from cfsdk._store.run_folder import RunFolder
from cfsdk.kit import Checkpoint

_MODEL_FILE = "cfsdk_model.json"


def run_at(model: str | Path) -> Run | None:
    return Run(model) if RunFolder(user_path(model)).exists else None


def model_config(registry: Registry, model: str | Path, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the config of a checkpoint's model, or of the model of that name. The user's `options` win."""
    path = user_path(model)
    if not path.exists() and str(model) in registry.of_role("model"):
        return {"name": str(model), **options}
    given = {"checkpoint": str(model), **options}
    if own := _named_by(path if path.exists() else _from_the_hub(str(model), options.get("revision"))):
        given = overlay(own, given) if options.get("name") in (None, own["name"]) else given
    return given if "name" in given else {"name": _reader(registry, str(given["checkpoint"])), **given}


def require_own_model(config: Mapping[str, Any]) -> None:
    """Refuse a run whose model would read only a part of an export that names another."""
    own = "checkpoint" in config and _named_by(Path(str(config["checkpoint"])))
    if own and own["name"] != config["name"]:
        raise UserError(
            f'{config["checkpoint"]} is an export of the model "{own["name"]}". Set model.name to that, with a trainer '
            "that suits it."
        )


def _from_the_hub(name: str, revision: str | None) -> Path | None:
    """Return the folder of a repository, with the file that names its model if it has one."""
    try:
        root = (checkpoint := Checkpoint(name, revision)).root
    except UserError:
        return None  # It is no checkpoint of transformers. The model that is chosen will read it, or say why not.
    with checkpoint.downloading(), suppress(hub.errors.EntryNotFoundError):
        hub.hf_hub_download(name, _MODEL_FILE, revision=checkpoint.version)
    return root


def _named_by(folder: Path | None) -> dict[str, Any] | None:
    if not folder or not (folder / _MODEL_FILE).is_file():
        return None
    if "name" not in (own := Checkpoint(str(folder)).read(_MODEL_FILE)):
        raise UserError(f'{folder / _MODEL_FILE} has no "name" of a model. Export the model again.')
    return own


def _reader(registry: Registry, checkpoint: str) -> str:
    """Name the model that recognises a checkpoint, or else the usual one, which will say what is wrong with it."""
    usual: str = overlay(read_preset(registry, default_preset(registry, True))["model"], {})["name"]
    return registry.recogniser("model", str(user_path(checkpoint)), usual) or usual
