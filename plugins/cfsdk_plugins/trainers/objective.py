"""What one training step minimises: the loss, the replay of source photos, and the pull towards the untuned model."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from random import Random
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from cfsdk import Batch, Block, Context, CounterfactualSet, Loss, Model, Scores, UserError
from cfsdk_plugins.losses.softmax import Contrastive
from cfsdk_plugins.models.dual_encoder import DualEncoder
from cfsdk_plugins.trainers.options import LoraOptions
from cfsdk_plugins.trainers.sides import Sides, unsuited_model, unsuited_sets

_AT_ONCE = 16
_LESSON = 48


class Objective:
    """Scores a batch for a loss. Build it before the adapter is attached."""

    def __init__(
        self,
        model: Model,
        loss: Loss,
        sets: Sequence[CounterfactualSet],
        replayed: Sequence[CounterfactualSet],
        options: LoraOptions,
        context: Context,
    ) -> None:
        self._model, self._loss, self._options = model, loss, options
        self._untuned: dict[bytes | str, Tensor] = {}
        self._sides: Sides | None = None
        images = list(dict.fromkeys(member.image for item in (*sets, *replayed) for member in item.members))
        texts = list(dict.fromkeys(caption.text for item in (*sets, *replayed) for caption in item.captions))
        self._read = cache(model.read)
        if cut := sum(self._read(text)[1] for text in texts):
            context.progress.note(f"train: {cut} of {len(texts)} captions are too long for the model, and are cut")
        self._encode_all("encode images", images, lambda some: model.encode_images(some, True), context)
        self._encode_all("encode captions", texts, model.encode_texts, context)
        if options.sides:
            if reason := unsuited_model(model, options) or unsuited_sets(sets):
                if options.sides is True:
                    raise UserError(f"there can be no side code, as {reason}. Set trainer.sides to false.")
                context.progress.note(f"train: no side code, as {reason}")
            else:
                self._add_sides(sets, {text: self._untuned[text] for text in texts}, images, context)

    def _add_sides(
        self, sets: Sequence[CounterfactualSet], texts: dict[str, Tensor], images: list[bytes], context: Context
    ) -> None:
        """Write the side code into the model. From then on it is part of what the anchor holds to."""
        with torch.no_grad():
            self._sides = Sides(cast(DualEncoder, self._model), sets, texts)
        self._untuned.update({**self._sides.guarded, **self._sides.targets}.items())
        self._encode_all("add the side code", images, lambda some: self._model.encode_images(some, True), context)

    def _seen(self, text: str) -> Hashable:
        return self._read(text)[0]

    def _encode_all(self, title: str, inputs: list[Any], encode: Callable[[Any], Tensor], context: Context) -> None:
        """Fill the model's cache of frozen layers, so that the steps that follow take an even time."""
        with context.progress.track(title, len(inputs)) as advance, torch.no_grad():
            for start in range(0, len(inputs), _AT_ONCE):
                some = inputs[start : start + _AT_ONCE]
                features = encode(some)
                if self._options.anchor or self._options.sides:
                    self._untuned.update(zip(some, features.cpu(), strict=True))
                advance(len(some))

    def __call__(self, sets: Sequence[CounterfactualSet], replayed: Sequence[CounterfactualSet]) -> dict[str, Tensor]:
        """Return the total as "loss", and its named parts."""
        answers: list[Scores] = []

        def score(blocks: Sequence[Block]) -> list[Tensor]:
            answers.append(self._model.score(blocks))
            return [block.float() * self._model.scale for block in answers[-1].blocks]

        value = self._loss.compute(Batch(sets, score, self._model.bias.squeeze(), self._seen))
        added = {}
        if self._sides:
            added["sides"] = torch.stack([self._sides.error(a, self._untuned) for a in answers]).mean()
        if replayed:
            replay = Contrastive().compute(Batch(replayed, score, self._model.bias.squeeze(), self._seen))
            added["replay"] = self._options.replay * replay.total
        if self._options.anchor:
            drifts = [self._drift(a.images, a.image_features) + self._drift(a.texts, a.text_features) for a in answers]
            added["anchor"] = self._options.anchor * torch.stack(drifts).mean()
        return {"loss": sum(added.values(), value.total), **value.terms, **added}

    @property
    def side_steps(self) -> int:
        return self._options.side_steps if self._sides else 0

    def side_step(self, rng: Random) -> dict[str, Tensor]:
        """Return the terms of a step on captions alone. Beside the loss's noise they would never start on the code."""
        assert self._sides
        texts = self._sides.lesson(_LESSON, rng)
        features = self._model.encode_texts(texts)
        terms = {
            "sides": self._sides.text_error(texts, features),
            "anchor": self._options.anchor * self._drift(texts, features),
        }
        return {"loss": terms["sides"] + terms["anchor"], **terms}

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
