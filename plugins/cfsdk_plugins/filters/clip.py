"""Dropping images that the model cannot recognise."""

from pathlib import Path

import numpy as np
from pydantic import Field

import cfsdk
from cfsdk import Block, CounterfactualSet, Filter, Verdict
from cfsdk_plugins.domain.nouns import words

_UNRELATED = tuple(
    f"a picture of {subject}"
    for subject in words(
        """a lighthouse, a volcano, a violin, a jellyfish, a chessboard, a tractor, a waterfall, a cactus, a castle,
        a microscope, a penguin, a campfire, a wedding ring, a windmill, a crocodile, a typewriter, a sunflower,
        a submarine, a pyramid, a spider web, a hot air balloon, a sewing machine, a mushroom, a galaxy, a trumpet,
        a snowman, a butterfly, a padlock, a pineapple, a treasure map"""
    )
)


class Clip(Filter):
    """Keeps an image if the model finds its caption more fitting than unrelated ones.

    Good pairs have a cosine near 0.3 under CLIP and near 0.1 under SigLIP, so the threshold is taken from the model
    itself. It judges whether things can be recognised. It cannot judge left, right or number.
    """

    class Options(cfsdk.Options):
        quantile: float = Field(0.9, ge=0, le=1)
        """The caption must reach this quantile of the image's scores for 30 unrelated captions."""
        threshold: float | None = Field(None, ge=-1, le=1)
        """A fixed least cosine similarity, in place of `quantile`."""

    options: Options
    needs_model = True

    def judge(self, item: CounterfactualSet, prepared: Path) -> list[Verdict]:
        import torch

        count, fixed = len(item.members), self.options.threshold
        texts = tuple(caption.text for caption in item.captions[:count])
        block = Block(tuple(member.image for member in item.members), texts + (_UNRELATED if fixed is None else ()))
        with torch.no_grad():
            scores = self.context.model.score([block]).blocks[0].float().cpu().numpy()
        verdicts = []
        for index, row in enumerate(scores):
            least = float(np.quantile(row[count:], self.options.quantile)) if fixed is None else fixed
            reason = f'low similarity: "{texts[index]}" scores {row[index]:.3f}, and {least:.3f} is needed'
            verdicts.append(Verdict(bool(row[index] >= least), float(row[index]), reason))
        return verdicts
