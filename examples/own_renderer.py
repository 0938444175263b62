"""Make sets with a renderer of your own: python own_renderer.py path/to/coco"""

import sys
from collections.abc import Sequence

from PIL import ImageOps

import cfsdk


class Mirror(cfsdk.Renderer):
    """Draws the photo, or its mirror image."""

    operations = ("mirror",)

    def render(self, canvas: cfsdk.Canvas, scenes: Sequence[cfsdk.Scene], task: cfsdk.Task) -> list[cfsdk.Drawing]:
        photo, credits = task.sample.open(), (task.sample.credit,)
        return [cfsdk.Drawing(ImageOps.mirror(photo) if scene.flipped else photo, scene, credits) for scene in scenes]


if __name__ == "__main__":
    run = cfsdk.Pipeline(data=sys.argv[1], limit=60, renderer=Mirror(), filters=[], out="runs/mirror").generate()
    print(run.report())
