"""The model `symbolic`, after NS-VQA (arXiv 1810.02338)."""

import json
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property, lru_cache
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.special import expit, logit
from torch import Tensor

from cfsdk import Adaptation, Block, Box, Claim, Photo, Scores, Term, Thing, UserError
from cfsdk.kit import AdaptableModel, Checkpoint, Detector, colours, layout, wording
from cfsdk_plugins.methods.reasoners.execution import SoftScene
from cfsdk_plugins.methods.reasoners.options import SymbolicOptions
from cfsdk_plugins.methods.reasoners.parsing import parse
from cfsdk_plugins.models.dual_encoder import DualEncoder
from cfsdk_plugins.models.options import TransformersOptions
from cfsdk_plugins.trainers.renaming import things_in

_LEAST = 0.05  # A query with no class above this score holds nothing.
_SAME_OBJECT = 0.7  # The intersection over union above which two boxes of one class are one thing.
_KEPT_SCENES = 2048
_TRACED = 5  # A trace lists so many of the best matches of a noun.


class Symbolic(DualEncoder):
    """A dual encoder's cosine, plus the truth of the caption's claim in the scene that a detector sees.

    For another detector, override `names` and `perceive`, and set `export_format` to the new plugin's name.
    """

    Options = SymbolicOptions
    options: SymbolicOptions
    abilities = ("ready-made weights",)
    export_format = "symbolic"

    @cached_property
    def detector(self) -> Detector:
        return Detector(self.options.detector, self.context)

    @cached_property
    def names(self) -> Sequence[str]:
        """The categories that it can find."""
        return list(dict.fromkeys(self.detector.classes.values()))

    def perceive(self, image: Image.Image) -> SoftScene:
        """Return the things that may be in an image."""
        (outputs,), classes = self.detector.outputs([image]), self.detector.classes
        scores = outputs[:, 4:][:, list(classes)] @ np.equal.outer(list(classes.values()), list(self.names))
        kept: dict[int, Box] = {}
        for query in np.argsort(-scores.max(1))[: (scores.max(1) > _LEAST).sum()]:
            box = Box.around(*outputs[query, :4].tolist())
            alike = (other for row, other in kept.items() if scores[row].argmax() == scores[query].argmax())
            if not any(layout.coincide(box, other, _SAME_OBJECT) for other in alike):
                kept[query] = box
        # DETR is overconfident, so its odds are shifted until `threshold` is an even chance.
        odds = logit(scores[list(kept)].clip(1e-6, 1 - 1e-6)) - logit(
            np.clip(self.options.detector.threshold, 0.01, 0.99)
        )
        painted = np.reshape([colours_in(image, box) for box in kept.values()], (len(kept), len(colours.NAMES)))
        return SoftScene(self.names, expit(odds), outputs[list(kept), :2], painted)

    @cached_property
    def _scene(self) -> Any:
        return lru_cache(_KEPT_SCENES)(lambda image: self.perceive(Photo(image).open()))

    def index_images(self, images: Sequence[bytes]) -> Tensor:
        """Detect too, so that the work is done once, under the index's progress bar, and not at each query."""
        for image in images:
            self._scene(image)
        return super().index_images(images)

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.names)

    def _claim(self, text: str) -> Claim | None:
        return parse(text, self._known)

    def falls_back(self, text: str) -> bool:
        return self._claim(text) is None

    def read(self, text: str) -> tuple[Hashable, bool]:
        return text, super().read(text)[1]

    def score(self, blocks: Sequence[Block]) -> Scores:
        base = AdaptableModel.score(self, blocks)
        answers = [
            cosines + cosines.new_tensor([[self._added(image, text) for text in block.texts] for image in block.images])
            for block, cosines in zip(blocks, base.blocks, strict=True)
        ]
        return Scores(answers, base.images, base.texts, base.image_features, base.text_features)

    def _added(self, image: bytes, text: str) -> float:
        """A caption that is not understood is as likely true as false, so it adds nothing."""
        if (claim := self._claim(text)) is None:
            return 0.0
        return self.options.weight * (prod(map(self._scene(image).truth, claim.terms)) - 0.5)

    def trace(self, image: str | Path | bytes, text: str) -> str:
        """Return, in lines to print, what a caption was read as, and how true each part is of an image file."""
        if (claim := self._claim(text)) is None:
            return "not understood: the score is the base model's"
        scene, lines = self._scene(Photo(image if isinstance(image, bytes) else Path(image)).read()), []
        for term in claim.terms:
            lines.append(f"{_call(term)} = {scene.truth(term):.2f}")
            for thing in things_in([term]):
                fits = sorted(zip(scene.find(thing), scene.centres.tolist(), strict=True), reverse=True)[:_TRACED]
                seen = [f"{fit:.2f} at ({x:.2f}, {y:.2f})" for fit, (x, y) in fits if fit >= _LEAST]
                lines.append(f"  {wording.noun(thing)}: {', '.join(seen) or 'none found'}")
        return "\n".join([*lines, f"all together = {prod(map(scene.truth, claim.terms)):.2f}"])

    @property
    def shortlist(self) -> int:
        return self.options.shortlist

    @property
    def checkpoints(self) -> list[Checkpoint]:
        return [self.checkpoint, *(detector.checkpoint for detector in self._detectors)]

    @property
    def _detectors(self) -> list[Detector]:
        return [self.detector] if type(self).perceive is Symbolic.perceive else []

    def check(self) -> None:
        super().check()
        for detector in self._detectors:
            detector.check()

    def fetch(self) -> None:
        super().fetch()
        for detector in self._detectors:
            detector.checkpoint.folder  # noqa: B018 - downloads.

    def unload(self) -> None:
        super().unload()
        self.detector.unload()
        vars(self).pop("_scene", None)

    def expect(self, adaptation: Adaptation) -> None:
        if (adaptation.vision, adaptation.text) != (None, None):
            raise UserError("the model `symbolic` has nothing to train. Set the trainer to `none`.")

    def write_adapter(self, folder: Path) -> dict[str, Any]:
        return {}

    def read_adapter(self, folder: Path, notes: Mapping[str, Any]) -> None:
        if notes.keys() - {"version", "base"}:
            raise UserError(f"{folder} holds trained weights. Load it into the model that its run's config.yaml names.")

    def write(self, folder: Path) -> None:
        super().write(folder)
        own = self.options.model_dump(mode="json", exclude=set(TransformersOptions.model_fields))
        (folder / "cfsdk_model.json").write_text(json.dumps({"name": self.export_format, **own}))

    def preprocessing(self) -> dict[str, str]:
        loading = "`cfsdk.load` reads this folder, and fetches the detector. transformers alone loads the base model."
        return super().preprocessing() | {"Loading": loading}


def colours_in(image: Image.Image, box: Box) -> NDArray[Any]:
    """Return how much of a box's middle has each of `colours.NAMES`, as a share of its commonest colour."""
    middle = Box.around(*box.centre, 0.8 * box.width, 0.8 * box.height)
    left, top, right, bottom = middle.pixels(image.size)
    pixels = np.asarray(image.crop((left, top, max(right, left + 1), max(bottom, top + 1))).resize((24, 24), 0))
    shares = np.array([colours.share(pixels, np.ones((24, 24), bool), name) for name in colours.NAMES])
    return np.asarray(shares / max(shares.max(), 0.1))


def _call(term: Term) -> str:
    parts = term.model_dump(exclude={"term", "one_way"})
    said = (wording.noun(part) if isinstance(part := getattr(term, key), Thing) else str(part) for key in parts)
    return f"{term.term}({', '.join(said)})"
