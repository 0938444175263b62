"""A frozen dual encoder, with a small head that reads its patches and adds to its score."""

import json
import re
from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

from cfsdk import Adaptation, Block, Scores, UserError
from cfsdk.kit import AdaptableModel, nouns
from cfsdk_plugins.models.dual_encoder import DualEncoder
from cfsdk_plugins.models.options import RerankerOptions

K = TypeVar("K", bound=Hashable)
H = TypeVar("H", bound="PatchHead")

_FILE, _MODEL_FILE = "head.safetensors", "cfsdk_model.json"
_MOST_WORDS = 64
_KEPT_IMAGES, _KEPT_TEXTS = 2048, 50_000  # In memory: 1.2 GB and 150 MB for a base-sized model.


def words_of(text: str) -> list[str]:
    """Split a caption into the words that the head reads. "Isn't" is "is" and "not"."""
    return re.findall(r"[^\W_]+|,", re.sub(r"n['’]t\b|(?<=\bcan)not\b", " not", text.lower()))[:_MOST_WORDS] or [","]  # noqa: RUF001


def patches_of(model: Any, tokens: Tensor) -> Tensor:
    """Return (images, patches, width) unit vectors: what the image's embedding would be if it attended to one patch.

    `tokens` are what SigLIP's pooling head reads, or what CLIP's last layer does.
    """
    vision = model.vision_model
    if model.config.model_type == "clip":
        last = vision.encoder.layers[-1]
        values = last.self_attn.out_proj(last.self_attn.v_proj(last.layer_norm1(tokens[:, 1:])))
        return normalize(model.visual_projection(vision.post_layernorm(values)), dim=-1)
    attention = vision.head.attention
    values = linear(tokens, attention.in_proj_weight.chunk(3)[2], attention.in_proj_bias.chunk(3)[2])
    return normalize(attention.out_proj(values), dim=-1)


def _remembered(
    kept: dict[K, Tensor], most: int, keys: Sequence[K], compute: Callable[[list[K]], Tensor]
) -> list[Tensor]:
    """Return a tensor for each key. The oldest ones are forgotten once there are too many."""
    if new := [key for key in dict.fromkeys(keys) if key not in kept]:
        kept.update(zip(new, (row.clone() for row in compute(new)), strict=True))
    found = [kept[key] for key in keys]
    while len(kept) > most:
        del kept[next(iter(kept))]
    return found


class PatchHead(nn.Module):
    """The learnt part of a `PatchEncoder`. Its output starts at zero.

    Attributes:
        notes: What it was built from. They are saved with its weights.
        keywords: The number, from 1, of each word that tells the sets' captions apart.
        share: Scales its output. It is below 1 in an export that is blended toward the base.
    """

    share: Tensor

    def __init__(self, notes: Mapping[str, Any]) -> None:
        super().__init__()
        self.notes, self.keywords = dict(notes), {word: row for row, word in enumerate(notes["keywords"], 1)}
        self.register_buffer("share", torch.ones(()))

    def heeds(self, words: Sequence[str]) -> bool:
        """Say whether it scores a caption. One that has none of its keywords is left to the base model."""
        return not self.keywords or any(word in self.keywords for word in words)


