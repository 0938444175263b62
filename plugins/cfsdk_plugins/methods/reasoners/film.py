"""The model `film`, after FiLM (arXiv 1709.07871)."""

from collections.abc import Mapping, Sequence
from math import isqrt
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, gelu
from torch.nn.utils.rnn import pack_sequence

from cfsdk import Block
from cfsdk.kit import colours, nouns
from cfsdk_plugins.models.options import RerankerOptions
from cfsdk_plugins.models.patches import PatchEncoder, PatchHead, words_of

_CHANNELS, _HIDDEN, _STATE, _BLOCKS = 64, 16, 128, 2
_AT_ONCE = 512  # Pairs.


class _Block(nn.Module):
    """Scales and shifts each channel as the caption asks, and adds what two convolutions make of that."""

    def __init__(self) -> None:
        super().__init__()
        self.ask = nn.Linear(_STATE, 2 * _CHANNELS)
        self.mix, self.spread = nn.Conv2d(_CHANNELS + 2, _HIDDEN, 1), nn.Conv2d(_HIDDEN, _CHANNELS, 3, padding=1)

    def forward(self, patches: Tensor, coordinates: Tensor, caption: Tensor) -> Tensor:
        scale, shift = self.ask(caption)[..., None, None].chunk(2, 1)
        modulated = (1 + scale) * patches + shift
        result: Tensor = modulated + self.spread(gelu(self.mix(torch.cat([modulated, coordinates], 1))))
        return result


class FilmHead(PatchHead):
    """Words and patches share one space in the base model, so one projection narrows both."""

    narrow: Tensor

    def __init__(self, notes: Mapping[str, Any], width: int) -> None:
        super().__init__(notes)
        self.register_buffer("narrow", torch.zeros(width, _CHANNELS))
        self.marks = nn.Embedding(1 + len(self.keywords), _CHANNELS, padding_idx=0)
        self.gru = nn.GRU(_CHANNELS, _STATE // 2, bidirectional=True)
        self.bag = nn.Linear(_CHANNELS, _STATE)
        self.blocks = nn.ModuleList(_Block() for _ in range(_BLOCKS))
        self.judge = nn.Sequential(nn.Linear(2 * _CHANNELS, _CHANNELS), nn.GELU(), last := nn.Linear(_CHANNELS, 1))
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)

    def read(self, captions: Sequence[Sequence[str]], vectors: Tensor, training: bool) -> Tensor:
        """Return a (state,) row for each caption. `vectors` are those of all their words in turn."""
        marks = torch.tensor([self.keywords.get(word, 0) for words in captions for word in words])
        embedded = dropout(5 * vectors @ self.narrow + self.marks(marks.to(vectors.device)), 0.1, training)
        each = embedded.split([len(words) for words in captions])
        ends = self.gru(pack_sequence(list(each), enforce_sorted=False))[1]
        states: Tensor = torch.cat(list(ends), 1) + 0.3 * self.bag(torch.stack([words.sum(0) for words in each]))
        return states

    def see(self, patches: Tensor) -> Tensor:
        """Turn (images, patches, width) into (images, channels, rows, columns)."""
        side = isqrt(patches.shape[1])
        return (15 * patches @ self.narrow).view(len(patches), side, side, -1).permute(0, 3, 1, 2)

    def forward(self, patches: Tensor, captions: Tensor) -> Tensor:
        """Return a logit for each pair of what `see` and `read` gave."""
        steps = torch.linspace(-2, 2, patches.shape[-1], device=patches.device)
        coordinates = torch.stack(torch.meshgrid(steps, steps, indexing="ij")).expand(len(patches), -1, -1, -1)
        for block in self.blocks:
            patches = block(patches, coordinates, captions)
        logits: Tensor = self.judge(torch.cat([patches.amax((2, 3)), patches.mean((2, 3))], 1))[:, 0]
        return self.share * logits


class Film(PatchEncoder[FilmHead]):
    """The base model's cosine, plus what a network makes of the patches once the caption has modulated it."""

    Options = RerankerOptions
    export_format = "film"

    def build(self, notes: Mapping[str, Any], width: int) -> FilmHead:
        return FilmHead(notes, width)

    def add_head(self, *word_lists: Any, **named: Any) -> FilmHead:
        """The channels are the main directions in which the names of things and colours differ."""
        head = super().add_head(*word_lists, **named)
        names = list(dict.fromkeys([*head.notes["things"], *colours.NAMES, *nouns.COCO_NAMES]))
        directions = torch.linalg.svd(self.word_vectors(names), full_matrices=False)[2][:_CHANNELS]
        head.narrow[:, : len(directions)] = directions.T
        return head

    def logits(self, blocks: Sequence[Block]) -> list[Tensor]:
        assert self.head is not None
        head, training = self.head, blocks[0].training
        texts = dict.fromkeys(text for block in blocks for text in block.texts)
        read = {text: self.reading(text) if training else words_of(text) for text in texts}
        rows = {text: row for row, text in enumerate(text for text in texts if head.heeds(read[text]))}
        images = {image: row for row, image in enumerate(dict.fromkeys(i for block in blocks for i in block.images))}
        pairs = [(images[i], rows.get(t, -1)) for block in blocks for i in block.images for t in block.texts]
        logits = head.share.new_zeros(len(pairs))
        if rows:
            heeded, asked = [read[text] for text in rows], torch.tensor(pairs, device=logits.device)
            captions = head.read(heeded, self.word_vectors([word for words in heeded for word in words]), training)
            patches = head.see(torch.stack(self.features(list(images), blocks[0].whole))[:, 1:])
            for some in (asked[:, 1] >= 0).nonzero()[:, 0].split(_AT_ONCE):
                logits = logits.index_add(0, some, head(patches[asked[some, 0]], captions[asked[some, 1]]))
        return self.by_block(logits, blocks)
