"""The options of the trainer `grpo`. Reading them imports no torch."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from cfsdk import Options


class GrpoOptions(Options):
    incidental = ("checkpoint_every",)

    rewards: list[str | dict[str, Any]] = Field(["answer", "format", "evidence"], min_length=1)
    """The rewards, each a name or a name with options. Their sum counts, each times its `weight` (1)."""
    rank: int = Field(16, ge=1)
    """LoRA's r."""
    alpha: float = Field(32, gt=0)
    """LoRA's alpha."""
    text_layers: PositiveInt | Literal["all"] = "all"
    """How many top layers of the language model adapt. The vision tower is frozen."""
    supervised_steps: NonNegativeInt | Literal["one pass"] = 100
    """Supervised steps on right replies, which teach the form. They come first. `one pass` shows each set once."""
    supervised_rate: float = Field(1e-3, gt=0)
    """Their peak rate."""
    supervised_batch_size: PositiveInt | None = None
    """Sets in a supervised step. By default it is twice `batch_size`."""
    plain_questions: int = Field(0, ge=0)
    """Further questions about each image of a supervised step. They are taught with the untuned model's answers."""
    replay: int = Field(0, ge=0)
    """Annotated training photos that join each supervised step, with up to three such questions each."""
    steps: int = Field(60, ge=0)
    """Steps of GRPO."""
    learning_rate: float = Field(1e-4, gt=0)
    """Their peak rate."""
    batch_size: int = Field(1, ge=1)
    """Sets in a step of GRPO."""
    group_size: int = Field(4, ge=2)
    """Replies that are drawn for each image, and compared with each other."""
    temperature: float = Field(1.0, gt=0)
    """The temperature that they are drawn at."""
    checkpoint_every: int = Field(10, ge=1)
    """Steps between checkpoints."""
