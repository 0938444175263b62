"""The model `grounded`."""

from collections.abc import Mapping, Sequence
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from cfsdk import Block, Photo
from cfsdk_plugins.methods.grounded.drawing import word_sheet
from cfsdk_plugins.methods.grounded.head import Head, Mentions
from cfsdk_plugins.methods.grounded.maps import smoothed
from cfsdk_plugins.methods.grounded.options import GroundedOptions
from cfsdk_plugins.models.patches import PatchEncoder, words_of


class Grounded(PatchEncoder[Head]):
    """The base model's cosine, plus what a head makes of where each word is."""

    Options = GroundedOptions
    options: GroundedOptions
    export_format = "grounded"

    def build(self, notes: Mapping[str, Any], width: int) -> Head:
        return Head({"reader": self.options.head, **notes}, width)

    def logits(self, blocks: Sequence[Block]) -> list[Tensor]:
        assert self.head is not None
        device, training, numbers = self.context.device, blocks[0].training, dict[str, int]()
        texts = {text: row for row, text in enumerate(dict.fromkeys(t for block in blocks for t in block.texts))}
        read = [self.reading(text) if training else words_of(text) for text in texts]
        heeded = [self.head.heeds(words) for words in read]
        read = [words if heed else [","] for words, heed in zip(read, heeded, strict=True)]  # Spares their encoding.
        tokens = [np.array([numbers.setdefault(word, len(numbers)) for word in words]) for words in read]
        vectors, lengths = self.word_vectors(list(numbers)), np.array([len(row) for row in tokens])
        padded = pad_sequence([torch.from_numpy(row) for row in tokens], True, -1).to(device)
        placing = vectors.new_tensor([self.head.places(words) for words in read])
        weights = self.head.read(list(numbers), vectors, padded, placing, training)
        weights = weights * vectors.new_tensor(heeded)[:, None, None]
        images = list(dict.fromkeys(image for block in blocks for image in block.images))
        features = dict(zip(images, self.features(images, blocks[0].whole), strict=True))
        cosines, mentions, pairs, maps = [], [], 0, 0
        for block in blocks:
            rows = [texts[text] for text in block.texts]
            words, columns = np.unique(np.concatenate([tokens[row] for row in rows]), return_inverse=True)
            places = np.concatenate([row * padded.shape[1] + np.arange(lengths[row]) for row in rows])
            captions, asked = np.repeat(np.arange(len(rows)), lengths[rows]), vectors[words]
            for image in block.images:
                cosines.append(asked @ features[image].T)
                mentions.append(np.stack([pairs + captions, places, maps + columns]))
                pairs, maps = pairs + len(rows), maps + len(words)
        found, where = torch.cat(cosines), Mentions(*torch.from_numpy(np.concatenate(mentions, 1)).to(device))
        logits = self.head(weights, smoothed(found[:, 1:].contiguous()), found[:, 0], where, pairs, training)
        return self.by_block(logits, blocks)

    @torch.no_grad()
    def draw(self, image: str | Path | bytes, text: str) -> Image.Image:
        """Return a picture that shows an image file once for each word of a text, lit where the word is found."""
        photo, words = Photo(image if isinstance(image, bytes) else Path(image)), list(dict.fromkeys(words_of(text)))
        picture, (features,) = photo.open(), self.features([photo.read()], True)
        return word_sheet(picture, words, smoothed(self.word_vectors(words) @ features[1:].T).cpu().numpy())

    @torch.no_grad()
    def word_maps(self, photo: Photo, texts: Sequence[str]) -> dict[str, NDArray[Any]]:
        read = (words for words in map(words_of, texts) if self.head and self.head.heeds(words))
        if not (words := list(dict.fromkeys(word for words in read for word in words if word != ","))):
            return {}
        maps = smoothed(self.word_vectors(words) @ self.features([photo.read()], True)[0][1:].T).cpu().numpy()
        return dict(zip(words, maps.reshape(len(words), isqrt(maps.shape[1]), -1), strict=True))
