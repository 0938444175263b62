"""A model that is ready to score and to search."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from more_itertools import chunked
from numpy.typing import NDArray

from cfsdk._config.overrides import overlay
from cfsdk._data.photo import Photo
from cfsdk._errors import UserError
from cfsdk._evaluate.scorer import ModelScorer
from cfsdk._pipeline.run import load_tuned
from cfsdk._plugins.factory import PluginFactory
from cfsdk._plugins.fingerprint import digest
from cfsdk._plugins.registry import Registry
from cfsdk._progress import Progress
from cfsdk._roles.learning import Model
from cfsdk._tools.cache import holding
from cfsdk._tools.loading import model_config, run_at
from cfsdk._tools.search.images import AnyImage, fault, photos_of
from cfsdk._tools.search.index import Index
from cfsdk.kit._models.digests import files_digest

_AT_ONCE = 32


def load(
    model: str | Path,
    *,
    options: Mapping[str, Any] | None = None,
    plugins: Iterable[object] = (),
    cache: str | Path | None = None,
    device: str | None = None,
    progress: bool = True,
) -> "LoadedModel":
    """Load a model, to score images against texts or to search them.

    Args:
        model: A run folder, an export or another checkpoint, a hub id, or the name of a model that needs no checkpoint.
        options: Options of the model's plugin. `name` chooses another plugin.
        plugins: As for a pipeline.
        cache: As for a pipeline. The search index is kept there.
        device: As for a pipeline.
        progress: Whether to show progress on stderr. Warnings are shown in any case.
    """
    registry, run, options = Registry(plugins), run_at(model), options or {}
    config = overlay(run.config["model"], options) if run else model_config(registry, model, options)
    factory = PluginFactory(registry, 0, cache, device, progress, {"model": config})
    factory.ready([plugin := factory.context.model], fetch=not run)
    factory.context.progress.note("\n".join(factory.hardware([plugin])))
    if run:
        load_tuned(run.path, plugin, factory)
    adapter = run and files_digest(file for file in (run.path / "adapter").rglob("*") if file.is_file())
    return LoadedModel(plugin, digest(factory.key(plugin), adapter))


class LoadedModel:
    """What `cfsdk.load` returns. An image is a path, bytes or a PIL image, and `images` may also be a folder.

    Attributes:
        model: The model's plugin.
        skipped: Why the last search left out each image that it did, by the image's position.
    """

    def __init__(self, model: Model, key: str) -> None:
        self.model, self.skipped = model, dict[int, str]()
        self._key, self._warn = key, Progress().note

    def score(self, images: AnyImage | Iterable[AnyImage], texts: str | Iterable[str]) -> NDArray[np.float32]:
        """Return an (images, texts) array of similarities. For a dual encoder they are cosines."""
        photos = photos_of(images, self._warn)
        return self._score(photos, self._checked([texts] if isinstance(texts, str) else list(texts)), len(photos))

    def search(self, query: str, images: AnyImage | Iterable[AnyImage], top: int = 10) -> list[dict[str, Any]]:
        """Return the images that match a text best, the best first. Broken ones are skipped, with a warning.

        Each has its `path` (None if it is no file), its `score`, and its `index` among the images.
        """
        if top < 1:
            raise UserError(f"top is {top}. Ask for at least 1 image.")
        if not self._checked([query])[0].strip():
            raise UserError("the query is empty. Describe the images to find.")
        photos, shortlist, self.skipped = photos_of(images, self._warn), self.model.shortlist, {}
        if shortlist is None:
            scores = dict.fromkeys((row for row, photo in enumerate(photos) if self._usable(row, photo)), 0.0)
        else:
            scores = self._by_index(query, photos)
        if photos and not scores:
            raise UserError(f"none of the images can be read. The first: {self.skipped[0]}")
        if shortlist != 0:
            rows = _best(scores, len(scores) if shortlist is None else max(top, shortlist))
            found = self._score([photos[row] for row in rows], [query], len(rows) if shortlist is None else 0)
            scores = dict(zip(rows, found[:, 0].tolist(), strict=True))
        paths = {row: file if isinstance(file := photos[row].file, Path) else None for row in _best(scores, top)}
        return [{"path": path and str(path), "score": scores[row], "index": row} for row, path in paths.items()]

    def _checked(self, texts: list[str]) -> list[str]:
        if wrong := [text for text in texts if not isinstance(text, str)]:
            order = "Call `score(images, texts)` or `search(query, images)`."
            raise UserError(f"a text must be a string (got {type(wrong[0]).__name__}). {order}")
        if cut := [text for text in texts if self.model.read(text)[1]]:
            self._warn(f"warning: {len(cut)} texts, such as {cut[0][:40]!r}, are too long for the model, and are cut")
        if odd := [text for text in texts if self.model.falls_back(text)]:
            self._warn(f"{len(odd)} texts, such as {odd[0][:40]!r}, are not understood, and get the fallback score")
        return texts

    def _score(self, photos: Sequence[Photo], texts: Sequence[str], work: int) -> NDArray[np.float32]:
        if not photos or not texts:
            return np.empty((len(photos), len(texts)), np.float32)
        progress = self.model.context.progress if work > _AT_ONCE else Progress(False)
        return ModelScorer(self.model, "score", progress)([(photos, texts)])[0]

    def _usable(self, row: int, photo: Photo) -> bool:
        if reason := fault(photo):
            self.skipped[row] = reason
            self._warn(f"warning: skipped{'' if isinstance(photo.file, Path) else f' image {row}'}: {reason}")
        return not reason

    @cached_property
    def _index(self) -> Index:
        return Index(self.model.context.cache / "search" / f"{self._key}.sqlite", self._warn)

    def _by_index(self, query: str, photos: Sequence[Photo]) -> dict[int, float]:
        """Score every usable photo by its vectors."""
        import torch

        with torch.no_grad(), holding(self.model.context.cache, "a search"):
            if self._index.was_cleared:
                del self._index
            if not (vectors := self._vectors(photos)):
                return {}
            text = self.model.index_texts([query]).float()
            images = torch.frombuffer(bytearray().join(vectors.values()), dtype=torch.float32).to(text.device)
            images = images.view(len(vectors), -1, text.shape[-1])
            if self.model.shortlist:
                scores = (images @ text[0]).amax(dim=1)
            else:
                scores = self.model.compare(images.squeeze(1), text)[:, 0]
        if not scores.isfinite().all():
            raise UserError("the model gave a score that is NaN or infinite, so its weights are unusable.")
        return dict(zip(vectors, scores.tolist(), strict=True))

    def _vectors(self, photos: Sequence[Photo]) -> dict[int, bytes]:
        known = [self._index.lookup(photo) for photo in photos]
        vectors = {row: vector for row, (_, vector) in enumerate(known) if vector}
        if not (new := [row for row in range(len(photos)) if row not in vectors]):
            return vectors
        with self.model.context.progress.track("index", len(new)) as advance:
            for rows in chunked(new, _AT_ONCE):
                images = {row: photos[row].read() for row in rows if self._usable(row, photos[row])}
                found = {image: self._index.vector(image) for image in images.values()}
                if unseen := [image for image, vector in found.items() if not vector]:
                    encoded = self.model.index_images(unseen).float().cpu().numpy()
                    found |= {image: vector.tobytes() for image, vector in zip(unseen, encoded, strict=True)}
                vectors |= {row: found[image] or b"" for row, image in images.items()}
                self._index.add([(photos[row], known[row][0], image, vectors[row]) for row, image in images.items()])
                advance(len(rows))
        return vectors


def _best(scores: Mapping[int, float], count: int) -> list[int]:
    return sorted(scores, key=lambda row: (-scores[row], row))[:count]
