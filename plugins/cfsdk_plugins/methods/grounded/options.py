"""The options of the model `grounded`. Reading them imports no torch."""

from typing import Literal

from cfsdk_plugins.models.options import RerankerOptions


class GroundedOptions(RerankerOptions):
    head: Literal["gru", "transformer"] = "gru"
    """The reader, which goes over a caption and decides what each word asks of the image."""
