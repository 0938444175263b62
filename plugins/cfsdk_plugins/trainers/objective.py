"""What one training step minimises: the loss, and the pull towards the untuned model."""

from collections.abc import Callable, Hashable, Sequence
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
        self._read = cache(model.read)
        if cut := sum(self._read(text)[1] for text in texts):
            context.progress.note(f"train: {cut} of {len(texts)} captions are too long for the model, and are cut")
        self._encode_all("encode images", images, lambda some: model.encode_images(some, True), context)
        self._encode_all("encode captions", texts, model.encode_texts, context)

    def _seen(self, text: str) -> Hashable:
        return self._read(text)[0]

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

        value = self._loss.compute(Batch(sets, score, self._model.bias.squeeze(), self._seen))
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
        answers: dict[tuple[Block, ...], list[Tensor]] = {}

        def scores(blocks: Sequence[Block]) -> list[Tensor]:
            if (key := tuple(blocks)) not in answers:
                with torch.no_grad():
                    answers[key] = [block.float() * self._model.scale for block in self._model.score(blocks).blocks]
            return answers[key]

        def slope(at: float) -> float | None:
            bias = torch.tensor(at, device=self._model.bias.device, requires_grad=True)
            total = self._loss.compute(Batch(sets, scores, bias, self._seen)).total
            return torch.autograd.grad(total, bias)[0].item() if total.requires_grad else None

        if slope(0.0) is None:  # This loss has no use for a bias.
            return
        # A cosine never exceeds 1, but a log-likelihood may be of any size.
        sizes = [block.abs().max().item() for blocks in answers.values() for block in blocks]
        high = 2 * max([self._model.scale.item(), *sizes])
        low = -high
        for _ in range(24):
            middle = (low + high) / 2
            low, high = (low, middle) if (slope(middle) or 0) > 0 else (middle, high)
        self._model.bias.data.fill_((low + high) / 2)
