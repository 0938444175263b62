"""The renderer `tiles` for cfsdk."""

from collections.abc import Iterator, Sequence

from PIL import Image, ImageOps

import cfsdk


class Tiles(cfsdk.Renderer):
    """Cuts two objects out by their boxes, and sets them side by side on grey. It needs no masks."""

    light = True

    class Options(cfsdk.Options):
        size: int = 448
        """The side of the square image, in pixels."""

    def offer(self, task: cfsdk.Task) -> Iterator[cfsdk.Canvas]:
        entities = task.scene.entities
        if task.sample.path is None or not all(entity.box for entity in entities):
            return
        # Nothing else may reach into a tile, or the scene would not list all that the image shows.
        alone = [e for e in entities if e.clear and not any(e.box.overlap(o.box) for o in entities if o is not e)]
        kinds = list({entity.name: entity for entity in alone}.values())
        if len(kinds) >= 2:
            places = (cfsdk.Box.around(x, 0.5, 0.42, 0.42) for x in (0.26, 0.74))
            tiles = [e.but(box=box, mask=None) for e, box in zip(task.rng.sample(kinds, 2), places, strict=True)]
            scene, ids = cfsdk.Scene(entities=tiles, complete=task.scene.complete), [tile.id for tile in tiles]
            yield cfsdk.Canvas(scene=scene, operations={"move": ids, "remove": ids})

    def render(self, canvas: cfsdk.Canvas, scenes: Sequence[cfsdk.Scene], task: cfsdk.Task) -> list[cfsdk.Drawing]:
        photo, drawings = task.sample.open(), []
        for scene in scenes:
            image = Image.new("RGB", (self.options.size,) * 2, "grey")
            for entity in scene.entities:
                left, top, right, bottom = entity.box.pixels(image.size)
                piece = photo.crop(task.scene.entity(entity.id).box.pixels(photo.size))
                image.paste(ImageOps.pad(piece, (right - left, bottom - top), color="grey"), (left, top))
            drawings.append(cfsdk.Drawing(image, scene, (task.sample.credit,)))
        return drawings


@cfsdk.hookimpl
def cfsdk_plugins() -> list[cfsdk.PluginRecord]:
    return [cfsdk.PluginRecord("renderer", "tiles", Tiles, "Two objects' boxes, side by side on grey.")]
