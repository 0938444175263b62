"""The models' options."""

import os
from pathlib import Path

from pydantic import Field, field_validator

from cfsdk import Options


class TransformersOptions(Options):
    checkpoint: str = Field("google/siglip-base-patch16-224", min_length=1)
    """A Hugging Face hub id, or a folder."""
    revision: str | None = None
    """A branch, tag or commit of the hub repository."""
    allow_pickle: bool = False
    """Accept `pytorch_model.bin` where there are no safetensors. It is read with torch's weights-only loader."""
    batch_size: int = Field(16, ge=1)
    """How many images or texts go through the frozen layers at once."""

    @field_validator("checkpoint")
    @classmethod
    def _absolute(cls, checkpoint: str) -> str:
        folder = Path(os.path.expanduser(checkpoint))  # noqa: PTH111 - the method raises for an unknown user.
        return str(folder.resolve()) if folder.exists() else checkpoint
