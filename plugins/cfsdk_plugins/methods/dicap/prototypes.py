"""A few-shot classifier on a pretrained backbone. A faint pattern sways it less than it does a small network."""

from random import Random

import torch
from torch import Tensor
from torch.nn.functional import interpolate, normalize, pad

from cfsdk.kit import Pretrained

SIDE = 112
_SHARPNESS = 30  # Turns a cosine into a logit.
_SHIFT = 1 / 16  # Of a picture's side.
_AT_ONCE = 16


class Backbone(Pretrained):
    """DINOv2. A class's prototype is the direction of the mean feature of its training images."""

    model_types = ("dinov2",)
    family = "a DINOv2 model"
    auto_class = "AutoModel"

    def features(self, pixels: Tensor) -> Tensor:
        """Return a unit vector for each of (images, 3, height, width) values from 0 to 1. Gradients pass through."""
        model, processor = self.loaded
        mean, spread = (
            torch.tensor(v, device=model.device)[:, None, None] for v in (processor.image_mean, processor.image_std)
        )
        scaled = interpolate(pixels.to(model.device), (SIDE, SIDE), mode="bicubic", antialias=pixels.shape[-1] > SIDE)
        return normalize(model.requires_grad_(False)((scaled - mean) / spread).pooler_output, dim=1)

    def prototypes(self, images: Tensor, labels: Tensor, classes: int) -> Tensor:
        """Return a row for each class, from (images, 3, height, width) bytes."""
        features = torch.cat([self.features(some / 255).cpu() for some in images.split(_AT_ONCE)])
        return normalize(features.new_zeros(classes, features.shape[1]).index_add(0, labels, features), dim=1)

    def logits(self, prototypes: Tensor, pixels: Tensor) -> Tensor:
        features = self.features(pixels)
        return _SHARPNESS * features @ prototypes.to(features.device).T


def jittered(pixels: Tensor, rng: Random) -> Tensor:
    """Shift a picture a little, and perhaps mirror it. What fools a classifier in one such view fails in the next."""
    height, width = pixels.shape[-2:]
    most = round(_SHIFT * min(height, width))
    top, left = rng.randint(0, 2 * most), rng.randint(0, 2 * most)
    shifted = pad(pixels, (most,) * 4, "reflect")[..., top : top + height, left : left + width]
    return shifted.flip(3) if rng.random() < 0.5 else shifted
