"""The options of the model `symbolic`. Reading them imports no torch."""

from pydantic import Field

from cfsdk.kit import Detector
from cfsdk_plugins.models.options import RerankerOptions


class SymbolicOptions(RerankerOptions):
    detector: Detector.Options = Detector.Options()
    """The DETR model that finds the things. A thing whose score is `threshold` counts as half there."""
    weight: float = Field(0.5, gt=0)
    """How much more a true claim scores than a false one. The base model's cosine decides the rest."""
