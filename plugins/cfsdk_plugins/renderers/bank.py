"""The cut-outs and backgrounds of one split, on disk."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel

from cfsdk import Credit, Entity, Sample, Scene
from cfsdk_plugins.domain import colours, nouns
from cfsdk_plugins.renderers.cutouts import CutoutRules, empty_square, flaw, passengers
from cfsdk_plugins.renderers.pixels import footprint, photo_pixels

_WORKING_SIDE = 1024
_LEAST_BACKGROUND = 120


class Patch(BaseModel):
    """A stored piece of a photo, with its mean colour."""

    file: str
    credit: Credit
    tone: tuple[float, ...]


class Cutout(Patch):
    """An object. Its entity has no place, and the file as its `look`."""

    entity: Entity
    size: tuple[int, int]
    paintable: bool


class Background(Patch):
    """A square without objects of the `complete` categories."""

    complete: list[str]


class _Index(BaseModel):
    cutouts: list[Cutout] = []
    backgrounds: list[Background] = []


def fill(photos: Iterable[tuple[Sample, Scene]], folder: Path, rules: CutoutRules) -> str:
    """Store what can be reused of these photos, and return a line that says how much that was."""
    index, flaws = _Index(), Counter[str]()
    for sample, scene in photos:
        if sample.path is None:
            continue
        pixels = photo_pixels(sample, _WORKING_SIDE)
        for entity in (entity for entity in scene.entities if entity.mask):
            if problem := flaw(entity, scene, pixels, rules):
                flaws[problem] += 1
                continue
            mask, file = footprint(entity, pixels.shape), f"cutout-{len(index.cutouts)}.png"
            left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
            rgba = np.dstack([pixels, mask.astype(np.uint8) * 255])[top : top + height, left : left + width]
            _store(rgba, folder / file)
            carried = passengers(entity, scene, pixels.shape)
            doubts = {*entity.resembles, *carried, *(other for name in carried for other in nouns.lookalikes(name))}
            cutout = Cutout(
                file=file,
                credit=sample.credit,
                tone=pixels[mask].mean(axis=0).tolist(),
                entity=entity.but(box=None, mask=None, look=file, resembles=tuple(sorted(doubts - {entity.name}))),
                size=(width, height),
                paintable=colours.can_repaint(pixels, mask, entity, scene),
            )
            index.cutouts.append(cutout)
        if (square := empty_square(scene, pixels, _LEAST_BACKGROUND)) is not None:
            file, tone = f"background-{len(index.backgrounds)}.png", square.mean(axis=(0, 1)).tolist()
            _store(square, folder / file)
            index.backgrounds.append(
                Background(file=file, credit=sample.credit, tone=tone, complete=sorted(scene.complete))
            )
    (folder / "index.json").write_text(index.model_dump_json(), encoding="utf-8")
    rejected = ", ".join(f"{count} {problem}" for problem, count in flaws.most_common()) or "none"
    return f"{len(index.cutouts)} cut-outs and {len(index.backgrounds)} backgrounds (masks rejected: {rejected})"


def _store(pixels: NDArray[np.uint8], file: Path) -> None:
    """A patch is read many times. Compressing would save two fifths of the space, and treble the time of that."""
    Image.fromarray(pixels).save(file, compress_level=0)


class Bank:
    """Reads what `fill` stored."""

    def __init__(self, folder: Path) -> None:
        index = _Index.model_validate_json((folder / "index.json").read_bytes())
        self._folder = folder
        self.backgrounds = {background.file: background for background in index.backgrounds}
        self.cutouts = {cutout.file: cutout for cutout in index.cutouts}
        self.by_origin = {(cutout.credit.id, cutout.entity.id): cutout for cutout in index.cutouts}
        self.by_name: dict[str, list[Cutout]] = defaultdict(list)
        for cutout in index.cutouts:
            self.by_name[cutout.entity.name].append(cutout)

    def open(self, patch: Patch) -> Image.Image:
        with Image.open(self._folder / patch.file) as image:
            return image.copy()


open_bank = lru_cache(maxsize=4)(Bank)  # Two splits, for each of the two renderers that a mix may hold.
