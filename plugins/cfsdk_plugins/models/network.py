"""A loaded CLIP or SigLIP, with the preprocessing that it was trained with."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from cfsdk import UserError, open_image
from cfsdk_plugins.models.checkpoint import Checkpoint
from cfsdk_plugins.models.towers import towers_of


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back transformers' bars and its harmless warnings. What matters in them is checked here."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


class Network:
    """The weights and the processor of a checkpoint.

    Attributes:
        model: The transformers model, frozen, in float32.
        processor: Its processor.
        vision: Its vision tower.
        text: Its text tower.
        bias: SigLIP's `logit_bias`, or a new zero for CLIP.
        adapted: The PEFT wrapper, once an adapter is attached.
    """

    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        from transformers import AutoModel, AutoProcessor

        folder, name = checkpoint.folder, checkpoint.name
        try:
            with quietly():
                self.model, found = AutoModel.from_pretrained(
                    folder,
                    dtype=torch.float32,
                    attn_implementation="sdpa",
                    use_safetensors=not checkpoint.is_pickled,
                    trust_remote_code=False,
                    output_loading_info=True,
                )
                self.processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
        except Exception as error:  # A damaged file raises whatever its parser does.
            cause = (str(error).strip() or type(error).__name__).splitlines()[0]
            raise UserError(
                f"{name} cannot be loaded ({cause}). Download or save the checkpoint again, whole."
            ) from None
        if missing := sorted(found["missing_keys"]):
            raise UserError(
                f"{name} lacks {len(missing)} of its weights, such as {missing[0]}. Use a whole checkpoint."
            )
        tokenizer = self.processor.tokenizer
        if len(tokenizer) <= len(tokenizer.all_special_ids):  # transformers makes an empty one without complaint.
            raise UserError(f"{name} has no tokenizer files. Save the processor beside the model.")
        self.model.requires_grad_(False).eval().to(device)
        self.vision, self.text = towers_of(self.model)
        self.is_clip = self.model.config.model_type == "clip"
        zero = torch.zeros(1, device=device)
        self.bias: Tensor = zero if self.is_clip else self.model.logit_bias
        self.adapted: Any = None
        self._token_ids = lru_cache(maxsize=100_000)(self._tokenise)

    @property
    def crops(self) -> bool:
        return bool(getattr(self.processor.image_processor, "do_center_crop", False))

    def pixels(self, images: Sequence[bytes], squash: bool) -> Tensor:
        """Preprocess encoded images. With `squash` they are resized to a square in place of being cropped to one."""
        pictures, options = [open_image(io.BytesIO(image)) for image in images], {}
        if squash:
            side = self.model.config.vision_config.image_size
            pictures = [picture.resize((side, side), Image.Resampling.BICUBIC) for picture in pictures]
            options = {"do_resize": False, "do_center_crop": False}
        pixels: Tensor = self.processor.image_processor(pictures, return_tensors="pt", **options)["pixel_values"]
        return pixels

    def tokens(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        """Return token ids, and the position of the token that each text is read out from."""
        ids = torch.from_numpy(np.stack([self._token_ids(text) for text in texts]))
        if not self.is_clip:
            return ids, torch.full((len(ids),), ids.shape[1] - 1)
        return ids, (ids == self.processor.tokenizer.eos_token_id).int().argmax(dim=1)

    def _tokenise(self, text: str) -> Any:
        # SigLIP reads the last position and was trained without an attention mask, so padding is always full.
        length = self.model.config.text_config.max_position_embeddings
        encoded = self.processor.tokenizer(text, padding="max_length", truncation=True, max_length=length)
        return np.array(encoded["input_ids"], np.int64)
