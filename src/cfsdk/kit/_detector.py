"""Finding objects with DETR."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from more_itertools import map_reduce
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field

from cfsdk import Box, Entity, Scene, UserError
from cfsdk.kit import nouns
from cfsdk.kit._models.options import CheckpointName, CheckpointOptions, DoubtOptions
from cfsdk.kit._models.pretrained import Pretrained
from cfsdk.kit.layout import coincide

if TYPE_CHECKING:
    from torch import Tensor

# COCO numbered these but never annotated them, so a detector that was trained on it lists them and never finds one.
_NEVER_ANNOTATED = nouns.words("street sign, hat, shoe, eye glasses, plate, mirror, window, desk, door, blender")
_OTHER_SPELLINGS = {"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch", "tvmonitor": "tv"}
_SPELLINGS = {name.replace(" ", ""): name for name in nouns.COCO_NAMES} | _OTHER_SPELLINGS
_SAME_OBJECT = 0.7  # Boxes whose intersection over union is greater are one object, found twice.
_PART = 0.85  # The share of the smaller box that must lie in the other for the two to be nested.


class Detector(Pretrained):
    """A DETR model. It turns an image into a scene whose complete categories are its classes."""

    model_types = ("detr",)
    family = "a DETR object detector; OWL-ViT is for the parser `open-vocabulary`"
    auto_class = "AutoModelForObjectDetection"

    class Options(DoubtOptions, CheckpointOptions):
        """For a plugin's options to extend."""

        checkpoint: CheckpointName = "facebook/detr-resnet-50"
        """A DETR checkpoint: a Hugging Face hub id, or a folder."""
        threshold: float = Field(0.8, ge=0, le=1)
        """The least score at which a thing is surely there."""
        doubt: float = Field(0.7, ge=0, le=1)
        """The least score at which a thing may be there. It then stops "there is none" and counts from being known."""
        size: int = Field(512, ge=32)
        """The shorter side at which an image is searched, in pixels. 800 finds smaller things, in thrice the time."""

    options: Options

    def check(self) -> None:
        super().check()
        if not self.classes:
            raise UserError(f'{self.checkpoint.name} names no classes. Give their names in config.json\'s "id2label".')

    @cached_property
    def classes(self) -> dict[int, str]:
        """The names of what it can find, by class index, in COCO's spelling."""
        names = {}
        for index, label in (self.checkpoint.config.get("id2label") or {}).items():
            name = " ".join(str(label).replace("_", " ").lower().split())
            if name != "n/a" and not name.startswith("label "):  # The latter is transformers' placeholder.
                names[int(index)] = _SPELLINGS.get(name.replace(" ", ""), name)
        if set(nouns.COCO_NAMES) <= set(names.values()):
            return {index: name for index, name in names.items() if name not in _NEVER_ANNOTATED}
        return names

    def detect(self, image: Image.Image) -> Scene:
        """Return what the image shows. What is in doubt is listed as unclear, so that claims about it are unknown."""
        return self.detect_all([image])[0]

    def detect_all(self, images: Sequence[Image.Image]) -> list[Scene]:
        """The same for some images. Those of one size share a pass; padding the others would change what is found."""
        scenes, complete = {}, frozenset(self.classes.values())
        for (width, height), places in map_reduce(range(len(images)), lambda place: images[place].size).items():
            for place, outputs in zip(places, self.outputs([images[place] for place in places]), strict=True):
                entities = self.entities(outputs[:, 4:], outputs[:, :4], self.classes, self.options)
                scenes[place] = Scene(entities=entities, complete=complete, aspect=width / height)
        return [scenes[place] for place in range(len(images))]

    @staticmethod
    def entities(
        scores: NDArray[Any], boxes: NDArray[Any], classes: dict[int, str], options: DoubtOptions
    ) -> tuple[Entity, ...]:
        """Make entities of any detector's outputs, the surest first. A query torn between two classes gives both.

        Args:
            scores: (queries, classes) probabilities.
            boxes: (queries, 4): centre, width and height, in fractions of the image.
            classes: The names of the columns of `scores` that count.
            options: The two thresholds.
        """
        possible = np.argwhere(scores >= options.doubt).tolist()
        found = [(scores[query, column], query, classes[column]) for query, column in possible if column in classes]
        entities: list[Entity] = []
        for score, query, name in sorted(found, reverse=True):
            centre, size = boxes[query, :2].astype(float), boxes[query, 2:].astype(float)
            x0, y0, x1, y1 = np.r_[centre - size / 2, centre + size / 2].clip(0, 1).round(5).tolist()
            box = Box(x0=x0, y0=y0, x1=x1, y1=y1)
            alike = {name, *nouns.lookalikes(name)}
            surer = [(entity.name, entity.box) for entity in entities if entity.box and entity.name in alike]
            twins = {kind for kind, other in surer if coincide(box, other, _SAME_OBJECT)}
            if box.area > 0 and name not in twins:
                # It may be a part of a surer one of its class, or a couch that was found as a bed as well.
                nested = any(kind == name and box.overlap(b) > _PART * min(box.area, b.area) for kind, b in surer)
                clear = bool(score >= options.threshold) and not nested and not twins
                entities.append(Entity(id=str(len(entities)), name=name, box=box, clear=clear))
        return tuple(entities)

    def outputs(self, images: Sequence[Image.Image]) -> NDArray[Any]:
        """Return (images, queries, values): a box's centre, width and height, and then each class's probability.

        The images must be of one size.
        """
        import torch

        def run(rows: list[int]) -> "Tensor":
            model, processor = self.loaded
            size = {"shortest_edge": self.options.size, "longest_edge": self.options.size * 5 // 3}
            some = [images[row] for row in rows]
            inputs = processor(images=some, size=size, return_tensors="pt", input_data_format="channels_last")
            found = model(**inputs.to(model.device))
            return torch.cat([found.pred_boxes, found.logits.softmax(dim=-1)], dim=-1)

        keys = [str(image.size).encode() + image.tobytes() for image in images]
        return self.stored(f"objects-{self.options.size}", keys, run, len(keys)).numpy()
