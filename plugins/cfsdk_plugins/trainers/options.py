"""The trainers' options. Reading them imports no torch."""

from typing import Literal

from pydantic import Field, NonNegativeInt

from cfsdk import Options


class LoraOptions(Options):
    incidental = ("chunk_size", "checkpoint_every", "workers")

    rank: int = Field(32, ge=1)
    """LoRA's r."""
    alpha: float = Field(32, gt=0)
    """LoRA's alpha. The update is scaled by alpha / rank."""
    towers: Literal["both", "vision", "text"] = "both"
    """Which towers adapt."""
    vision_layers: NonNegativeInt | Literal["all"] = 0
    """How many top layers of the vision tower adapt, besides its pooling head or projection. The manual's page on
    models says what the layers of each model are."""
    text_layers: NonNegativeInt | Literal["all"] = 1
    """How many top layers of the text tower adapt, besides its projection."""
    epochs: int = Field(10, ge=1)
    """Passes over the training sets. After a teacher's steps, only a third of them are made."""
    steps: int | None = Field(None, ge=1)
    """A number of steps, in place of `epochs`."""
    batch_size: int = Field(16, ge=1)
    """Sets in a step, over all processes together."""
    chunk_size: int | None = Field(None, ge=1)
    """Gradient caching: hold the activations of only so many images or captions at once. The gradients stay those of
    the whole batch, at the price of a second forward pass."""
    optimizer: Literal["adamw", "muon"] = "adamw"
    """`muon` makes each step of a matrix orthogonal. Under a strong anchor it learns in far fewer steps."""
    learning_rate: float = Field(1e-3, gt=0)
    """The peak rate. It rises over the warm-up, and then falls along a cosine."""
    warmup: float = Field(0.1, ge=0, le=1)
    """The share of the steps that the warm-up takes."""
    weight_decay: float = Field(0.0, ge=0)
    """The decoupled decay of the adapter. The bias and the loss's parameters have none."""
    max_grad_norm: float | None = Field(1.0, gt=0)
    """Clip the gradient to this norm."""
    anchor: float = Field(0.0, ge=0)
    """The weight of 1 - cosine to the untuned embeddings of images and captions, which limits forgetting. It
    needs a model that has embeddings."""
    score_anchor: float = Field(0.0, ge=0)
    """The weight of the squared change in the logits of replayed captions, over all training images. Unlike `anchor` it
    spends nothing on changes that no image would notice."""
    replay: float = Field(0.0, ge=0)
    """The weight of CLIP's loss on source photos with their own captions, which the anchor then covers too."""
    teacher_steps: int = Field(0, ge=0)
    """Steps before all others, in which the text tower copies a small teacher that has learnt places and negation from
    the sets. A SigLIP's image embeddings are first made to say where things are. 0 leaves out both."""
    teacher: float = Field(20.0, ge=0)
    """The weight of the squared distance of captions from the teacher's embeddings."""
    code_anchor: float = Field(200.0, ge=0)
    """The weight of the squared change in the images' code of places, which would drift into a memory of the photos."""
    rehearsal: float = Field(1.0, ge=0)
    """The weight of a small step on captions alone beside each step that follows `teacher_steps`."""
    own_captions: int = Field(5, ge=1)
    """How many of a source photo's own captions `replay` and `train_on: photos` use."""
    seed: int | None = Field(None, ge=0)
    """Seeds the adapter and the teacher in place of the run's seed, so that several models can share their sets."""
    train_on: Literal["sets", "retrieved", "edited", "captions", "photos"] = "sets"
    """For controls. `retrieved` leaves out the edited images, and `edited` the partners from other photos. `captions`
    leaves out both, so that only a false caption is left. `photos` is plain fine-tuning on the source photos and
    their own captions, for a loss that compares across the batch."""
    labels: Literal["computed", "diagonal"] = "computed"
    """`diagonal` takes caption i as true of image i alone, as the paper does, and ignores further captions."""
    precision: Literal["fp32", "bf16", "fp16", "auto"] = "fp32"
    """The precision of the adapted layers. `fp16` needs a GPU. `auto` is `bf16` where the hardware has it, and else
    `fp32`."""
    workers: NonNegativeInt | Literal["auto"] = "auto"
    """Processes that decode and preprocess the images of the coming steps. `auto` is 0 on a CPU, and on a GPU one for
    each spare core, up to 8."""
    checkpoint_every: int = Field(100, ge=1)
    """Steps between checkpoints."""

    @property
    def anchored(self) -> bool:
        """Whether training needs the untuned embeddings."""
        return bool(self.anchor or self.score_anchor)


class HeadOptions(Options):
    incidental = ("checkpoint_every",)

    steps: int = Field(1000, ge=1)
    """Steps of the optimiser."""
    batch_size: int = Field(32, ge=1)
    """Groups in a step. The kinds of fact take turns."""
    learning_rate: float = Field(4e-3, gt=0)
    """The peak rate of AdamW. It rises over a tenth of the steps, and then falls along a cosine."""
    weight_decay: float = Field(0.05, ge=0)
    """The decoupled decay of the head's weights."""
    pairs: int = Field(300, ge=1)
    """The most pairs of captions to take from the sets for one kind of fact. Each caption has to be encoded once."""
    partners: float = Field(0.85, ge=0, le=1)
    """The share of the groups in which a pair of captions gets images from other sets, whose scenes decide it."""
    noise: float = Field(0.25, ge=0, le=0.5)
    """How often idle words are added to a training caption, dropped or replaced, so that new wordings do no harm."""
    anchor: float = Field(0.4, ge=0)
    """The weight of keeping the head's output at zero on the photos' own captions, which limits forgetting."""
    replay: float = Field(0.4, ge=0)
    """The weight of preferring a photo's own caption to the same words with two of them swapped."""
    own_captions: int = Field(3, ge=1)
    """How many of a source photo's own captions `anchor`, `replay` and `train_on: photos` use."""
    seed: int | None = Field(None, ge=0)
    """Seeds the head and its groups in place of the run's seed, so that several heads can share their sets."""
    train_on: Literal["sets", "retrieved", "edited", "captions", "photos"] = "sets"
    """For controls. `retrieved` leaves out the edited images, and `edited` the partners from other photos. `captions`
    leaves out both, so that only a false caption is left. `photos` is plain fine-tuning on the source photos and
    their own captions, for a loss that compares across the batch."""
    checkpoint_every: int = Field(100, ge=1)
    """Steps between checkpoints."""
