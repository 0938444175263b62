"""The options of DiCap's renderer, loss and trainer. Reading them imports no torch."""

from typing import Any, Literal

from pydantic import Field, model_validator

from cfsdk import Options
from cfsdk.kit import CheckpointName, CheckpointOptions


class BackboneOptions(CheckpointOptions):
    checkpoint: CheckpointName = "facebook/dinov2-small"
    """A DINOv2 checkpoint: a hub id, or a folder."""


class GuidanceOptions(CheckpointOptions):
    checkpoint: CheckpointName = "google/ddpm-cifar10-32"
    """A diffusers pipeline of DDPM, unconditional latent diffusion, or Stable Diffusion 1 or 2."""
    variant: str | None = None
    """Load the weight files of this variant, such as `fp16`, which halves the download."""
    classifier: Literal["prototypes", "small", "model"] = "prototypes"
    """What guides: the classes' mean features under `backbone`, a small network that is fitted on the training images,
    or the run's model's zero-shot head. If `scale` or `classifier_steps` is given, the default is `small`."""
    backbone: BackboneOptions = BackboneOptions()
    """The network whose features `prototypes` uses."""
    strength: float = Field(0.25, ge=0)
    """How hard `prototypes` guides: the size of its push in each step, as a share of the noise's."""
    scale: float = Field(32.0, ge=0)
    """How hard the other two guide. It multiplies the gradient of the target's log-probability."""
    depth: float = Field(0.35, gt=0, le=1)
    """How far along the noise schedule the image is inverted. With 1 it goes all the way to noise."""
    steps: int = Field(8, ge=1, le=1000)
    """Steps of the inversion, and as many of the denoising."""
    confidence: float = Field(0.6, ge=0, le=1)
    """A counterfactual has crossed the boundary if the target is its likeliest class, with at least this probability.
    The margin keeps it across once it is stored as JPEG."""
    reconstruct: bool = False
    """Send member 0 through the inversion too, without guidance, so that both members bear its traces."""
    classifier_steps: int = Field(300, ge=1)
    """Training steps of the small classifier."""

    @model_validator(mode="before")
    @classmethod
    def _classifier_of_the_options(cls, given: Any) -> Any:
        keys = given.keys() if isinstance(given, dict) and "classifier" not in given else set()
        if not (small := keys & {"scale", "classifier_steps"}):
            return given
        if own := keys & {"strength", "backbone"}:
            raise ValueError(
                f"`{min(own)}` is for the classifier `prototypes`, and `{min(small)}` is not. Give only one"
            )
        return {"classifier": "small", **given}


class DiCapOptions(Options):
    counterfactual: float = Field(1.0, ge=0)
    """The weight of the term in which an image must beat its counterfactual. With 0 it is CoOp's loss."""


class PromptOptions(Options):
    incidental = ("checkpoint_every",)

    words: str = Field("a photo of a", pattern=r"\S")
    """The vectors start as these words. They take their place in a text that begins so, and go before any other."""
    conditioned: bool = False
    """CoCoOp: a small network shifts the vectors for each image. Every pair then costs a pass of the text tower."""
    steps: int = Field(40, ge=1)
    """Training steps."""
    batch_size: int = Field(64, ge=1)
    """Images or sets in a step."""
    learning_rate: float = Field(0.02, gt=0)
    """Adam's peak rate, as a share of the size of a word's values. It warms up, and then falls along a cosine."""
    checkpoint_every: int = Field(10, ge=1)
    """Steps between checkpoints."""
