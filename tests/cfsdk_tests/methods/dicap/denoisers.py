"""The pipelines that DiCap takes, at tiny size, and class folders for them."""

import shutil

import numpy as np
from PIL import Image

from cfsdk_tests.support.pipelines import NOISE, _clip, _vae

TINTS = {"brick": (170, 90, 80), "grass": (90, 170, 80), "sea_water": (80, 90, 170), "straw": (170, 170, 80)}


def tiny_denoiser(kind, folder):
    """Save "ddpm" with all its files in one folder, as the published one has them, or "ldm" or "sd"."""
    import diffusers
    import torch

    torch.manual_seed(0)
    sizes = {"block_out_channels": (8,), "norm_num_groups": 2, "layers_per_block": 1}
    blocks = {"down_block_types": ("DownBlock2D",), "up_block_types": ("UpBlock2D",), **sizes}
    schedule = diffusers.DDIMScheduler(**NOISE, steps_offset=1, clip_sample=False)
    if kind == "sd":
        (tokenizer, encoder), text = _clip(False), {"cross_attention_dim": 8, "attention_head_dim": 2}
        unet = diffusers.UNet2DConditionModel(sample_size=4, **blocks, **text)
        pipe = diffusers.StableDiffusionPipeline(_vae(), encoder, tokenizer, unet, schedule, None, None, None, False)
    elif kind == "ldm":
        pipe = diffusers.LDMPipeline(diffusers.VQModel(**sizes), diffusers.UNet2DModel(32, **blocks), schedule)
    else:
        pipe = diffusers.DDPMPipeline(diffusers.UNet2DModel(32, **blocks), schedule)
        pipe.unet.conv_out.weight.data.mul_(0.1)
    pipe.save_pretrained(folder)
    for file in list(folder.glob("*/*")) if kind == "ddpm" else ():
        shutil.move(file, folder)
    for part in ("unet", "scheduler") if kind == "ddpm" else ():
        (folder / part).rmdir()
    return str(folder)


def tiny_backbone(folder):
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, patch_size=28)
    transformers.Dinov2Model(config).save_pretrained(folder)
    transformers.BitImageProcessor().save_pretrained(folder)
    return str(folder)


def write_classes(folder, each=6):
    """Write blotchy squares of one tint for each class."""
    rng = np.random.default_rng(0)
    for name, tint in TINTS.items():
        (folder / name).mkdir(parents=True)
        for number in range(each):
            blotches = (rng.normal(0, 25, (4, 4, 1)) + tint).clip(0, 255).astype(np.uint8)
            Image.fromarray(blotches).resize((32, 32)).save(folder / name / f"{number}.png")
    return folder
