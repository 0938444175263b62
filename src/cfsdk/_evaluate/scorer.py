"""Handing a model to an evaluator as a scoring function."""

import json
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cfsdk._data.photo import Photo
from cfsdk._errors import UserError
from cfsdk._progress import Progress
from cfsdk._roles.evaluating import Request, Scorer
from cfsdk._roles.learning import Model
from cfsdk._roles.scoring import Block
from cfsdk._store.cache import DiskCache

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")
_AT_ONCE = 32
_TILE = 8, 256


class ModelScorer(Scorer):
    """Reads a few images at a time, so that a benchmark of any size fits in memory.

    Attributes:
        cut: The texts that it was asked about and that are too long for the model.
        fell_back: For each text that it was asked about, whether the model used a simpler method than its own.
    """

    def __init__(self, model: Model, title: str, progress: Progress, folder: Path | None = None) -> None:
        """A stopped run finds its answers again in `folder`, which must stand for one model on one device."""
        self._model, self._title, self._progress, self._read = model, title, progress, cache(model.read)
        self._cache, self.cut = folder and DiskCache(folder, ""), set[str]()
        self.fell_back: dict[str, bool] = {}

    def __call__(self, requests: Sequence[Request], whole: bool = False) -> list[NDArray[np.float32]]:
        import torch

        if not requests:
            return []
        # Texts that the model cannot tell apart are scored once, so that they tie exactly.
        alike = self._alike([text for _, texts in requests for text in texts])
        asked = [(photos, list(dict.fromkeys(alike[text] for text in texts))) for photos, texts in requests]
        with torch.no_grad():
            answers = (self._by_features if self._model.separable else self._by_blocks)(asked, whole)
        spread = []
        for (_, texts), (_, distinct), answer in zip(requests, asked, answers, strict=True):
            column = {text: index for index, text in enumerate(distinct)}
            spread.append(answer if len(texts) == len(distinct) else answer[:, [column[alike[t]] for t in texts]])
        return spread

    def embed_images(self, photos: Sequence[Photo]) -> NDArray[np.float32]:
        self._require_embeddings()
        return self._vectors(self._images(photos, False))

    def embed_texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        self._require_embeddings()
        alike = self._alike(texts)
        rows = {text: row for row, text in enumerate(dict.fromkeys(alike.values()))}
        return self._vectors(self._texts(list(rows)))[[rows[alike[text]] for text in texts]]

    def generate(self, photos: Sequence[Photo], prompts: Sequence[str]) -> list[str]:
        def reply(some: slice) -> list[str]:
            with _naming_unreadable(photos[some]):
                asked = [photo.read() for photo in photos[some]], list(prompts[some])
                return self._recall(asked, partial(self._model.generate, *asked), json.loads, _json)

        return [text for texts in self._in_batches("replies", len(photos), reply) for text in texts]

    def _require_embeddings(self) -> None:
        if "embeddings" not in self._model.abilities:
            raise NotImplementedError("this model gives no embeddings")

    def _alike(self, texts: Sequence[str]) -> dict[str, str]:
        """Map each text to the first that reads the same."""
        first: dict[Hashable, str] = {}
        self.cut.update(text for text in texts if self._read(text)[1])
        self.fell_back |= {text: self._model.falls_back(text) for text in texts}
        return {text: first.setdefault(self._read(text)[0], text) for text in texts}

    def _by_features(self, requests: Sequence[Request], whole: bool) -> list[NDArray[np.float32]]:
        rows = {photo: row for row, photo in enumerate(dict.fromkeys(p for photos, _ in requests for p in photos))}
        columns = {text: row for row, text in enumerate(dict.fromkeys(t for _, texts in requests for t in texts))}
        images, captions = self._images(list(rows), whole), self._texts(list(columns))
        return [
            self._array(self._model.compare(images[[rows[p] for p in photos]], captions[[columns[t] for t in texts]]))
            for photos, texts in requests
        ]

    def _by_blocks(self, requests: Sequence[Request], whole: bool) -> list[NDArray[np.float32]]:
        answers = [np.empty((len(photos), len(texts)), np.float32) for photos, texts in requests]
        tiles = [
            (index, slice(row, row + _TILE[0]), slice(column, column + _TILE[1]))
            for index, (photos, texts) in enumerate(requests)
            for row, column in product(range(0, len(photos), _TILE[0]), range(0, len(texts), _TILE[1]))
        ]

        def fill(some: slice) -> None:
            parts = [(requests[index][0][rows], requests[index][1][columns]) for index, rows, columns in tiles[some]]
            with _naming_unreadable([photo for photos, _ in parts for photo in photos]):
                scores = self._score([Block(tuple(p.read() for p in ps), tuple(ts), whole) for ps, ts in parts])
            for (index, rows, columns), block in zip(tiles[some], scores, strict=True):
                answers[index][rows, columns] = self._array(block)

        self._in_batches("scores", len(tiles), fill, _TILE[0])
        return answers

    def _score(self, blocks: Sequence[Block]) -> "list[Tensor]":
        return self._tensors([astuple(block) for block in blocks], lambda: self._model.score(blocks).blocks)

    def _images(self, photos: Sequence[Photo], whole: bool) -> "Tensor":
        import torch

        def encode(some: slice) -> "Tensor":
            with _naming_unreadable(photos[some]):
                asked = [photo.read() for photo in photos[some]], whole
                return self._tensors(["images", asked], lambda: [self._model.encode_images(*asked)])[0]

        return torch.cat(self._in_batches("images", len(photos), encode))

    def _texts(self, texts: Sequence[str]) -> "Tensor":
        import torch

        def encode(some: slice) -> "Tensor":
            return self._tensors(["texts", texts[some]], lambda: [self._model.encode_texts(texts[some])])[0]

        return torch.cat(self._in_batches("captions", len(texts), encode))

    def _in_batches(self, what: str, count: int, work: Callable[[slice], T], size: int | None = None) -> list[T]:
        import torch

        parts, size = [], size or _AT_ONCE
        with self._progress.track(f"{self._title}, {what}", count) as advance, torch.no_grad():
            for start in range(0, count, size):
                parts.append(work(slice(start, start + size)))
                advance(min(size, count - start))
        return parts

    def _tensors(self, asked: Any, work: "Callable[[], list[Tensor]]") -> "list[Tensor]":
        from safetensors.torch import load, save

        def decode(data: bytes) -> "list[Tensor]":  # Each is stored under its position and its device.
            return [tensor.to(name.split()[1]) for name, tensor in sorted(load(data).items())]

        def encode(tensors: "list[Tensor]") -> bytes:  # An overflow stops the run, and must not outlive its cure.
            return save(
                {f"{n:04} {t.device}": self._finite(t).cpu().contiguous().clone() for n, t in enumerate(tensors)}
            )

        return self._recall(asked, work, decode, encode)

    def _recall(
        self, asked: Any, work: Callable[[], T], decode: Callable[[bytes], T], encode: Callable[[T], bytes]
    ) -> T:
        if not self._cache:
            return work()
        if (answer := self._cache.get(asked, decode)) is None:
            self._cache.put(asked, encode(answer := work()))
        return answer

    def _vectors(self, features: "Tensor") -> NDArray[np.float32]:
        """Make one unit vector of each row, which may hold several."""
        vectors = self._array(features).reshape(len(features), -1, features.shape[-1]).mean(axis=1)
        unit: NDArray[np.float32] = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return unit

    def _finite(self, values: "Tensor") -> "Tensor":
        if not values.isfinite().all():
            raise UserError(
                f"{self._title}: the model gave a score that is NaN or infinite, so its weights are unusable."
            )
        return values

    def _array(self, values: "Tensor") -> NDArray[np.float32]:
        return self._finite(values).float().cpu().numpy()


def _json(texts: list[str]) -> bytes:
    return json.dumps(texts).encode()


@contextmanager
def _naming_unreadable(photos: Sequence[Photo]) -> Iterator[None]:
    """Name the file at fault if a model fails on these. Decoding each beforehand would double the work."""
    try:
        yield
    except Exception:
        for photo in photos:
            photo.open()
        raise
