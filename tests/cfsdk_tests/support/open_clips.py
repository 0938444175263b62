"""Real open_clip classes at tiny size, scoring with nothing but open_clip, and SigLIP's weights in its layout."""

import io
import json
import re

import torch
from PIL import Image
from safetensors.torch import load_file, save_file

TEXT = {"width": 32, "heads": 4, "layers": 3, "context_length": 24}
_TIMM = {"image_size": 32, "timm_proj": None}
_SMALL_VIT = {"embed_dim": 32, "depth": 3, "num_heads": 2, "img_size": 32, "patch_size": 8}
ARCHITECTURES = {
    "vit": {
        "quick_gelu": True,
        "vision_cfg": {"image_size": 32, "patch_size": 8, "width": 32, "head_width": 8, "layers": 3},
    },
    "resnet": {"vision_cfg": {"image_size": 32, "layers": [1, 1, 1, 1], "width": 4}},
    "convnext": {"vision_cfg": {**_TIMM, "timm_model_name": "test_convnext", "timm_pool": "", "timm_proj": "linear"}},
    # It calls its stages one by one, and never the module that holds them.
    "fastvit": {
        "vision_cfg": {
            **_TIMM,
            "timm_model_name": "fastvit_t8",
            "timm_pool": "avg",
            "timm_model_kwargs": {"layers": [1, 1, 1, 1], "embed_dims": [8, 8, 16, 16]},
        }
    },
    # Its attention has a fused `qkv` Linear, whose weight it reads without calling it.
    "eva": {
        "custom_text": True,
        "vision_cfg": {
            **_TIMM,
            "timm_model_name": "eva02_tiny_patch14_224",
            "timm_pool": "token",
            "timm_model_kwargs": _SMALL_VIT,
        },
    },
    "siglip": {
        "embed_dim": 32,
        "custom_text": True,
        "init_logit_bias": -3,
        "vision_cfg": {
            **_TIMM,
            "timm_model_name": "vit_base_patch16_siglip_224",
            "timm_pool": "map",
            "timm_proj": "none",
            "timm_model_kwargs": _SMALL_VIT,
        },
        "text_cfg": {**TEXT, "no_causal_mask": True, "proj_bias": True, "pool_type": "last", "qk_norm": True},
    },
}


def tiny_open_clip(folder, architecture="vit"):
    import open_clip

    config = {"embed_dim": 24, "text_cfg": TEXT, **ARCHITECTURES[architecture]}
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    torch.manual_seed(0)
    weights = open_clip.create_model(f"local-dir:{folder}").state_dict()
    for name, weight in weights.items():
        # Fresh biases, residual gates and heads are zero or nearly, which would hide a layer that is left out.
        if weight.ndim == 4 or (name.startswith("visual.trunk") and weight.ndim == 2):
            weight.normal_(std=(2 / weight[0].numel()) ** 0.5)
        elif name.endswith(("bias", "gamma", "bn3.weight")) and name != "logit_bias":
            weight.normal_(std=0.1)
    save_file(weights, folder / "open_clip_model.safetensors")
    return {"name": "open-clip", "checkpoint": str(folder)}


def plain_open_clip(config, images, texts, **options):
    import open_clip

    name = config["checkpoint"] if options else f"local-dir:{config['checkpoint']}"
    model, _, transform = open_clip.create_model_and_transforms(name, **options)
    pixels = torch.stack([transform(Image.open(io.BytesIO(image))) for image in images])
    with torch.no_grad():
        model.eval()
        return model.encode_image(pixels, True) @ model.encode_text(open_clip.get_tokenizer(name)(list(texts)), True).T


_VISION_NAMES = {
    "embeddings.patch_embedding": "patch_embed.proj",
    "embeddings.position_embedding.weight": "pos_embed",
    "encoder.layers": "blocks",
    "post_layernorm": "norm",
    "layer_norm": "norm",
    "self_attn.out_proj": "attn.proj",
    "self_attn.qkv_": "attn.qkv.",
    "head.probe": "attn_pool.latent",
    "head.attention.out_proj": "attn_pool.proj",
    "head.layernorm": "attn_pool.norm",
    "head.": "attn_pool.",
    "vision_model": "visual.trunk",
}
_TEXT_NAMES = {
    "embeddings.token_embedding": "token_embedding",
    "embeddings.position_embedding.weight": "positional_embedding",
    "encoder.layers": "transformer.resblocks",
    "final_layer_norm": "ln_final",
    "layer_norm": "ln_",
    "self_attn.qkv_": "attn.in_proj_",
    "self_attn": "attn",
    "fc1": "c_fc",
    "fc2": "c_proj",
    "head": "text_projection",
    "text_model": "text",
}


def carry_siglip_over(source, folder):
    """Write a transformers checkpoint of SigLIP base as open_clip's ViT-B-16-SigLIP."""
    import open_clip

    old, new = load_file(source / "model.safetensors"), {}
    for name in [name for name in old if ".q_proj." in name]:
        parts = [old.pop(name.replace("q_proj", f"{part}_proj")) for part in "qkv"]
        old[name.replace("q_proj.", "qkv_")] = torch.cat(parts)
    for kind in ("weight", "bias"):
        fused = old.pop(f"vision_model.head.attention.in_proj_{kind}")
        old[f"vision_model.head.q.{kind}"], old[f"vision_model.head.kv.{kind}"] = (
            fused[:768].clone(),
            fused[768:].clone(),
        )
    for name, weight in old.items():
        for before, after in (_VISION_NAMES if name.startswith("vision") else _TEXT_NAMES).items():
            name = name.replace(before, after)
        new[name] = weight[None] if name.endswith("pos_embed") else weight
    save_file(new, folder / "open_clip_model.safetensors")
    model = open_clip.get_model_config("ViT-B-16-SigLIP")
    # transformers computes SigLIP's GELU by its tanh approximation.
    model["vision_cfg"]["timm_model_kwargs"] = {"act_layer": "gelu_tanh"}
    model["text_cfg"]["act_kwargs"] = {"approximate": "tanh"}
    pixels = {"mean": [0.5] * 3, "std": [0.5] * 3, "resize_mode": "squash"}
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": model, "preprocess_cfg": pixels}))
    for file in source.iterdir():
        if re.search("token|spiece", file.name):
            (folder / file.name).write_bytes(file.read_bytes())
    return str(folder)
