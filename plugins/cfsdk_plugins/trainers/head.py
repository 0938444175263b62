"""The trainer `head`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, Protocol, cast

import torch
from more_itertools import chunked
from torch import Tensor
from torch.nn.functional import smooth_l1_loss, softplus

from cfsdk import Adaptation, Block, CounterfactualSet, Loss, Model, Trainer, UserError
from cfsdk.kit import TrainingLoop, seeded
from cfsdk_plugins.trainers import datasets
from cfsdk_plugins.trainers.groups import Groups
from cfsdk_plugins.trainers.options import HeadOptions
from cfsdk_plugins.trainers.word_noise import WordNoise, swapped

_REPLAYED = 16  # Photos in a step.
_AT_ONCE = 32


class HeadedModel(Protocol):
    """What a model with the ability "head" has besides its role. `models.patches.PatchEncoder` describes each part."""

    reading: Callable[[str], list[str]]

    def words_of(self, text: str, /) -> list[str]: ...
    def add_head(self, *word_lists: Sequence[str], things: Sequence[str]) -> Any: ...
    def features(self, images: Sequence[bytes], whole: bool) -> list[Tensor]: ...
    def word_vectors(self, words: Sequence[str]) -> Tensor: ...
    def logits(self, blocks: Sequence[Block]) -> list[Tensor]: ...


class HeadTrainer(Trainer):
    """Fits the head of a model such as `grounded`. The loss is given each group as a set of two members."""

    Options = HeadOptions
    options: HeadOptions

    def check(self) -> None:
        self.context.require("head", "Set the model to `grounded`, `film` or `modules`.")

    def check_inputs(self, loss: Loss, max_images: int) -> None:
        TrainingLoop.check(loss, self.context.model, edited=self.options.train_on != "photos")

    def adaptation(self) -> Adaptation:
        return Adaptation(rank=0, alpha=0, vision=None, text=None)

    def fingerprint(self) -> str:
        return datasets.stamp(self.context.samples("train"))

    def train(
        self, model: Model, sets: Sequence[CounterfactualSet], loss: Loss, checkpoints: Path
    ) -> Iterator[dict[str, float]]:
        options, headed, plain = self.options, cast(HeadedModel, model), self.options.train_on == "photos"
        seed = self.context.seed if options.seed is None else options.seed
        groups = Groups(sets, options.train_on, options.pairs, options.partners)
        samples = (sample for sample in self.context.samples("train") if sample.id in groups.sources)
        photos = datasets.photos(samples, options.own_captions)
        own = [(number, caption.text) for number, item in enumerate(photos) for caption in item.captions]
        if plain and not own:
            raise UserError("no source photo has a caption of its own. Set trainer.train_on to sets.")
        noise = WordNoise(groups.pairs, [text for _, text in own], 0 if plain else options.noise, headed.words_of)
        with seeded(seed):
            word_lists = () if plain else (noise.keywords, noise.place_words, noise.idioms)
            head = headed.add_head(*word_lists, things=groups.names)
        own = [(number, text) for number, text in own if head.heeds(headed.words_of(text))]
        texts = [t for _, t in own] if plain else [c.text for pair in groups.pairs for c in (pair.before, pair.after)]
        self._encode("encode images", () if plain else groups.images(), partial(headed.features, whole=True))
        self._encode("encode captions", dict.fromkeys(texts), model.encode_texts)
        self._encode("encode words", noise.vocabulary, headed.word_vectors)
        loop, weights = TrainingLoop(self, model, loss, checkpoints), dict(head.named_parameters())

        def take(step: int) -> dict[str, Tensor]:
            rng = Random(f"{seed}/groups/{step}")
            torch.manual_seed(rng.getrandbits(63))  # The loop restores the generator after the step.
            headed.reading = partial(noise.apply, rng)
            size = options.batch_size
            value, _ = loop.compute(loop.sets_for(step, photos, size) if plain else groups.draw(step, size, rng))
            added = dict.fromkeys(("anchor", "replay"), torch.zeros(()))
            # A head that is held at zero from the start never finds out what "left" means.
            weight = max(0, min(1, 3 * step / options.steps - 1))
            if weight and own and not plain and (options.anchor or options.replay):
                headed.reading = headed.words_of
                some = [(photos[number].members[0].image, text) for number, text in rng.choices(own, k=_REPLAYED)]
                drift, choice = _on_own_captions(headed, some, rng)
                added = {"anchor": weight * options.anchor * drift, "replay": weight * options.replay * choice}
            total = sum(added.values(), value.total)
            loop.optimizer_step(total, loop.rate(step, options.steps, options.learning_rate))
            return {**value.terms, **added, "loss": total}

        optimizer = torch.optim.AdamW(weights.values(), weight_decay=options.weight_decay)
        yield from loop.run(weights, optimizer, options.steps, take)

    def _encode(self, title: str, inputs: Iterable[Any], encode: Callable[[Any], object]) -> None:
        """Fill the model's cache, so that the steps that follow take an even time."""
        inputs = list(inputs)
        with self.context.progress.track(title, len(inputs)) as advance:
            for some in chunked(inputs, _AT_ONCE):
                encode(some)
                advance(len(some))


def _on_own_captions(model: HeadedModel, photos: Sequence[tuple[bytes, str]], rng: Random) -> tuple[Tensor, Tensor]:
    """Score photos in twos by the head alone, on a caption of each and on those captions with two words swapped.

    Return how far the real captions' scores are from zero, and the loss of the choice against the swapped ones.
    """
    blocks = []
    for two in chunked(photos, 2):
        images, texts = zip(*two, strict=True)
        blocks.append(Block(images, (*texts, *(swapped(text, rng) for text in texts)), training=True))
    logits = torch.stack(model.logits(blocks))
    real, margins = logits[..., :2], logits.diagonal(0, 1, 2) - logits.diagonal(2, 1, 2)
    # A search feels only the difference between two photos, and a choice among captions feels the level too.
    drift = (real[:, 0] - real[:, 1]).abs().mean() + 0.3 * smooth_l1_loss(real, torch.zeros_like(real))
    return drift, softplus(-margins).mean()
