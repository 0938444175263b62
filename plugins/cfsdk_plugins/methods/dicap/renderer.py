"""The renderer `dicap`."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from random import Random
from typing import cast

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save
from torch import Tensor

from cfsdk import Canvas, Drawing, Renderer, Sample, Scene, Skip, Task, UserError
from cfsdk.kit import DiffusersCheckpoint
from cfsdk_plugins.methods.dicap import classifier, prototypes
from cfsdk_plugins.methods.dicap.denoiser import Denoiser
from cfsdk_plugins.methods.dicap.options import GuidanceOptions
from cfsdk_plugins.methods.dicap.variator import class_caption

_PIPELINES = ("DDPMPipeline", "DDIMPipeline", "LDMPipeline", "StableDiffusionPipeline")

_VIEWS = 2
_AWAY = 0.5  # The weight of leaving the own class, beside that of nearing the target.

_Head = Callable[[Tensor], Tensor]


def bytes_of(image: Image.Image, size: tuple[int, int]) -> Tensor:
    """Return an image as (1, 3, height, width) bytes, squashed to a size."""
    return torch.from_numpy(np.array(image.resize(size, Image.Resampling.BICUBIC))).permute(2, 0, 1)[None]


def picture_of(pixels: Tensor) -> Image.Image:
    return Image.fromarray((pixels[0] * 255).round().byte().permute(1, 2, 0).cpu().numpy())


def _own(scene: Scene) -> str | None:
    """Return the caption of a scene's class, if there are other classes to go toward."""
    return class_caption(scene) if len(scene.statements) > 1 else None


