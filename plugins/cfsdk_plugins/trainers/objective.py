"""What one training step minimises: the loss, and the pull towards the untuned model."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from cfsdk import Batch, Block, Context, CounterfactualSet, Loss, Model, Scores

_AT_ONCE = 16


class Objective:
    """Scores a batch for a loss. Build it before the adapter is attached."""

    def __init__(
        self, model: Model, loss: Loss, sets: Sequence[CounterfactualSet], anchor: float, context: Context
    ) -> None:
        self._model, self._loss, self._anchor = model, loss, anchor
        self._untuned: dict[bytes | str, Tensor] = {}
        images = list(dict.fromkeys(member.image for item in sets for member in item.members))
        texts = list(dict.fromkeys(caption.text for item in sets for caption in item.captions))
        self._encode_all("encode images", images, lambda some: model.encode_images(some, True), context)
        self._encode_all("encode captions", texts, model.encode_texts, context)

    def _encode_all(self, title: str, inputs: list[Any], encode: Callable[[Any], Tensor], context: Context) -> None:
        """Fill the model's cache of frozen layers, so that the steps that follow take an even time."""
        with context.progress.track(title, len(inputs)) as advance, torch.no_grad():
            for start in range(0, len(inputs), _AT_ONCE):
                some = inputs[start : start + _AT_ONCE]
                features = encode(some)
                if self._anchor:
                    self._untuned.update(zip(some, features.cpu(), strict=True))
                advance(len(some))

    def __call__(self, sets: Sequence[CounterfactualSet]) -> dict[str, Tensor]:
        """Return the total as "loss", and its named parts."""
        answers: list[Scores] = []

        def score(blocks: Sequence[Block]) -> list[Tensor]:
            answers.append(self._model.score(blocks))
            return [block.float() * self._model.scale for block in answers[-1].blocks]

        value = self._loss.compute(Batch(sets, score, self._model.bias.squeeze()))
        if not self._anchor:
            return {"loss": value.total, **value.terms}
        drifts = [self._drift(a.images, a.image_features) + self._drift(a.texts, a.text_features) for a in answers]
        anchor = self._anchor * torch.stack(drifts).mean()
        return {"loss": value.total + anchor, **value.terms, "anchor": anchor}

    def _drift(self, inputs: Sequence[bytes | str], features: Tensor) -> Tensor:
        # Texts that the loss made up, such as shuffles, are meant to move.
        rows = [row for row, key in enumerate(inputs) if key in self._untuned]
        if not rows:
            return features.new_zeros(())
        untuned = torch.stack([self._untuned[inputs[row]] for row in rows]).to(features.device)
        return 1 - cosine_similarity(features[rows], untuned, dim=-1).mean()

    def calibrate_bias(self, sets: Sequence[CounterfactualSet]) -> None:
        """Set the bias to what minimises the loss on one batch.

        CLIP's scaled similarities lie near 25. With a bias of 0, a sigmoid loss would wreck it to bring them down.
        """

        @cache
        def scores(blocks: tuple[Block, ...]) -> list[Tensor]:
            with torch.no_grad():
                return [block.float() * self._model.scale for block in self._model.score(blocks).blocks]

        high = 2 * self._model.scale.item()
        low = -high
        for _ in range(24):
            bias = torch.tensor((low + high) / 2, device=self._model.bias.device, requires_grad=True)
            total = self._loss.compute(Batch(sets, lambda blocks: scores(tuple(blocks)), bias)).total
            if not total.requires_grad:  # This loss has no use for a bias.
                return
            low, high = (low, bias.item()) if torch.autograd.grad(total, bias)[0] > 0 else (bias.item(), high)
        self._model.bias.data.fill_((low + high) / 2)
