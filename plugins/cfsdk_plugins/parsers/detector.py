"""A parser for photos without annotations."""

from functools import cached_property

from PIL import Image
from pydantic import Field

from cfsdk import Parser, Sample, Scene, Skip
from cfsdk_plugins.models.detr import Detr, DetrOptions
from cfsdk_plugins.models.pretrained import WithPretrained
from cfsdk_plugins.parsers.rules import Rules


class Detector(WithPretrained, Parser):
    """Takes entities from DETR, and lets the captions and the pixels confirm and describe them as `rules` does.

    Any annotations are ignored. Its scenes have boxes and no masks.
    """

    class Options(Rules.Options, DetrOptions):
        threshold: float = Field(0.9, ge=0, le=1)
        """The least score at which a caption may name a thing."""
        doubt: float = Field(0.1, ge=0, le=1)
        """The least score at which a thing may be there. It then stops "there is none" and counts from being known."""
        exhaustive: bool = True
        """Take a class that is neither detected nor named in a caption to be absent. If not, few claims are false."""

    options: Options

    @cached_property
    def _model(self) -> Detr:
        return Detr(self.options, self.context)

    def parse(self, sample: Sample, image: Image.Image | None) -> Scene:
        if image is None:
            raise Skip("no photo: the parser `detector` needs one; use `rules` for a source that has none")
        found = self._model.detect(image)
        if not found.entities:
            raise Skip(f"no entities: the detector finds none of its {len(found.complete)} classes in {sample.path}")
        scene = Rules(self.options).parse(sample.but(scene=found), image)
        return scene if self.options.exhaustive else scene.but(complete=frozenset())