class PatchEncoder(DualEncoder, Generic[H]):
    """The base model's cosine, plus a head's logit. Without a head it is the base model.

    A subclass gives `build` and `logits`, and its plugin's name as `export_format`. Its `encode_images` and
    `encode_texts` are the base model's, and serve a search to choose its shortlist.

    Attributes:
        reading: Turns a caption into the words that the head reads while it trains.
    """

    options: RerankerOptions
    abilities = ("head",)
    reading: Callable[[str], list[str]] = staticmethod(words_of)
    words_of = staticmethod(words_of)

    @abstractmethod
    def build(self, notes: Mapping[str, Any], width: int) -> H:
        """Return an untrained head for embeddings of this width."""

    @abstractmethod
    def logits(self, blocks: Sequence[Block]) -> list[Tensor]:
        """Return what the head adds to each block's scaled similarities."""

    @property
    def shortlist(self) -> int:
        return self.options.shortlist

    @cached_property
    def _images(self) -> dict[tuple[bytes, bool], Tensor]:
        return {}

    @cached_property
    def _texts(self) -> dict[str, Tensor]:
        return {}

    @cached_property
    def _words(self) -> dict[str, Tensor]:
        return {}

    @cached_property
    def head(self) -> H | None:
        """An exported folder brings its own."""
        if not any((self.checkpoint.folder / name).is_file() for name in (_FILE, _MODEL_FILE)):
            if not self.context.samples():  # A run has yet to train it.
                self.context.progress.note("warning: the model has no trained head, so it scores as its base does")
            return None
        with self.checkpoint.loading("Export the model again."):
            return self._read_head(self.checkpoint.file(_FILE))

    def unload(self) -> None:
        super().unload()
        for name in ("head", "reading", "_images", "_texts", "_words", "_centre"):
            vars(self).pop(name, None)

    def expect(self, adaptation: Adaptation) -> None:
        if (adaptation.vision, adaptation.text) != (None, None):
            raise UserError(
                f"the model `{self.export_format}` takes no LoRA. Set the trainer to `head`, or choose another model."
            )

    def _tokens(self, images: Sequence[bytes], squash: bool) -> Tensor:
        """Return what the vision tower's last attention reads."""
        pixels = self.network.pixels(images, squash).to(self.context.device)
        return self.network.vision.run(pixels, pixels.new_zeros(len(pixels), dtype=torch.long), 0, self._cut)

    @property
    def _cut(self) -> int:
        return -2 if self.network.is_clip else -1

    def features(self, images: Sequence[bytes], whole: bool) -> list[Tensor]:
        """Return (1 + patches, width) unit vectors for each image: its embedding, and then its patches row by row."""
        network = self.network
        squash = whole and network.crops

        def encode(some: Sequence[bytes]) -> Tensor:
            tokens = self._tokens(some, squash)
            pooled = network.vision.run(tokens, tokens.new_zeros(len(some), dtype=torch.long), self._cut)
            return torch.cat([pooled[:, None], patches_of(network.model, tokens)], 1).half()

        def stored(keys: list[tuple[bytes, bool]]) -> Tensor:
            files, how = [image for image, _ in keys], f"{type(network.processor.image_processor).__name__} {squash}"
            rows = self.stored("patches", how, files, lambda rows: encode([files[row] for row in rows]))
            return rows.to(self.context.device).float()

        return _remembered(self._images, _KEPT_IMAGES, [(image, squash) for image in images], stored)

    def encode_images(self, images: Sequence[bytes], whole: bool) -> Tensor:
        return torch.stack([rows[0] for rows in self.features(images, whole)])

    def encode_texts(self, texts: Sequence[str]) -> Tensor:
        return torch.stack(_remembered(self._texts, _KEPT_TEXTS, texts, super().encode_texts))

    @cached_property
    def _centre(self) -> Tensor:
        """What all prompts share. Taken off a word's embedding, it leaves what is particular to the word."""
        return self.encode_texts([f"a photo of a {name}" for name in nouns.COCO_NAMES]).mean(0)

    def word_vectors(self, words: Sequence[str]) -> Tensor:
        """Return a unit vector for each word. It does not depend on the caption, so a word is encoded only once."""

        def encode(new: list[str]) -> Tensor:
            vectors = DualEncoder.encode_texts(self, [f"a photo of a {word}" for word in new]) - self._centre
            return normalize(vectors, dim=-1).half().float()  # As they are saved.

        return torch.stack(_remembered(self._words, _KEPT_TEXTS, words, encode))

    def read(self, text: str) -> tuple[Hashable, bool]:
        tokens, cut = super().read(text)
        return (tokens, tuple(words_of(text))), cut

    def score(self, blocks: Sequence[Block]) -> Scores:
        base = AdaptableModel.score(self, blocks)
        if self.head is None:
            return base
        answers = [
            cosines + logits / self.scale for cosines, logits in zip(base.blocks, self.logits(blocks), strict=True)
        ]
        return Scores(answers, base.images, base.texts, base.image_features, base.text_features)

    @staticmethod
    def by_block(logits: Tensor, blocks: Sequence[Block]) -> list[Tensor]:
        """Cut the logits of all pairs, block after block and image after image, into a matrix for each block."""
        shapes = [(len(block.images), len(block.texts)) for block in blocks]
        return [part.view(shape) for part, shape in zip(logits.split([a * b for a, b in shapes]), shapes, strict=True)]

    def preprocessing(self) -> dict[str, str]:
        loading = "`cfsdk.load` reads this folder. transformers alone loads the base model, without the head."
        return super().preprocessing() | {"Loading": loading}

    def add_head(
        self,
        keywords: Sequence[str] = (),
        place_words: Sequence[str] = (),
        idioms: Sequence[str] = (),
        things: Sequence[str] = (),
    ) -> H:
        """Attach a new head, which changes no score yet. The arguments say what the training captions are made of."""
        notes = {"keywords": keywords, "place_words": place_words, "idioms": idioms, "things": things}
        self.head = head = self.build(notes, len(self._centre)).to(self.context.device)
        return head

    def scale_adapter(self, scale: float) -> None:
        assert self.head is not None
        self.head.share.fill_(scale)

    def _write_head(self, file: Path) -> None:
        """The words that it has met go along, so that a query seldom has to wait for one to be encoded."""
        if self.head is None:
            raise RuntimeError("there is no head to save")
        words = sorted(self._words)
        tensors = {**self.head.state_dict(), "centre": self._centre, "words": self.word_vectors(words or ["a"]).half()}
        notes = json.dumps({**self.head.notes, "model": self.export_format, "words": words or ["a"]})
        save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, file, {"cfsdk": notes})

    def _read_head(self, file: Path) -> H:
        with safe_open(file, "pt") as stored:
            notes = json.loads(stored.metadata()["cfsdk"])
        if (model := notes.get("model", "grounded")) != self.export_format:
            raise UserError(f"{file} is a head of the model `{model}`. Set model.name to that.")
        tensors = load_file(file, self.context.device)
        self._centre = tensors.pop("centre")
        self._words.update(zip(notes["words"], tensors.pop("words").float(), strict=True))
        head = self.build(notes, len(self._centre)).to(self.context.device)
        head.load_state_dict(tensors)
        return head.requires_grad_(False)

    def write_adapter(self, folder: Path) -> dict[str, Any]:
        self._write_head(folder / _FILE)
        return {"head": _FILE, "bias": self.bias.item()}

    def read_adapter(self, folder: Path, notes: Mapping[str, Any]) -> None:
        if "head" not in notes:
            raise UserError(f"{folder} holds no head. Load it into the model that its run's config.yaml names.")
        self.head = self._read_head(folder / _FILE)
        self.bias.data.fill_(notes["bias"])

    def write(self, folder: Path) -> None:
        super().write(folder)
        self._write_head(folder / _FILE)
        (folder / _MODEL_FILE).write_text(json.dumps({"name": self.export_format, "shortlist": self.shortlist}))
