"""SmolVLM and other Idefics3 models, scored by a caption's likelihood."""

import io
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from cfsdk import UserError, open_image
from cfsdk_plugins.models.adaptable import Side
from cfsdk_plugins.models.checkpoint import Checkpoint
from cfsdk_plugins.models.generative.captioner import Captioner, Prompt
from cfsdk_plugins.models.generative.likelihood import Likelihood
from cfsdk_plugins.models.loading import load_model, load_processor, require_vocabulary
from cfsdk_plugins.models.options import SmolVlmOptions


class SmolVlmNetwork(Captioner):
    """Sees an image as one tile: splitting it would cost 17 times as much."""

    projection = "model.connector.modality_projection.proj"
    decoder = "model.text_model"
    head = "lm_head"

    def __init__(self, checkpoint: Checkpoint, options: SmolVlmOptions, device: str) -> None:
        model = load_model(checkpoint, "AutoModelForImageTextToText", attn_implementation="sdpa")
        self.processor = processor = load_processor(checkpoint)
        require_vocabulary(checkpoint.name, processor.tokenizer)
        if not processor.chat_template:
            raise UserError(f"{checkpoint.name} has no chat template. Save the processor beside the model.")
        prompt = _prompt(processor, options.prompt)
        super().__init__(model, processor.tokenizer, prompt, options.max_tokens, device)

    def look(self, images: Sequence[bytes]) -> Tensor:
        pictures = [[open_image(io.BytesIO(image))] for image in images]
        pixels = self.processor.image_processor(pictures, do_image_splitting=False, return_tensors="pt")["pixel_values"]
        inner = self.model.model
        # One at a time: each has a thousand patches, so a batch gains nothing and takes much memory.
        states = torch.cat([inner.vision_model(tile.to(self.model.device)).last_hidden_state for tile in pixels])
        joined: Tensor = inner.connector.pixel_shuffle(states, inner.connector.scale_factor)
        return joined


def _prompt(processor: Any, request: str) -> Prompt:
    content = [{"type": "image"}, {"type": "text", "text": request}]
    chat = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    images = [[Image.new("RGB", (32, 32))]]
    ids = list(
        processor(text=[chat], images=images, do_image_splitting=False, add_special_tokens=False)["input_ids"][0]
    )
    slots = [place for place, id in enumerate(ids) if id == processor.image_token_id]
    end = processor.tokenizer.encode(str(processor.end_of_utterance_token), add_special_tokens=False)
    return Prompt(ids[: slots[0]], ids[slots[-1] + 1 :], end, lead=" ")


class SmolVlm(Likelihood):
    """The caption is the assistant's reply to the image and `prompt`."""

    Options = SmolVlmOptions
    options: SmolVlmOptions

    _model_types = ("idefics3",)
    _frozen_code = ("generative/smolvlm.py",)

    @cached_property
    def _network(self) -> SmolVlmNetwork:
        return SmolVlmNetwork(self._checkpoint, self.options, self.context.device)

    def _inspect(self) -> dict[Side, int]:
        config, name = self._checkpoint.config, self.options.checkpoint
        text = config.get("text_config") or {}
        if (kind := config.get("model_type")) not in self._model_types:
            what = "SmolVLM2" if kind == "smolvlm" else f'"{kind}"'
            raise UserError(f"{name} is a {what} model. Set `checkpoint` to a first-generation SmolVLM, or Idefics3.")
        if (kind := text.get("model_type", "llama")) != "llama":
            raise UserError(f'{name} is built on a "{kind}". Set `checkpoint` to a model that is built on a Llama.')
        self._checkpoint.is_pickled  # noqa: B018 - raises if there are no usable weights.
        return {"vision": 0, "text": text.get("num_hidden_layers", 32)}

    def _write(self, folder: Path) -> None:
        self._network.model.save_pretrained(folder)
        self._network.processor.save_pretrained(folder)
