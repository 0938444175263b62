"""Compare the reasoners on shapes, with some combinations of colour and shape kept out of training.

Usage: python benchmarks/withheld.py OUT [--scenes 200] [--checkpoint NAME]

It writes an ablation for each sense of "withheld": OUT/named and OUT/seen. DETR knows no shapes, so the symbolic rows
find them with a classifier of their own, which is fitted to drawn shapes as NS-VQA's is.
"""

import argparse
from functools import cached_property
from itertools import product
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image
from scipy import ndimage
from sklearn.neural_network import MLPClassifier

import cfsdk
from cfsdk import Box, Canvas, Sample, Scene, Task
from cfsdk.kit import colours
from cfsdk.kit.shapes import OUTLINES, random_shape
from cfsdk_plugins.methods.reasoners.execution import SoftScene
from cfsdk_plugins.methods.reasoners.options import SymbolicOptions
from cfsdk_plugins.methods.reasoners.symbolic import Symbolic, colours_in
from cfsdk_plugins.models.patches import PatchHead

# As in CLEVR-CoGenT, two shapes share no colour in training, and the others come in all colours.
WITHHELD = ["red square", "yellow square", "blue circle", "green circle", "purple circle"]
LEAST_PIXELS = 100


class SeesShapes(Symbolic):
    class Options(SymbolicOptions):
        unseen: list[str] = []  # noqa: RUF012
        colour_blind: bool = False

    names, export_format = tuple(sorted(OUTLINES)), "sees-shapes"

    def blobs(self, image: Image.Image) -> list[tuple[Box, np.ndarray]]:
        """Return each shape's box, and its crop as the classifier sees it."""
        vivid, found = np.ptp(np.asarray(image), axis=2) > 60, []
        for rows, columns in ndimage.find_objects(ndimage.label(vivid)[0]):
            if vivid[rows, columns].sum() >= LEAST_PIXELS:
                corners = columns.start, rows.start, columns.stop, rows.stop
                seen = Image.fromarray(vivid).convert("L") if self.options.colour_blind else image
                x0, y0, x1, y1 = np.divide(corners, image.size * 2).tolist()
                found.append((Box(x0=x0, y0=y0, x1=x1, y1=y1), np.ravel(seen.crop(corners).resize((16, 16))) / 255))
        return found

    @cached_property
    def classifier(self) -> MLPClassifier:
        renderer, rng, crops, labels = self.context.create("renderer", "shapes"), Random(0), [], []
        for name, colour, _ in product(OUTLINES, colours.PAINTS, range(20)):
            if f"{colour} {name}" not in self.options.unseen:
                scene = Scene(entities=(random_shape(rng, "0", name, colour),))
                task = Task(Sample(id=""), scene, rng, Path())
                (drawing,) = renderer.render(Canvas(scene=scene, operations={}), [scene], task)
                crops.append(self.blobs(drawing.image)[0][1])
                labels.append(name)
        return MLPClassifier(random_state=0, max_iter=500).fit(crops, labels)

    def perceive(self, image: Image.Image) -> SoftScene:
        boxes, crops = zip(*self.blobs(image), strict=True)
        painted = np.array([colours_in(image, box) for box in boxes])
        painted[:, [name not in colours.PAINTS for name in colours.NAMES]] = 0  # The background is no shape's colour.
        centres = np.array([box.centre for box in boxes])
        return SoftScene(self.names, self.classifier.predict_proba(crops), centres, painted / painted.max(1)[:, None])


class Plugins:
    @cfsdk.hookimpl
    def cfsdk_plugins(self) -> list[cfsdk.PluginRecord]:
        return [cfsdk.PluginRecord("model", "sees-shapes", SeesShapes)]


def compare(never: str, given: argparse.Namespace) -> None:
    def model(name: str, **options: object) -> dict[str, object]:
        return {"name": name, "checkpoint": given.checkpoint, **options}

    # Partners bring captions in which other things are named, and those could name what is withheld.
    head = {"name": "head", "steps": 500, "partners": 0}
    symbolic = model("sees-shapes", unseen=WITHHELD if never == "seen" else [])
    rows = {
        "LoRA": {"model": model("transformers"), "trainer.epochs": 20},
        "grounded": {"model": model("grounded"), "trainer": head},
        "film": {"model": model("film"), "trainer": head},
        "modules": {"model": model("modules"), "trainer": head | {"learning_rate": 0.02}},
        "symbolic": {"model": symbolic, "trainer": "none"},
        "symbolic, blind to colour": {"model": symbolic | {"colour_blind": True}, "trainer": "none"},
    }
    config = {
        "data": {"limit": given.scenes, "shapes": list(OUTLINES)},
        "sets": {"heldout": 0},
        "variators": [{"name": "attribute", "share": 3}, "position", "count", "negation"],
        "filters": [{"name": "withhold", "combinations": WITHHELD, "never": never}],
        "evaluators": [{"name": "axes", "data": "shapes", "groups": 0, "withheld": WITHHELD}],
    }
    show = ["axes/binding", "axes/binding-withheld", "axes"]
    result = cfsdk.Pipeline.ablate(config, rows=rows, show=show, out=given.out / never, plugins=[Plugins()])
    if result["failed"]:
        raise SystemExit(str(result["failed"]))
    print((given.out / never / "table.md").read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("out", type=Path)
    parser.add_argument("--scenes", type=int, default=200)
    parser.add_argument("--checkpoint", default="google/siglip2-base-patch16-224")
    arguments = parser.parse_args()
    # Most captions of shapes have a colour, so colours are no keywords, and a head would leave "a red star" alone.
    PatchHead.heeds = lambda self, words: True
    for sense in ("named", "seen"):
        compare(sense, arguments)
