"""Blending real cut-outs onto real backgrounds."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, ImageFilter, ImageOps
from pydantic import Field

from cfsdk import Box, Canvas, Credit, Drawing, Entity, Renderer, Sample, Scene, Skip, Task
from cfsdk_plugins.domain.layout import box_of
from cfsdk_plugins.renderers import collage
from cfsdk_plugins.renderers.bank import Bank, fill
from cfsdk_plugins.renderers.cutouts import CutoutRules
from cfsdk_plugins.renderers.pixels import photo_pixels, recoloured

_open_bank = lru_cache(maxsize=2)(Bank)


class Stitch(Renderer):
    """Rebuilds a scene from cut-outs on an empty patch of a photo, or pastes new things into the photo itself."""

    class Options(CutoutRules):
        size: int = Field(448, ge=32, le=2048)
        """The longest side of a stored image, in pixels."""
        backgrounds: tuple[Literal["empty", "photo"], ...] = Field(("empty", "photo"), min_length=1)
        """What to paste on. An `empty` patch allows every edit; the `photo` itself allows only additions."""

    options: Options

    def prepare(self, photos: Iterable[tuple[Sample, Scene]], folder: Path) -> None:
        self.context.progress.note(f"stitch: {fill(photos, folder, self.options)}")

    def offer(self, task: Task) -> Iterator[Canvas]:
        if task.sample.path is None:
            return
        bank, options = _open_bank(task.prepared), self.options
        parts = collage.cast(task, bank)
        rebuilt = collage.collage(parts, bank, options.size, task.rng) if "empty" in options.backgrounds else None
        photo = collage.in_place(task, bank, options.size) if "photo" in options.backgrounds else None
        # A lone stand-in keeps next to nothing of the photo, so it is the last resort.
        faithful = len(parts) > 1 or any(cutout.credit.id == task.sample.id for _, cutout in parts)
        yield from filter(None, (rebuilt, photo) if faithful else (photo, rebuilt))

    def render(self, canvas: Canvas, scenes: Sequence[Scene], task: Task) -> list[Drawing | Skip]:
        bank, side = _open_bank(task.prepared), self.options.size
        credits = [task.sample.credit]
        if "background" in canvas.recipe:
            patch = bank.backgrounds[str(canvas.recipe["background"])]
            background = bank.open(patch).resize((side, side), Image.Resampling.BICUBIC)
            credits.append(patch.credit)
        else:
            background = Image.fromarray(photo_pixels(task.sample, side))
        # The edge differs from set to set, so that no one artefact is learnt, and never within a set.
        feather = task.rng.uniform(0.5, 1.3)
        asked = [(entity.look, entity.attributes) for scene in scenes for entity in scene.entities if entity.look]
        painted = {look for look, attributes in asked if attributes != bank.cutouts[look].entity.attributes}
        drawings: list[Drawing | Skip] = []
        for scene in scenes:
            try:
                drawings.append(_draw(scene, background.copy(), credits, bank, painted, feather))
            except Skip as skip:
                drawings.append(skip)
        return drawings


def _draw(
    scene: Scene, image: Image.Image, credits: list[Credit], bank: Bank, painted: set[str], feather: float
) -> Drawing:
    drawn: list[Entity] = []
    for entity in scene.entities:
        if entity.look:
            cutout = bank.cutouts[entity.look]
            piece = bank.open(cutout)
            rgb, alpha = piece.convert("RGB"), piece.getchannel("A")
            if entity.look in painted:
                old, new = cutout.entity.attributes["colour"], entity.attributes["colour"]
                rgb = Image.fromarray(recoloured(np.asarray(rgb), np.asarray(alpha) > 0, old, new))
            entity = entity.but(box=_paste(image, rgb, alpha, box_of(entity), feather))
            credits = [*credits, cutout.credit]
        drawn.append(entity)
    for top in (entity for entity in drawn if entity.look):
        for other in (entity for entity in drawn if entity is not top and entity.clear and entity.box):
            if box_of(top).overlap(box_of(other)) > 0.05 * box_of(other).area:
                raise Skip(f"overlap: the {top.name} would cover the {other.name}")
    return Drawing(image, scene.but(entities=tuple(drawn)), tuple(dict.fromkeys(credits)))


def _paste(image: Image.Image, rgb: Image.Image, alpha: Image.Image, box: Box, feather: float) -> Box:
    """Blend a cut-out into a box without stretching it, and return the box that it really fills."""
    left, top, right, bottom = box.pixels(image.size)
    if min(left, top) < 0 or right > image.width or bottom > image.height or min(right - left, bottom - top) < 4:
        raise Skip("no room: a cut-out's box is too small, or leaves the frame")
    rgb = ImageOps.contain(rgb, (right - left, bottom - top), Image.Resampling.LANCZOS)
    # Shrinking the mask first keeps the old background from showing as a halo.
    alpha = ImageOps.expand(alpha.resize(rgb.size, Image.Resampling.BILINEAR), 4)
    alpha = ImageOps.crop(alpha.filter(ImageFilter.MinFilter(3)).filter(ImageFilter.GaussianBlur(feather)), 4)
    left, top = (left + right - rgb.width) // 2, (top + bottom - rgb.height) // 2
    image.paste(rgb, (left, top), alpha)
    width, height = image.size
    return Box(x0=left / width, y0=top / height, x1=(left + rgb.width) / width, y1=(top + rgb.height) / height)
