"""Real SD-XL, SD3 and PixArt-alpha pipelines and IP-Adapters at tiny size, with random weights, saved to disk."""

import string

# Far less noise than the real schedules have. A random denoiser removes none, so it would drown every other effect.
NOISE = {"beta_start": 0.0001, "beta_end": 0.002}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
VISION |= {"image_size": 16, "patch_size": 8}


def _clip(projected):
    from transformers import CLIPTextConfig, CLIPTextModel, CLIPTextModelWithProjection, CLIPTokenizer

    letters = string.ascii_lowercase + ","
    pieces = [*letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    tokenizer = CLIPTokenizer(vocab={piece: id for id, piece in enumerate(pieces)}, merges=[], model_max_length=77)
    ids = {"bos_token_id": len(pieces) - 2, "eos_token_id": len(pieces) - 1, "pad_token_id": len(pieces) - 1}
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = CLIPTextConfig(vocab_size=len(pieces), projection_dim=8, **sizes, **ids)
    model = (CLIPTextModelWithProjection if projected else CLIPTextModel)(config)
    model.get_input_embeddings().weight.data.normal_()  # The pipelines read its states before their last norm.
    return tokenizer, model


def _t5():
    from transformers import T5Config, T5EncoderModel, T5Tokenizer

    pieces = ["<pad>", "</s>", "<unk>", "▁", ",", *string.ascii_lowercase]
    tokenizer = T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0)
    return tokenizer, T5EncoderModel(
        T5Config(vocab_size=len(pieces), d_model=24, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    )


def _vae(channels=4, **config):
    from diffusers import AutoencoderKL

    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
    vae = AutoencoderKL(block_out_channels=(4,) * 4, norm_num_groups=2, latent_channels=channels, **blocks, **config)
    vae.quant_conv.weight.data.mul_(10)  # So that latents are about as large as the noise.
    return vae


def _sdxl():
    from diffusers import EulerDiscreteScheduler, StableDiffusionXLPipeline, UNet2DConditionModel

    (tokenizer, first), (_, second) = _clip(False), _clip(True)
    unet = UNet2DConditionModel(
        sample_size=8,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        block_out_channels=(16, 16, 16),
        layers_per_block=1,
        norm_num_groups=2,
        attention_head_dim=2,
        use_linear_projection=True,
        cross_attention_dim=16,
        addition_embed_type="text_time",
        addition_time_embed_dim=4,
        projection_class_embeddings_input_dim=6 * 4 + 8,
    )
    scheduler = EulerDiscreteScheduler(**NOISE)
    return StableDiffusionXLPipeline(_vae(), first, second, tokenizer, tokenizer, unet, scheduler)


def _sd3(**config):
    from diffusers import FlowMatchEulerDiscreteScheduler, SD3Transformer2DModel, StableDiffusion3Pipeline

    (tokenizer, first), (_, second), (t5_tokenizer, t5) = _clip(True), _clip(True), _t5()
    transformer = SD3Transformer2DModel(
        sample_size=8,
        num_layers=3,
        attention_head_dim=8,
        num_attention_heads=2,
        caption_projection_dim=16,
        joint_attention_dim=24,
        pooled_projection_dim=16,
        pos_embed_max_size=16,
        **config,
    )
    return StableDiffusion3Pipeline(
        transformer=transformer,
        scheduler=FlowMatchEulerDiscreteScheduler(shift=3),
        vae=_vae(16, shift_factor=0.06, scaling_factor=1.5),
        text_encoder=first,
        tokenizer=tokenizer,
        text_encoder_2=second,
        tokenizer_2=tokenizer,
        text_encoder_3=t5,
        tokenizer_3=t5_tokenizer,
    )


def _pixart():
    from diffusers import DPMSolverMultistepScheduler, PixArtAlphaPipeline, PixArtTransformer2DModel

    sizes = {"num_attention_heads": 2, "attention_head_dim": 12, "cross_attention_dim": 24, "caption_channels": 24}
    transformer = PixArtTransformer2DModel(sample_size=8, num_layers=2, use_additional_conditions=False, **sizes)
    return PixArtAlphaPipeline(*_t5(), _vae(), transformer, DPMSolverMultistepScheduler(**NOISE))


def tiny_pipeline(family, folder):
    """Save a pipeline of "sdxl", "sd3", "sd35" (with q and k norms, and a dual-attention block) or "pixart"."""
    import torch

    torch.manual_seed(0)
    builders = {"sdxl": _sdxl, "sd3": _sd3, "pixart": _pixart}
    pipe = _sd3(qk_norm="rms_norm", dual_attention_layers=(0,)) if family == "sd35" else builders[family]()
    _unsettle(pipe.unet if family == "sdxl" else pipe.transformer)
    pipe.save_pretrained(folder)
    return str(folder)


def _unsettle(module):
    """Fresh norms are all ones, which would hide the use of a wrong one, and fresh attention counts for little."""
    for name, weight in module.named_parameters():
        if "norm" in name and weight.ndim == 1:
            weight.data.add_(0.3 * weight.new_empty(weight.shape).normal_())
        elif any(part in name for part in ("to_v", "add_v", "to_out")):
            weight.data.mul_(2)


def tiny_adapter(family, pipeline, folder):
    """Save an IP-Adapter for a tiny pipeline, in the published layout, and return its options."""
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(1)
    weights = (_sdxl_adapter if family == "sdxl" else _sd3_adapter)(pipeline, folder / "models" / "image_encoder")
    save_file({key: value.contiguous() for key, value in weights.items()}, folder / "models" / "adapter.safetensors")
    return {"checkpoint": str(folder), "weights": "models/adapter.safetensors"}


def _sdxl_adapter(pipeline, encoder):
    import torch
    from diffusers import UNet2DConditionModel
    from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

    CLIPVisionModelWithProjection(
        CLIPVisionConfig(projection_dim=12, initializer_factor=10.0, **VISION)
    ).save_pretrained(encoder)
    shapes = {"proj.weight": (4 * 16, 12), "proj.bias": (4 * 16,), "norm.weight": (16,), "norm.bias": (16,)}
    weights = {f"image_proj.{key}": torch.randn(shape) for key, shape in shapes.items()}
    unet = UNet2DConditionModel.from_pretrained(pipeline, subfolder="unet")
    for number, name in enumerate(unet.attn_processors):
        if ".attn2." in name:
            width = unet.get_submodule(name.removesuffix(".processor")).to_q.out_features
            weights |= {f"ip_adapter.{number}.to_{x}_ip.weight": torch.randn(width, 16) / 4 for x in "kv"}
    return weights


def _sd3_adapter(pipeline, encoder):
    from diffusers import SD3Transformer2DModel
    from diffusers.models.attention_processor import SD3IPAdapterJointAttnProcessor2_0
    from diffusers.models.embeddings import IPAdapterTimeImageProjection
    from transformers import SiglipImageProcessor, SiglipVisionConfig, SiglipVisionModel

    SiglipVisionModel(SiglipVisionConfig(**VISION)).save_pretrained(encoder)
    SiglipImageProcessor(size={"height": 16, "width": 16}).save_pretrained(encoder)
    projection = IPAdapterTimeImageProjection(16, 16, hidden_dim=64, heads=1, num_queries=3, timestep_in_dim=8)
    weights = {f"image_proj.{key}": value for key, value in projection.state_dict().items()}
    for number in range(len(SD3Transformer2DModel.from_pretrained(pipeline, subfolder="transformer").attn_processors)):
        processor = SD3IPAdapterJointAttnProcessor2_0(16, 16, 8, timesteps_emb_dim=64)
        _unsettle(processor)
        weights |= {f"ip_adapter.{number}.{key}": value for key, value in processor.state_dict().items()}
    return weights
