"""The grounded model: a frozen dual encoder, and a small head that reads where each word of a caption is."""

from pathlib import Path

from cfsdk import PluginRecord, hookimpl
from cfsdk_plugins.methods.grounded.options import GroundedOptions


@hookimpl
def cfsdk_plugins() -> list[PluginRecord]:
    model = "A frozen CLIP or SigLIP, with a small head that reads where each word is in the image."
    return [PluginRecord("model", "grounded", f"{__name__}.model:Grounded", model, GroundedOptions)]


@hookimpl
def cfsdk_presets() -> dict[str, Path]:
    return {"grounded": Path(__file__).with_name("preset.yaml")}