class DiCap(Renderer):
    """Draws an image of the source `classes` as the likeliest of the other classes.

    That the result has left its class is only its own classifier's view, so the scene is marked as requested.
    """

    Options = GuidanceOptions
    options: GuidanceOptions

    @property
    def needs_model(self) -> bool:  # type: ignore[override]
        return self.options.classifier == "model"

    @cached_property
    def _checkpoint(self) -> DiffusersCheckpoint:
        options = self.options
        return DiffusersCheckpoint(options.checkpoint, options.revision, options.allow_pickle, options.variant)

    @cached_property
    def _denoiser(self) -> Denoiser:
        return Denoiser(self._checkpoint, self.context.device)

    @cached_property
    def _backbone(self) -> prototypes.Backbone | None:
        uses = self.options.classifier == "prototypes"
        return prototypes.Backbone(self.options.backbone, self.context) if uses else None

    @cached_property
    def _heads(self) -> dict[Path, tuple[dict[str, str], _Head]]:
        return {}

    def check(self) -> None:
        if (kind := self._checkpoint.config.get("_class_name")) not in _PIPELINES:
            raise UserError(f"{self._checkpoint.name} is a {kind}. Set `checkpoint` to one of {', '.join(_PIPELINES)}.")
        if self.needs_model:
            self.context.model.require("pixels", "Set renderer.classifier to small.")
        if self._backbone:
            self._backbone.check()

    def fetch(self) -> None:
        self._denoiser  # noqa: B018 - loading is the only sure test of the files.
        if self._backbone:
            self._backbone.checkpoint.folder  # noqa: B018 - downloads.

    def fingerprint(self) -> str:
        return self._checkpoint.version + (f" {self._backbone.checkpoint.version}" if self._backbone else "")

    def device_precision(self) -> str:
        return "fp32"

    def unload(self) -> None:
        for name in ("_denoiser", "_backbone", "_heads"):
            vars(self).pop(name, None)

    def prepare(self, photos: Iterable[tuple[Sample, Scene]], folder: Path) -> None:
        names, images, captions, larger = {}, [], [], 0
        side = min(*self._denoiser.size, prototypes.SIDE) if self._backbone else classifier.SIDE
        for sample, scene in photos:
            if sample.path and (caption := _own(scene)):
                names[caption] = scene.entities[0].name
                captions.append(caption)
                images.append(bytes_of(image := sample.open(), (side, side)))
                larger += min(image.size) > 2 * max(self._denoiser.size)
        if larger:
            self.context.progress.note(
                f"warning: {larger} photos are shrunk to {max(self._denoiser.size)} pixels, and trained on at that "
                "size. Set renderer.checkpoint to a model that draws larger pictures."
            )
        (folder / "classes.json").write_text(json.dumps(names))
        if len(names) > 1 and not self.needs_model:
            numbers = {caption: number for number, caption in enumerate(names)}
            shots = torch.cat(images), torch.tensor([numbers[caption] for caption in captions]), len(names)
            if self._backbone:
                weights = {"prototypes": self._backbone.prototypes(*shots)}
            else:
                weights = classifier.fit(*shots, self.options.classifier_steps, self.context.seed).state_dict()
            (folder / "classifier.safetensors").write_bytes(save(weights))

    def _head(self, prepared: Path) -> tuple[dict[str, str], _Head]:
        """Return the name of each class by its caption, and what gives a picture's logits for those."""
        if prepared not in self._heads:
            names = json.loads((prepared / "classes.json").read_bytes())
            if len(names) < 2:
                raise Skip("one class: this split has no second class to go toward; raise --limit")
            self._heads[prepared] = names, self._zero_shot(list(names)) if self.needs_model else self._fitted(prepared)
        return self._heads[prepared]

    def _fitted(self, prepared: Path) -> _Head:
        weights = load_file(prepared / "classifier.safetensors")
        if self._backbone:
            return partial(self._backbone.logits, weights["prototypes"])
        network = classifier.Small(len(weights["head.bias"]))
        network.load_state_dict(weights)
        return network.requires_grad_(False).to(self.context.device)

    def _zero_shot(self, captions: list[str]) -> _Head:
        model = self.context.model
        texts = model.encode_texts(captions)
        return lambda pixels: model.scale * model.compare(model.encode_pixels(pixels), texts)

    def _pixels(self, sample: Sample) -> Tensor:
        return bytes_of(sample.open(), self._denoiser.size).to(self.context.device) / 255

    def offer(self, task: Task) -> Iterator[Canvas]:
        scene = task.scene.but(aspect=self._denoiser.size[0] / self._denoiser.size[1])
        if not (own := _own(scene)) or not task.sample.path:
            raise Skip("no class: the renderer dicap draws only the source `classes`, with the parser `given`")
        names, head = self._head(task.prepared)
        logits = dict(zip(names, head(self._pixels(task.sample))[0].tolist(), strict=True))
        rivals = sorted((caption for caption in names if caption != own), key=logits.__getitem__, reverse=True)
        if task.number >= len(rivals):
            raise Skip("no further class: each other class has its set; lower sets.per_source")
        target = rivals[task.number]
        # A viewer may not see the new class, so the caption says only what is known.
        caption, entity = f"an image that was edited until a classifier said {names[target]}.", scene.entities[0]
        statements = {own: False, caption: True}
        view = scene.but(entities=(entity.but(name=names[target], clear=False),), statements=statements, requested=True)
        scene = scene.but(statements=scene.statements | {caption: False})
        yield Canvas(scene=scene, operations={}, views=(view,), recipe={"target": list(names).index(target)})

    def render(self, canvas: Canvas, scenes: Sequence[Scene], task: Task) -> list[Drawing]:
        options, denoiser, (names, head) = self.options, self._denoiser, self._head(task.prepared)
        pixels, times = self._pixels(task.sample), denoiser.times(options.depth, options.steps)
        target, name = cast(int, canvas.recipe["target"]), scenes[1].entities[0].name
        if head(pixels)[0].argmax() == target:
            raise Skip(f"no boundary to cross: the classifier takes the image for {name} as it is")
        noise = denoiser.invert(pixels, times)
        edited = self._guided(noise, times, head, list(names).index(str(_own(task.scene))), target, task.rng)
        beliefs = head(edited)[0].softmax(0)
        if beliefs.argmax() != target or not beliefs[target] >= options.confidence:
            lacks = f"{name} has {beliefs[target]:.0%}, and must lead with {options.confidence:.0%}"
            option = "strength" if self._backbone else "scale"
            raise Skip(f"did not cross the class boundary: {lacks}; raise renderer.{option}")
        drawn = denoiser.denoise(noise, times) if options.reconstruct else pixels, edited
        return [Drawing(picture_of(p), scene, (task.sample.credit,)) for p, scene in zip(drawn, scenes, strict=True)]

    def _guided(self, noise: Tensor, times: list[int], head: _Head, own: int, target: int, rng: Random) -> Tensor:
        options = self.options
        if not self._backbone:
            return self._denoiser.denoise(noise, times, lambda x: options.scale * head(x).log_softmax(1)[0, target])

        def merit(guess: Tensor) -> Tensor:
            """A probability would stop pulling once the boundary is crossed, long before a viewer sees a change."""
            logits = head(torch.cat([prototypes.jittered(guess, rng) for _ in range(_VIEWS)])).mean(0)
            return logits[target] - _AWAY * logits[own]

        return self._denoiser.steer(noise, times, merit, options.strength)
