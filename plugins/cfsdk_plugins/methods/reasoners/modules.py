"""The model `modules`, after neural module networks (arXiv 1511.02799)."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from math import isqrt, log
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from cfsdk import Block, Claim, Count, Located, Related, Term
from cfsdk.kit import nouns
from cfsdk_plugins.methods.reasoners.parsing import parse
from cfsdk_plugins.models.options import RerankerOptions
from cfsdk_plugins.models.patches import PatchEncoder, PatchHead
from cfsdk_plugins.trainers.renaming import things_in

_SIDES = ("left", "right", "top", "bottom")
_PREDICATES = ("left of", "right of", "above", "below")
_MOST = 10  # The greatest number that the parser reads.
_HIDDEN, _GAIN = 8, 4


def _zeroed(layer: nn.Linear) -> nn.Linear:
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class _Find(nn.Module):
    """Turns a word's (maps, 1 + patches) cosines into the log-probability that each patch shows it."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, _HIDDEN, 3, padding=1), nn.GELU(), nn.Conv2d(_HIDDEN, 1, 1))

    def forward(self, cosines: Tensor) -> Tensor:
        whole, patches = 10 * cosines[:, :1], 10 * cosines[:, 1:]
        side, centred = isqrt(patches.shape[1]), patches - patches.mean(1, keepdim=True)
        seen = torch.stack([patches, centred, whole.expand_as(patches)], 1).view(-1, 3, side, side)
        return logsigmoid(2 * patches - 6 + self.layers(seen).flatten(1))


class ModulesHead(PatchHead):
    """No module has a rule in it: which way "left" lies, and that "no" denies, are learnt from the sets' labels."""

    def __init__(self, notes: Mapping[str, Any]) -> None:
        super().__init__(notes)
        self.names = frozenset({*nouns.COCO_NAMES, *notes["things"]})
        self.find, self.paint = _Find(), _Find()
        self.locate, self.relate = (_zeroed(nn.Linear(2, len(words))) for words in (_SIDES, _PREDICATES))
        self.exist, self.negate = _zeroed(nn.Linear(2, 1)), _zeroed(nn.Linear(2, 1))
        self.blobs = nn.Sequential(nn.Conv2d(2, _HIDDEN, 5, padding=2), nn.GELU())
        self.count = _zeroed(nn.Linear(2 * _HIDDEN, _MOST + 1))

    def heeds(self, words: Sequence[str]) -> bool:
        return parse(" ".join(words), self.names) is not None

    def forward(self, terms: Sequence[Term], first: Tensor, second: Tensor) -> Tensor:
        """Return a logit for each of some terms of one kind, from the attention to the things that each names."""
        side, rows = isqrt(first.shape[1]), torch.arange(len(terms), device=first.device)
        steps = torch.linspace(-4, 4, side, device=first.device)
        grid = torch.cartesian_prod(steps, steps)
        if isinstance(terms[0], Count):
            seen = torch.stack([first.exp(), (first - first.amax(1, keepdim=True)).exp()], 1)
            blobs = self.blobs(seen.view(-1, 2, side, side)).flatten(2)
            numbers: Tensor = self.count(torch.cat([blobs.amax(2), 5 * blobs.mean(2)], 1))
            return numbers[rows, [vars(term)["n"] for term in terms]]
        if isinstance(terms[0], Located):
            first = first + logsigmoid(self.locate(grid)).T[[_SIDES.index(vars(term)["side"]) for term in terms]]
        elif isinstance(terms[0], Related):
            kernels = self.relate(grid[:, None] - grid).sigmoid()  # (patch, the object's patch, predicate)
            reached = torch.einsum("pqk,tq->tkp", kernels, second.softmax(1))
            placed = reached[rows, [_PREDICATES.index(vars(term)["predicate"]) for term in terms]]
            first = first + (placed + 1e-6).log() + second.amax(1, keepdim=True)
        evidence = torch.stack([first.logsumexp(1), first.amax(1)], 1)
        logits: Tensor = (self.negate if terms[0].term == "absent" else self.exist)(evidence)[:, 0]
        return logits


class Modules(PatchEncoder[ModulesHead]):
    """The base model's cosine, plus the answer of a network that is put together from the caption's claim."""

    Options = RerankerOptions
    export_format = "modules"

    def build(self, notes: Mapping[str, Any], width: int) -> ModulesHead:
        return ModulesHead(notes)

    def _claim(self, text: str) -> Claim | None:
        return parse(text, self.head.names) if self.head else None

    def falls_back(self, text: str) -> bool:
        return self.head is not None and self._claim(text) is None

    def read(self, text: str) -> tuple[Hashable, bool]:
        return text, super().read(text)[1]

    def logits(self, blocks: Sequence[Block]) -> list[Tensor]:
        assert self.head is not None
        pairs = [(image, text) for block in blocks for image in block.images for text in block.texts]
        sought: dict[tuple[bytes, str, str], int] = {}
        asked = defaultdict[str, list[tuple[Term, int, int, int]]](list)
        for pair, (image, text) in enumerate(pairs):
            for term in claim.terms if (claim := self._claim(text)) else ():
                keys = [(image, t.alias or t.name, t.attributes.get("colour", "")) for t in things_in([term])]
                rows = [sought.setdefault(key, len(sought)) for key in keys]
                asked[term.term].append((term, pair, rows[0], rows[-1]))
        logits = self.head.share.new_zeros(len(pairs))
        attention = self._attention(list(sought), blocks[0].whole) if sought else logits
        for some in asked.values():
            where, first, second = torch.tensor([places for _, *places in some], device=logits.device).T
            answers = self.head([term for term, *_ in some], attention[first], attention[second])
            # All of a claim's terms must hold, so their log-probabilities add up. An even chance adds nothing.
            logits = logits.index_add(0, where, logsigmoid(answers) + log(2))
        return self.by_block(_GAIN * self.head.share * logits, blocks)

    def _attention(self, sought: Sequence[tuple[bytes, str, str]], whole: bool) -> Tensor:
        """Return (sought, patches) log-probabilities, for each image, noun and colour. The colour may be empty."""
        assert self.head is not None
        images = {image: row for row, image in enumerate(dict.fromkeys(image for image, *_ in sought))}
        words = {word: row for row, word in enumerate(dict.fromkeys(w for _, *said in sought for w in said if w))}
        cosines = self.word_vectors(list(words)) @ torch.stack(self.features(list(images), whole)).mT
        rows = [(images[image], words[noun], words.get(colour, -1)) for image, noun, colour in sought]
        image, noun, colour = torch.tensor(rows, device=cosines.device).T
        attention: Tensor = self.head.find(cosines[image, noun])
        painted = (colour >= 0).nonzero()[:, 0]
        return attention.index_add(0, painted, self.head.paint(cosines[image[painted], colour[painted]]))
