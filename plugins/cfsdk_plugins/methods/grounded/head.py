"""The learnt part of the grounded model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, gelu
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from cfsdk_plugins.methods.grounded.maps import PLACES, STATISTICS, standardised, statistics
from cfsdk_plugins.models.patches import PatchHead

_WORD, _STATE, _DERIVED = 48, 128, 16
_TEMPERATURE = 0.75
# A few maps point at the wrong thing, so a loss keeps the weights of places small. The base model's own difference
# between two photos would then outweigh them. So after training a wrong place costs this many times as much. A right
# one gains nothing, or its caption would outrank the true captions of unrelated photos.
_WRONG_PLACE = 12
_NEIGHBOURS = (-1, 1, 2)
_SEEN = STATISTICS + len(_NEIGHBOURS)


@dataclass(frozen=True)
class Mentions:
    """Every word of every (image, caption) pair that is scored, pair after pair.

    Attributes:
        pair: (mentions,) The pair that it belongs to.
        token: Its row among the reader's weights, as (captions x longest caption) rows.
        map: The row of the map of its word in its image.
    """

    pair: Tensor
    token: Tensor
    map: Tensor


class _Gru(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.GRU(_WORD, _STATE // 2, batch_first=True, bidirectional=True)

    def forward(self, words: Tensor, real: Tensor) -> Tensor:
        packed = pack_padded_sequence(words, real.sum(1).cpu(), batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(self.layers(packed)[0], batch_first=True)[0]


class _Transformer(nn.Module):
    """A convolution tells each word its neighbours, so there are no position embeddings to outgrow."""

    def __init__(self) -> None:
        super().__init__()
        self.near = nn.Conv1d(_WORD, _STATE, 7, padding=3)
        self.layer = nn.TransformerEncoderLayer(_STATE, 4, _STATE, 0.0, batch_first=True)

    def forward(self, words: Tensor, real: Tensor) -> Tensor:
        near = self.near((words * real[..., None]).transpose(1, 2)).transpose(1, 2)
        states: Tensor = self.layer(gelu(near), src_key_padding_mask=~real)
        return states


class Head(PatchHead):
    """Scores a pair as the sum, over its words, of what the reader asks of each word times what the image shows of it.

    It has no rule for any relation: "left" and "no" mean what the sets teach it. Keywords have vectors of their own,
    since the base model reads "left" much as "right".

    Attributes:
        place_words: Only a caption with one of these is scored by where its words are.
        idioms: Phrases in which such a word does not count.
    """

    def __init__(self, notes: Mapping[str, Any], width: int) -> None:
        super().__init__(notes)
        self.place_words, self.idioms = list(notes["place_words"]), list(notes["idioms"])
        self.embed, self.marks = nn.Linear(width, _WORD), nn.Embedding(1 + len(self.keywords), _WORD, padding_idx=0)
        self.reader = {"gru": _Gru, "transformer": _Transformer}[notes["reader"]]()
        self.bag, self.own = nn.Linear(_WORD, _STATE), nn.Linear(_WORD, _STATE)
        self.found = nn.Linear(_SEEN - PLACES, 1)
        self.derive = nn.Sequential(
            nn.Linear(_SEEN - PLACES, 2 * _DERIVED), nn.GELU(), nn.Linear(2 * _DERIVED, _DERIVED)
        )
        self.ask = nn.Linear(_STATE, _SEEN + _DERIVED + 1)
        nn.init.zeros_(self.ask.weight)
        nn.init.zeros_(self.ask.bias)

    def places(self, words: Sequence[str]) -> bool:
        """Say whether a caption tells where something is."""
        return any(
            word in self.place_words and not any(idiom in self.idioms for idiom in (f"{last} {word}", f"{word} {then}"))
            for last, word, then in zip(["", *words], words, [*words[1:], ""], strict=False)
        )

    def read(self, words: Sequence[str], vectors: Tensor, tokens: Tensor, placing: Tensor, training: bool) -> Tensor:
        """Return (captions, longest, features) weights.

        Args:
            words: The distinct words.
            vectors: Their unit vectors.
            tokens: (captions, longest) positions in those, and -1 after a caption's end.
            placing: (captions,) 1 for each that `places` something, or else 0.
            training: Whether to use dropout.
        """
        marks, real = self.marks(tokens.new_tensor([self.keywords.get(word, 0) for word in words])), tokens >= 0
        embedded = dropout((self.embed(vectors * vectors.shape[1] ** 0.5) / 2 + marks)[tokens], 0.2, training)
        # Each word also hears the caption as a bag of words, which carries over to any order and distance.
        bag = (self.bag(embedded) * real[..., None]).sum(1, keepdim=True) * self.own(embedded).sigmoid()
        weights: Tensor = self.ask(self.reader(embedded, real) + 0.3 * bag)
        return torch.cat([placing[:, None, None] * weights[..., :PLACES], weights[..., PLACES:]], -1)

    def forward(
        self, weights: Tensor, maps: Tensor, whole: Tensor, mentions: Mentions, pairs: int, training: bool
    ) -> Tensor:
        """Return each pair's logit. `maps` and `whole` are as for `statistics`."""
        attention = (standardised(maps) / _TEMPERATURE).softmax(-1)
        here, shown, overlaps = attention[mentions.map], maps[mentions.map], []
        for shift in _NEIGHBOURS:  # How strongly a neighbouring word shows where this one is: "red" on the bus.
            same = mentions.pair.roll(shift) == mentions.pair
            same[slice(shift) if shift > 0 else slice(shift, None)] = False
            overlaps.append(10 * (here * shown.roll(shift, 0)).sum(-1) * same)
        seen = torch.cat([statistics(maps, attention, whole)[mentions.map], torch.stack(overlaps, -1)], -1)
        # A word that is not in the image has no place in it.
        places, rest = seen[:, :PLACES], seen[:, PLACES:]
        places = places * 2 * self.found(rest).sigmoid()
        features = torch.cat([places, rest, self.derive(rest), torch.ones_like(seen[:, :1])], -1)
        each = features * weights.flatten(0, 1)[mentions.token]
        parts = torch.stack([each.sum(-1), each[:, :PLACES].sum(-1)], -1)
        total, placed = maps.new_zeros(pairs, 2).index_add(0, mentions.pair, parts).T
        logits: Tensor = total if training else total - placed + _WRONG_PLACE * placed.clamp(max=0)
        return 2 * self.share * logits
