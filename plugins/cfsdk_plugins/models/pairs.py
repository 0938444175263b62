"""Answering blocks for a model that pays for every pair: it is given those that were asked for, each once."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from cfsdk import Block, Scores

PAD = -1

Pair = tuple[int, int]
"""The row of an image, and the row of a text."""


def padded(ids: Sequence[Sequence[int]]) -> Tensor:
    """Return (texts, longest) token ids, filled on the right with `PAD`."""
    return pad_sequence([torch.tensor(row) for row in ids], batch_first=True, padding_value=PAD)


def score_pairs(
    blocks: Sequence[Block],
    encode_images: Callable[[list[bytes]], Tensor],
    tokenise: Callable[[list[str]], Tensor],
    score: Callable[[Tensor, Tensor, list[Pair]], Tensor],
) -> Scores:
    """Answer blocks with `score(image features, token ids, pairs)`, which returns a number for each pair."""
    images = {image: row for row, image in enumerate(dict.fromkeys(i for block in blocks for i in block.images))}
    texts = list(dict.fromkeys(text for block in blocks for text in block.texts))
    features, ids = encode_images(list(images)), tokenise(texts)
    # Texts that the tokenizer makes equal share a row, so that they tie exactly.
    distinct, rows = ids.unique(dim=0, return_inverse=True)
    columns = dict(zip(texts, rows.tolist(), strict=True))
    places: dict[Pair, int] = {}
    grids = [
        [[places.setdefault((images[i], columns[t]), len(places)) for t in block.texts] for i in block.images]
        for block in blocks
    ]
    scores = score(features, distinct, list(places))
    return Scores([scores[torch.tensor(grid, dtype=torch.long)] for grid in grids], list(images), texts, features, ids)
