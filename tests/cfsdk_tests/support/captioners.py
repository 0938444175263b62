"""MiniGPT-4 in its published layout at tiny size, and likelihoods worked out pair by pair with stock classes."""

import io
import string
from pathlib import Path

import torch
from PIL import Image
from safetensors.torch import load_file

from cfsdk_tests.support.blips import blip2_config
from cfsdk_tests.support.checkpoints import LAYERS
from cfsdk_tests.support.judges import tiny_vlm

REQUEST = "Describe this image briefly."


def _tiny_llama(folder):
    from transformers import LlamaConfig, LlamaForCausalLM, LlamaTokenizer

    # As in Llama's vocabulary, "###" is one token after a space and two after a word.
    merges = [("#", "#"), ("▁", "##"), ("▁##", "#")]
    pieces = ["<unk>", "<s>", "</s>", "▁", *string.ascii_letters, *string.punctuation, *map("".join, merges)]
    LlamaTokenizer(vocab={piece: id for id, piece in enumerate(pieces)}, merges=merges).save_pretrained(folder)
    config = LlamaConfig(
        **{**LAYERS, "hidden_size": 24, "num_hidden_layers": 2}, vocab_size=len(pieces), initializer_range=0.2
    )
    LlamaForCausalLM(config).save_pretrained(folder)


def tiny_minigpt4(folder, variant):
    from transformers import Blip2ForConditionalGeneration

    torch.manual_seed(0)
    t5 = {"model_type": "t5", "d_model": 4096, "d_kv": 1, "d_ff": 1, "num_heads": 1, "num_layers": 1, "vocab_size": 4}
    blip = Blip2ForConditionalGeneration(blip2_config(text_config=t5))
    for weight in (blip.query_tokens, *blip.vision_model.post_layernorm.parameters()):
        weight.data.normal_()
    blip.save_pretrained(folder / "blip", max_shard_size="200KB")
    _tiny_llama(folder / "llama")
    width = 32 if variant == "vicuna" else 4 * 32
    weights = {"llama_proj.weight": torch.randn(24, width) / width**0.5, "llama_proj.bias": torch.randn(24) / 10}
    weights["llama_model.model.layers.0.self_attn.rotary_emb.inv_freq"] = torch.ones(3)
    if variant == "vicuna":
        weights["Qformer.bert.embeddings.position_ids"] = torch.arange(512)[None]
    stored = {"model": weights, "optimizer": {"state": {}}, "config": {"run": {}}, "scaler": None, "epoch": 4}
    torch.save(stored, folder / "pretrained.pth")
    parts = {"language": {"checkpoint": str(folder / "llama")}, "vision": {"checkpoint": str(folder / "blip")}}
    return {"name": "minigpt4", "checkpoint": str(folder / "pretrained.pth"), "allow_pickle": True, **parts}


@torch.no_grad()
def plain_minigpt4(config, images, texts):
    """Follow MiniGPT-4's training step, whose loss is the caption's mean surprise. An export is read by its .pth."""
    from torchvision import transforms
    from transformers import AutoTokenizer, Blip2Config, Blip2QFormerModel, Blip2VisionModel, LlamaForCausalLM

    file = Path(config["checkpoint"])
    blip, llama = (config[part]["checkpoint"] if part in config else file / part for part in ("vision", "language"))
    layer = torch.load(file / "minigpt4.pth" if file.is_dir() else file)["model"]
    is_vicuna, sizes = layer["llama_proj.weight"].shape[1] == 32, Blip2Config.from_pretrained(blip)
    stored = {key: weight for shard in Path(blip).glob("*.safetensors") for key, weight in load_file(shard).items()}

    def filled(module, prefix):
        module.load_state_dict({k.removeprefix(prefix): w for k, w in stored.items() if k.startswith(prefix)})
        return module.eval()

    vit, norm = filled(Blip2VisionModel(sizes.vision_config), "vision_model."), torch.nn.LayerNorm(32)
    squash = transforms.Resize((32, 32), transforms.InterpolationMode.BICUBIC)
    scale = transforms.Normalize((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711))
    pixels = torch.stack([scale(transforms.ToTensor()(squash(Image.open(io.BytesIO(image))))) for image in images])
    patches = vit.encoder(vit.embeddings(pixels)).last_hidden_state
    if is_vicuna:
        qformer, queries = filled(Blip2QFormerModel(sizes.qformer_config), "qformer."), stored["query_tokens"]
        patches = filled(norm, "vision_model.post_layernorm.")(patches)
        seen = qformer(queries.expand(len(images), -1, -1), encoder_hidden_states=patches).last_hidden_state
    else:
        seen = norm(patches)[:, 1:].reshape(len(images), 4, 128)
    model, tokenizer = LlamaForCausalLM.from_pretrained(llama), AutoTokenizer.from_pretrained(llama)
    template, end = ("###Human: {} ###Assistant: ", "###") if is_vicuna else ("[INST] {} [/INST] ", "</s>")
    pieces = template.format(f"<Img><ImageHere></Img> {REQUEST}").split("<ImageHere>")

    def score(tokens, text):
        before, after, reply = (
            torch.tensor(tokenizer.encode(t, add_special_tokens=False)) for t in (*pieces, text + end)
        )
        embed = model.model.embed_tokens
        embeds = torch.cat([embed(torch.tensor([1])), embed(before), tokens, embed(after), embed(reply)])
        labels = torch.cat([torch.full((len(embeds) - len(reply),), -100), reply])
        return -model(inputs_embeds=embeds[None], labels=labels[None]).loss

    projected = seen @ layer["llama_proj.weight"].T + layer["llama_proj.bias"]
    return torch.tensor([[score(tokens, text) for text in texts] for tokens in projected])


def tiny_smolvlm(folder):
    return {"name": "smolvlm", "checkpoint": tiny_vlm(folder)}


@torch.no_grad()
def plain_smolvlm(config, images, texts):
    from transformers import AutoModelForImageTextToText, AutoProcessor

    model = AutoModelForImageTextToText.from_pretrained(config["checkpoint"], dtype=torch.float32)
    processor = AutoProcessor.from_pretrained(config["checkpoint"])
    message = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": REQUEST}]}
    chat = processor.apply_chat_template([message], add_generation_prompt=True)

    def score(image, text):
        reply, how = f" {text}<end_of_utterance>", {"add_special_tokens": False, "return_tensors": "pt"}
        inputs = processor(
            text=[chat + reply], images=[[Image.open(io.BytesIO(image))]], do_image_splitting=False, **how
        )
        labels = inputs["input_ids"].clone()
        labels[:, : -len(processor.tokenizer.encode(reply, add_special_tokens=False))] = -100
        return -model(**inputs, labels=labels).loss

    return torch.tensor([[score(image, text) for text in texts] for image in images])
