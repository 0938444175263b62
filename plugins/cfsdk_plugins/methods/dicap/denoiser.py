"""A diffusion model in pixels or in latents, and DDIM there and back."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from cfsdk.kit import DiffusersCheckpoint

Merit = Callable[[Tensor], Tensor]
"""Maps (images, 3, height, width) values from 0 to 1 to the number that guidance should raise."""


class Denoiser:
    """The network, its noise schedule, and the autoencoder if there is one. A text condition is left empty."""

    def __init__(self, checkpoint: DiffusersCheckpoint, device: str) -> None:
        import diffusers
        import transformers

        def folder(name: str) -> Path:  # DDPM's own repositories keep all components in one folder.
            return checkpoint.folder / name if (checkpoint.folder / name).is_dir() else checkpoint.folder

        def load(kind: Any, name: str) -> Any:
            loaded = kind.from_pretrained(folder(name), **checkpoint.load_options)
            return loaded.float().requires_grad_(False).eval().to(device)

        self._device, self._condition, self._coder = device, {}, None
        with checkpoint.loading():
            if "text_encoder" in checkpoint.components:
                tokenizer = transformers.CLIPTokenizer.from_pretrained(folder("tokenizer"))
                ids = tokenizer("", padding="max_length", return_tensors="pt").input_ids.to(device)
                self._condition = {"encoder_hidden_states": load(transformers.CLIPTextModel, "text_encoder")(ids)[0]}
            self._unet = load(diffusers.UNet2DConditionModel if self._condition else diffusers.UNet2DModel, "unet")
            for name, kind in (("vae", diffusers.AutoencoderKL), ("vqvae", diffusers.VQModel)):
                self._coder = load(kind, name) if name in checkpoint.components else self._coder
            config = diffusers.DDIMScheduler.load_config(folder("scheduler"))
        known = ("num_train_timesteps", "beta_start", "beta_end", "beta_schedule", "trained_betas")
        self._levels = diffusers.DDIMScheduler(**{key: config[key] for key in known if key in config}).alphas_cumprod
        self._predicts = config.get("prediction_type", "epsilon")

    @cached_property
    def size(self) -> tuple[int, int]:
        """The (width, height) of its pictures."""
        factor = 2 ** (len(self._coder.config.block_out_channels) - 1) if self._coder else 1
        side = self._unet.config.sample_size
        height, width = (side, side) if isinstance(side, int) else side
        return width * factor, height * factor

    def _encode(self, pixels: Tensor) -> Tensor:
        signed = pixels.to(self._device) * 2 - 1
        if not self._coder:
            return signed
        found = self._coder.encode(signed)
        latents: Tensor = found.latent_dist.mode() if "latent_dist" in found else found.latents
        return latents * float(self._coder.config.scaling_factor)

    def _decode(self, latents: Tensor) -> Tensor:
        if self._coder:
            latents = self._coder.decode(latents / self._coder.config.scaling_factor).sample
        return (latents + 1) / 2

    def _weights(self, time: int) -> tuple[float, float]:
        """Return the weights of the picture and of the noise. Time -1 is the clean picture."""
        level = float(self._levels[time]) if time >= 0 else 1.0
        return level**0.5, (1 - level) ** 0.5

    def _noise(self, state: Tensor, time: int) -> Tensor:
        condition = {name: value.expand(len(state), -1, -1) for name, value in self._condition.items()}
        said: Tensor = self._unet(state, time, **condition).sample[:, : state.shape[1]]
        kept, lost = self._weights(time)
        if self._predicts == "v_prediction":
            return kept * said + lost * state
        return (state - kept * said) / lost if self._predicts == "sample" else said

    def _move(self, state: Tensor, noise: Tensor, start: int, end: int) -> Tensor:
        """DDIM's step, in either direction. It never clips, as that could not be undone."""
        (kept, lost), (then_kept, then_lost) = self._weights(start), self._weights(end)
        return then_kept * (state - lost * noise) / kept + then_lost * noise

    def times(self, depth: float, steps: int) -> list[int]:
        """Return the times of a path from the clean picture, in even steps."""
        last = max(round(depth * len(self._levels)) - 1, 0)
        return sorted({round(-1 + (last + 1) * step / steps) for step in range(steps + 1)})

    @torch.no_grad()
    def invert(self, pixels: Tensor, times: list[int]) -> Tensor:
        state = self._encode(pixels)
        for start, end in pairwise(times):
            state = self._move(state, self._noise(state, end), start, end)
        return state

    @torch.no_grad()
    def denoise(self, state: Tensor, times: list[int], merit: Merit | None = None) -> Tensor:
        """Go back to a picture. A classifier knows only clean pictures, so `merit` is shown the predicted one."""
        for start, end in pairwise(times[::-1]):
            noise, (kept, lost) = self._noise(state, start), self._weights(start)
            if merit:
                with torch.enable_grad():
                    clean = ((state - lost * noise) / kept).requires_grad_()
                    (slope,) = torch.autograd.grad(merit(self._decode(clean)), clean)
                noise = noise - lost * slope / kept
            state = self._move(state, noise, start, end)
        return self._decode(state).clamp(0, 1)

    @torch.no_grad()
    def steer(self, state: Tensor, times: list[int], merit: Merit, strength: float) -> Tensor:
        """Go back to a picture, with a push of a fixed size in each step.

        The gradient passes through the network and is blurred, which keeps of it mostly what a real picture could show.
        """
        for start, end in pairwise(times[::-1]):
            kept, lost = self._weights(start)
            with torch.enable_grad():
                noise = self._noise(noisy := state.clone().requires_grad_(), start)
                (slope,) = torch.autograd.grad(merit(self._decode((noisy - lost * noise) / kept)), noisy)
            slope = avg_pool2d(pad(slope, (1,) * 4, "reflect"), 3, 1)
            noise = noise - strength * slope / slope.square().mean((1, 2, 3), keepdim=True).sqrt().clamp(min=1e-12)
            if not self._coder:  # Predicted pixels that leave their range would end as garish colours.
                noise = (state - kept * ((state - lost * noise) / kept).clamp(-1, 1)) / lost
            state = self._move(state, noise, start, end)
        return self._decode(state).clamp(0, 1)
