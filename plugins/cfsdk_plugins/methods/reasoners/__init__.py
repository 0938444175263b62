"""Three answers to compositionality from the literature on visual reasoning, each as a model."""

from pathlib import Path

from cfsdk import PluginRecord, hookimpl
from cfsdk_plugins.methods.reasoners.options import SymbolicOptions
from cfsdk_plugins.models.options import RerankerOptions

_PLUGINS = [
    ("model", "symbolic", "symbolic:Symbolic", "Runs a caption's claim on what a detector finds.", SymbolicOptions),
    ("model", "film", "film:Film", "A GRU scales and shifts residual blocks over frozen patches.", RerankerOptions),
    ("model", "modules", "modules:Modules", "Learnt modules, assembled from a caption's claim.", RerankerOptions),
    ("trainer", "none", "untrained:Untrained", "Takes no step, so that a run can score `symbolic`.", None),
]


@hookimpl
def cfsdk_plugins() -> list[PluginRecord]:
    return [
        PluginRecord(role, name, f"{__name__}.{target}", summary, options)
        for role, name, target, summary, options in _PLUGINS
    ]


@hookimpl
def cfsdk_presets() -> dict[str, Path]:
    return {file.stem: file for file in Path(__file__).with_name("presets").glob("*.yaml")}
