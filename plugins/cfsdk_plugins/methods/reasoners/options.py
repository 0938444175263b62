"""The options of the model `symbolic`. Reading them imports no torch."""

from pydantic import Field

from cfsdk.kit import Detector
from cfsdk_plugins.models.options import RerankerOptions


class DetectorOptions(Detector.Options):
    doubt: float = Field(0, ge=0, le=0)
    """It is always 0, as every detection counts by its confidence."""


class SymbolicOptions(RerankerOptions):
    detector: DetectorOptions = DetectorOptions()
    """The DETR model that finds the things. A thing whose score is `threshold` counts as half there."""
    weight: float = Field(0.5, gt=0)
    """How much more a true claim scores than a false one. The base model's cosine decides the rest."""
