"""The models' options."""

from typing import Literal

from pydantic import Field

from cfsdk import Options
from cfsdk.kit import CheckpointName, CheckpointOptions


class TransformersOptions(CheckpointOptions):
    checkpoint: CheckpointName = "google/siglip-base-patch16-224"
    """A Hugging Face hub id, or a folder."""
    batch_size: int = Field(16, ge=1)
    """How many images or texts go through the frozen layers at once."""


class RerankerOptions(TransformersOptions):
    checkpoint: CheckpointName = "google/siglip2-base-patch16-224"
    """A hub id or a folder of a CLIP, SigLIP or SigLIP 2 model, or the folder of this model's own export."""
    shortlist: int = Field(100, ge=1)
    """How many of the base model's best images a search ranks again."""


class OpenClipOptions(CheckpointOptions):
    checkpoint: CheckpointName = "ViT-B-32:laion2b_s34b_b79k"
    """ARCHITECTURE:TAG as open_clip lists them, a hub id, a folder with `open_clip_config.json`, or a weights file."""
    architecture: str | None = None
    """The architecture of a weights file, such as `ViT-B-32` or `ViT-B-32-quickgelu`."""
    batch_size: int = Field(16, ge=1)
    """How many images or texts go through the frozen layers at once."""


class Blip2Options(CheckpointOptions):
    checkpoint: CheckpointName = "Salesforce/blip2-itm-vit-g"
    """A hub id or a folder of a BLIP-2 retrieval model."""
    score: Literal["itc", "itm"] = "itc"
    """What evaluators and filters get: the cosine, or the matching head's log-odds, which cost a pass for each pair.
    Training always uses the cosine."""
    temperature: float = Field(0.07, gt=0)
    """A loss sees the cosine divided by this. The checkpoints do not keep BLIP-2's learnt value."""
    max_tokens: int = Field(77, ge=3)
    """A longer caption is cut to this length, its start and end tokens included."""
    batch_size: int = Field(16, ge=1)
    """How many images, texts or pairs go through the model at once."""


class LikelihoodOptions(Options):
    prompt: str = "Describe this image briefly."
    """What the model is asked. The caption is scored as its reply."""
    prior: float = Field(0.0, ge=0, le=1)
    """Subtract this share of the caption's score for images of noise, so that fluent wording alone gains less."""
    prior_images: int = Field(3, ge=1)
    """How many images of noise that score is averaged over."""
    temperature: float = Field(0.1, gt=0)
    """A loss sees the score divided by this. At 0.1 that is the whole log-likelihood of a ten-token caption."""
    max_tokens: int = Field(128, ge=3)
    """A longer caption is cut to this length, its end mark included."""
    batch_size: int = Field(16, ge=1)
    """How many captions share a pass of the language model, and how many images a pass of the encoder."""


class SmolVlmOptions(LikelihoodOptions, CheckpointOptions):
    checkpoint: CheckpointName = "HuggingFaceTB/SmolVLM-256M-Instruct"
    """A hub id or a folder of a SmolVLM or Idefics3 model."""
    reply_tokens: int = Field(64, ge=1)
    """The most tokens in a reply that it writes."""


class PartOptions(Options):
    checkpoint: CheckpointName
    """A hub id, or a folder."""
    revision: str | None = None
    """A branch, tag or commit of the hub repository."""


class MiniGpt4Options(LikelihoodOptions):
    checkpoint: CheckpointName
    """MiniGPT-4's published .pth file, of the Vicuna or the Llama-2 variant, or an exported folder."""
    language: PartOptions | None = None
    """The `checkpoint` and `revision` of Vicuna v0 or Llama-2-7b-chat. Only an export does without."""
    vision: PartOptions | None = None
    """The same for BLIP-2. By default it is an export's own, or `Salesforce/blip2-flan-t5-xxl`."""
    allow_pickle: bool = False
    """Accept the .pth file, and `.bin` weights of the other two. They are read with torch's weights-only loader."""
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    """The type of the language model's weights. Half precision halves their memory, and makes scores coarser."""
