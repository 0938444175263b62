"""The list of bundled plugins. Reading it imports none of them. Each folder of `methods` lists its own."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cfsdk import Options, PluginRecord, hookimpl
from cfsdk.kit import Dataset, ExportFormat
from cfsdk_plugins.losses.options import MultiChoiceOptions, SetAwareOptions, TwinsOptions
from cfsdk_plugins.models.options import (
    Blip2Options,
    MiniGpt4Options,
    OpenClipOptions,
    SmolVlmOptions,
    TransformersOptions,
)
from cfsdk_plugins.trainers.options import HeadOptions, LoraOptions

_PLUGINS = {
    "source": {
        "pairs": ("sources.pairs:Pairs", "A table of images, captions and ready-made hard negatives."),
        "gqa": ("sources.scene_graphs:Gqa", "GQA's scene graphs."),
        "vqa": ("sources.vqa:Vqa", "VQAv2's questions and answers, with COCO's objects if they lie beside them."),
        "karpathy": ("sources.karpathy:Karpathy", "A Karpathy split of COCO or Flickr, as JSON."),
        "coco": ("sources.coco:Coco", "COCO or LVIS JSON: a root, a tool's export, or one file."),
        "table": ("sources.table:Table", "A table of images and captions: a file, a Hugging Face data set, or rows."),
        "webdataset": ("sources.webdataset:WebDataset", "WebDataset shards: a tar file, or a folder of them."),
        "voc": ("sources.voc:Voc", "Pascal VOC: an XML file for each photo."),
        "yolo": ("sources.yolo:Yolo", "YOLO labels, with a data.yaml or a list of the classes."),
        "cvat": ("sources.cvat:Cvat", "CVAT's own XML for images."),
        "labelme": ("sources.labelme:LabelMe", "LabelMe: a JSON file for each photo."),
        "label-studio": ("sources.label_studio:LabelStudio", "Label Studio's own JSON or JSON-MIN."),
        "fiftyone": ("sources.fiftyone:FiftyOne", "FiftyOne's own samples.json or labels.json."),
        "visual-genome": ("sources.scene_graphs:VisualGenome", "Visual Genome's objects, attributes and relations."),
        "folder": ("sources.folder:Folder", "A folder of images, each beside a .txt file of captions."),
        "shapes": ("sources.shapes:Shapes", "Random scenes of coloured shapes. It needs no files."),
    },
    "parser": {
        "rules": ("parsers.rules:Rules", "Reads annotations, captions and pixel colours."),
        "given": ("parsers.given:Given", "Takes the source's scene as it is."),
        "detector": ("parsers.detector:DetectorParser", "Finds objects with DETR, for photos without annotations."),
        "open-vocabulary": ("parsers.detector:OpenVocabulary", "Finds objects of any named kind with OWL-ViT."),
        "catalogue": ("parsers.catalogue:Catalogue", "Names products on a plain background from titles or columns."),
    },
    "variator": {
        "attribute": ("variators.attribute:Attribute", "Changes an entity's colour or type, or swaps two colours."),
        "position": ("variators.position:Position", "Swaps places, changes sides, or mirrors the photo."),
        "mirror": ("variators.mirror:Mirror", "Mirrors the photo, with captions for each fact of left and right."),
        "vertical": ("variators.vertical:Vertical", "Changes what is at the top or bottom, or what is above what."),
        "relation": ("variators.relation:Relating", "Changes how two entities are related."),
        "add": ("variators.presence:Add", "Adds an entity."),
        "remove": ("variators.presence:Remove", "Removes an entity."),
        "regenerate": ("variators.regenerate:Regenerate", "Draws the same subject anew; the captions stay true."),
        "count": ("variators.count:Counting", "Changes how many there are."),
        "negation": ("variators.presence:Negation", "Adds or removes an entity, and says that it is not there."),
    },
    "renderer": {
        "stitch": ("renderers.stitch:Stitch", "Blends real cut-outs onto real backgrounds."),
        "retouch": ("renderers.retouch:Retouch", "Mirrors, recolours or erases in the photo itself."),
        "reframe": ("renderers.reframe:Reframe", "Moves a frame over the photo, so that things enter and leave it."),
        "retrieve": ("renderers.retrieve:Retrieve", "Finds a similar real photo that decides a fact the other way."),
        "shapes": ("renderers.shapes:Shapes", "Draws coloured shapes."),
        "mix": ("renderers.mix:Mix", "Gives each set to one of several renderers."),
    },
    "filter": {
        "clip": ("filters.clip:Clip", "Drops images that the model does not recognise from their caption."),
        "detector": ("filters.detector:DetectorFilter", "Checks presence, counts and positions against DETR's boxes."),
        "vqa": ("filters.vqa:Vqa", "Checks attributes, actions and free text by asking SmolVLM."),
        "duplicates": ("filters.duplicates:Duplicates", "Drops invisible edits and repeated pictures."),
        "withhold": ("filters.withhold:Withhold", "Keeps combinations such as red squares out of training."),
    },
    "model": {
        "transformers": ("models.dual_encoder:DualEncoder", "A CLIP or SigLIP checkpoint of transformers."),
        "open-clip": ("models.openclip.model:OpenClip", "An open_clip model, by name and tag, hub id or file."),
        "blip2": ("models.blip2:Blip2", "BLIP-2's retrieval model: trains by ITC, and scores by ITC or ITM."),
        "minigpt4": ("models.generative.minigpt4:MiniGpt4", "MiniGPT-4, scored by a caption's likelihood."),
        "smolvlm": ("models.generative.smolvlm:SmolVlm", "SmolVLM, scored by a caption's likelihood."),
    },
    "loss": {
        "set-aware": ("losses.set_aware:SetAware", "The paper's: within sets, across sets and against shuffles."),
        "contrastive": ("losses.softmax:Contrastive", "CLIP's softmax over the whole batch."),
        "sigmoid": ("losses.sigmoid:Sigmoid", "SigLIP's sigmoid over the whole batch."),
        "multi-choice": ("losses.softmax:MultiChoice", "A softmax within each set."),
        "twins": ("losses.twins:Twins", "Each caption against its twin, on every image that decides between them."),
    },
    "trainer": {
        "lora": ("trainers.lora:Lora", "LoRA on the chosen towers and layers."),
        "head": ("trainers.head:HeadTrainer", "Trains a head on frozen patches, from groups of two images."),
    },
    "evaluator": {
        "heldout": ("evaluators.heldout:Heldout", "Text, image and group scores on sets from unseen photos."),
        "heldout-retrieval": ("evaluators.heldout_retrieval:HeldoutRetrieval", "Forgetting, on the held-out photos."),
        "axes": ("evaluators.axes:Axes", "Balanced probes of negation, number, binding and space, on unedited photos."),
        "own": ("evaluators.own:Own", "Retrieval, colours and counts on a held-out part of your captioned images."),
        "pairs": ("evaluators.pairs:Pairs", "Any table of images, captions and hard negatives."),
        "aro": ("evaluators.aro:Aro", "ARO: relation, attribution, COCO order and Flickr order."),
        "order": ("evaluators.order:Order", "ARO's word-order task, on any captioned images."),
        "vl-checklist": ("evaluators.vl_checklist:VlCheckList", "VL-CheckList: objects, attributes and relations."),
        "winoground": ("evaluators.winoground:Winoground", "Winoground's text, image and group scores."),
        "sdci": ("evaluators.sdci:Sdci", "Summarised Densely Captioned Images: SCM and Neg, at 1 and 5."),
        "sugarcrepe": ("evaluators.sugarcrepe:SugarCrepe", "SugarCrepe: a caption against a hard negative."),
        "sugarcrepe-pp": ("evaluators.sugarcrepe:SugarCrepePlusPlus", "SugarCrepe++: a paraphrase must win too."),
        "whatsup": ("evaluators.whatsup:WhatsUp", "What'sUp: spatial prepositions, with pair and set scores."),
        "valse": ("evaluators.valse:Valse", "VALSE: a caption against a foil, by linguistic phenomenon."),
        "zero-shot": ("evaluators.zero_shot:ZeroShot", "Zero-shot classification over class folders."),
        "linear-probe": ("evaluators.linear_probe:LinearProbe", "Few-shot linear probing, in Elevater's manner."),
        "retrieval": ("evaluators.retrieval:Retrieval", "Image-to-text and text-to-image recall."),
    },
    "executor": {
        "local": ("executors.local:Local", "Runs shards in this process, or on each core of this machine."),
        "ray": ("executors.ray_data:Ray", "Runs shards on Ray Data, here or on a cluster. It needs cfsdk[ray]."),
    },
}

# These plugins import torch, so their options live apart: listing and validating stay quick.
_OPTIONS: dict[str, type[Options]] = {
    "transformers": TransformersOptions,
    "open-clip": OpenClipOptions,
    "blip2": Blip2Options,
    "minigpt4": MiniGpt4Options,
    "smolvlm": SmolVlmOptions,
    "set-aware": SetAwareOptions,
    "contrastive": Options,
    "sigmoid": Options,
    "multi-choice": MultiChoiceOptions,
    "twins": TwinsOptions,
    "lora": LoraOptions,
    "head": HeadOptions,
}


@hookimpl
def cfsdk_plugins() -> Iterator[PluginRecord]:
    for role, plugins in _PLUGINS.items():
        for name, (target, summary) in plugins.items():
            yield PluginRecord(role, name, f"cfsdk_plugins.{target}", summary, _OPTIONS.get(name))


@hookimpl
def cfsdk_presets() -> dict[str, Path]:
    return {file.stem: file for file in Path(__file__).with_name("presets").glob("*.yaml")}


@hookimpl
def cfsdk_datasets() -> dict[str, Dataset]:
    from cfsdk_plugins.datasets.published import DATASETS

    return DATASETS


@hookimpl
def cfsdk_formats() -> dict[str, ExportFormat]:
    from cfsdk_plugins.formats import negatives, pairs

    return pairs.FORMATS | negatives.FORMATS


@hookimpl
def cfsdk_upgrade(role: str, config: dict[str, Any]) -> dict[str, Any] | None:
    """`lora` once had the options `sides` and `side_steps`. With `sides` on, it is the trainer `side-code`."""
    sides = config.get("sides", "side_steps" in config and "auto")
    if role != "trainer" or config["name"] != "lora" or sides not in (True, False, "auto"):
        return None
    # Whoever sets `sides` asks for the side code or for no code, and so not for a preset's teacher.
    rest = {key: value for key, value in config.items() if key != "sides"}
    if sides or "sides" in config:
        rest["teacher_steps"] = 0
    if not sides:
        return {key: value for key, value in rest.items() if key != "side_steps"}
    return rest | {"name": "side-code", "if_unsuited": "lora" if sides == "auto" else "refuse"}
