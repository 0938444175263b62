"""CLIP and SigLIP through transformers."""

import hashlib
import json
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from cfsdk import Adaptation, Model, UserError
from cfsdk_plugins.models import activations
from cfsdk_plugins.models.checkpoint import Checkpoint
from cfsdk_plugins.models.network import Network, quietly
from cfsdk_plugins.models.options import TransformersOptions

ADAPTER_VERSION = 1
_NOTES = "cfsdk.json"

Side = Literal["vision", "text"]


class DualEncoder(Model):
    """A model with one vector for each image and text. What lies below the adapter is computed once, and stored."""

    Options = TransformersOptions
    options: TransformersOptions

    _adaptation: Adaptation | None = None

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(self.options.checkpoint, self.options.revision, self.options.allow_pickle)

    @cached_property
    def _network(self) -> Network:
        return Network(self._checkpoint, self.context.device)

    def check(self) -> None:
        config, name = self._checkpoint.config, self.options.checkpoint
        if config.get("model_type") not in ("clip", "siglip"):
            raise UserError(f'{name} is a "{config.get("model_type")}" model. Choose a CLIP or SigLIP checkpoint.')
        self._checkpoint.is_pickled  # noqa: B018 - raises if there are no usable weights.
        for side in ("vision", "text"):
            layers = getattr(self._adaptation, side, None)
            depth = config.get(f"{side}_config", {}).get("num_hidden_layers", 12)
            if isinstance(layers, int) and layers > depth:
                raise UserError(f"{name} has {depth} {side} layers, not {layers}. Lower trainer.{side}_layers.")

    def fetch(self) -> None:
        self._network  # noqa: B018 - loading is the only sure test of the files.

    def fingerprint(self) -> str:
        return self._checkpoint.version

    def unload(self) -> None:
        vars(self).pop("_network", None)

    def expect(self, adaptation: Adaptation) -> None:
        self._adaptation = adaptation

    def encode_images(self, images: Sequence[bytes], whole: bool) -> Tensor:
        network = self._network
        squash = whole and network.crops
        how = f"{type(network.processor.image_processor).__name__} {squash}"
        first = torch.zeros(len(images), dtype=torch.long)
        return self._encode(
            "vision", images, how, lambda rows: network.pixels([images[r] for r in rows], squash), first
        )

    def encode_texts(self, texts: Sequence[str]) -> Tensor:
        ids, positions = self._network.tokens(texts)
        # Texts that the tokenizer makes equal share a row, so that they tie exactly.
        ids, rows = ids.unique(dim=0, return_inverse=True)
        positions = positions.new_empty(len(ids)).scatter_(0, rows, positions)
        return self._encode("text", [row.tobytes() for row in ids.numpy()], "", lambda some: ids[some], positions)[rows]

    def _encode(
        self, side: Side, keys: Sequence[bytes], how: str, inputs: Callable[[list[int]], Tensor], positions: Tensor
    ) -> Tensor:
        tower, device = getattr(self._network, side), self.context.device
        cut, positions = tower.frozen_steps(getattr(self._adaptation, side, None)), positions.to(device)

        def frozen(rows: list[int]) -> Tensor:
            # Always in float32, so that what is stored does not depend on who asked first.
            with torch.no_grad(), torch.autocast(torch.device(device).type, enabled=False):
                states: Tensor = tower.run(inputs(rows).to(device), positions[rows], stop=cut)
            return states

        if cut:
            name = hashlib.sha256(f"{self.fingerprint()} {_code_version()} {how}".encode()).hexdigest()[:20]
            folder = self.context.cache / "activations" / f"{name}-{side}-{cut}"
            states = activations.stored(folder, keys, frozen, self.options.batch_size)
        else:
            states = inputs(list(range(len(keys))))
        features: Tensor = tower.run(states.to(device), positions, start=cut)
        return features

    @property
    def scale(self) -> Tensor:
        scale: Tensor = self._network.model.logit_scale.exp().squeeze()
        return scale

    @property
    def bias(self) -> Tensor:
        return self._network.bias

    @property
    def has_bias(self) -> bool:
        return not self._network.is_clip

    def add_adapter(self, adaptation: Adaptation) -> dict[str, Tensor]:
        from peft import LoraConfig, get_peft_model

        network, self._adaptation = self._network, adaptation
        targets = network.vision.targets(adaptation.vision) + network.text.targets(adaptation.text)
        config = LoraConfig(r=adaptation.rank, lora_alpha=adaptation.alpha, target_modules=targets)
        network.adapted = get_peft_model(network.model, config)
        config.base_model_name_or_path = self.options.checkpoint
        return {name: weight for name, weight in network.model.named_parameters() if "lora_" in name}

    def save_adapter(self, folder: Path) -> None:
        if self._adaptation is None or self._network.adapted is None:
            raise RuntimeError("there is no adapter to save")
        self._network.adapted.save_pretrained(folder, save_embedding_layers=False)
        (folder / "README.md").unlink(missing_ok=True)  # PEFT's blank model card.
        notes = {"base": self.fingerprint(), "bias": self.bias.item(), "adaptation": self._adaptation.model_dump()}
        (folder / _NOTES).write_text(json.dumps({"version": ADAPTER_VERSION, **notes}, indent=2))

    def load_adapter(self, folder: Path) -> None:
        from peft import PeftModel
        from safetensors import SafetensorError, safe_open

        try:
            notes = json.loads((folder / _NOTES).read_bytes())
            json.loads((folder / "adapter_config.json").read_bytes())
            safe_open(folder / "adapter_model.safetensors", "pt")  # Without it PEFT would try a pickle, then the hub.
        except (OSError, ValueError, SafetensorError) as error:
            raise UserError(f"{folder} is damaged ({error}). Delete it and repeat the command that made it.") from None
        if notes["version"] > ADAPTER_VERSION:
            raise UserError(f"{folder} was made by a newer cfsdk (format {notes['version']}). Upgrade cfsdk.")
        if notes["base"] != self.fingerprint():
            if self._checkpoint.is_local:
                raise UserError(
                    f"{self.options.checkpoint} is not the weights that {folder} was trained on. Use those."
                )
            self._checkpoint = Checkpoint(self.options.checkpoint, notes["base"], self.options.allow_pickle)
            self.unload()
        network, self._adaptation = self._network, Adaptation(**notes["adaptation"])
        network.adapted = PeftModel.from_pretrained(network.model, str(folder), torch_device=self.context.device)
        network.bias.data.fill_(notes["bias"])

    def export(self, folder: Path, format: str | None = None) -> None:
        if format not in (None, "transformers"):
            raise UserError(f'this model has no export format "{format}". It has "transformers".')
        network = self._network
        self.unload()  # Merging uses the network up.
        with quietly():
            (network.adapted.merge_and_unload() if network.adapted else network.model).save_pretrained(folder)
            network.processor.save_pretrained(folder)


@cache
def _code_version() -> str:
    """Hash the code that decides stored activations."""
    folder = Path(__file__).parent
    return hashlib.sha256(b"".join((folder / name).read_bytes() for name in ("network.py", "towers.py"))).hexdigest()
