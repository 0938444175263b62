"""DiCap: prompts that are learnt from diffusion counterfactuals."""

from pathlib import Path

from cfsdk import Options, PluginRecord, hookimpl
from cfsdk_plugins.methods.dicap.options import DiCapOptions, GuidanceOptions, PromptOptions
from cfsdk_plugins.models.options import TransformersOptions

_PLUGINS = [
    ("source", "classes", "source:Classes", "A folder of class folders: a few images of each seen class."),
    ("variator", "class", "variator:OtherClass", "Asks for the image as another class, where a renderer offers that."),
    ("renderer", "dicap", "renderer:DiCap", "Inverts an image, and denoises it toward its second-closest class."),
    ("filter", "class-judge", "judge:ClassJudge", "Drops a counterfactual whose new class the model does not see."),
    ("model", "prompted", "model:Prompted", "The model `transformers`, with learnt vectors in front of every text."),
    ("loss", "dicap", "loss:DiCap", "The class loss, and each image against its counterfactual."),
    ("trainer", "prompt", "trainer:Prompt", "Learnt prompt vectors on frozen encoders: CoOp or CoCoOp."),
    ("evaluator", "seen-unseen", "evaluator:SeenUnseen", "Accuracy on seen and unseen classes, harmonically."),
]
# These plugins import torch, so their options live apart: listing and validating stay quick.
_OPTIONS: dict[str, type[Options]] = {
    "renderer": GuidanceOptions,
    "model": TransformersOptions,
    "loss": DiCapOptions,
    "trainer": PromptOptions,
}


@hookimpl
def cfsdk_plugins() -> list[PluginRecord]:
    return [
        PluginRecord(role, name, f"{__name__}.{target}", summary, _OPTIONS.get(role))
        for role, name, target, summary in _PLUGINS
    ]


@hookimpl
def cfsdk_presets() -> dict[str, Path]:
    return {"dicap": Path(__file__).with_name("preset.yaml")}
