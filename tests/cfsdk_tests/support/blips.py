"""Real BLIP-2 classes at tiny size, with random weights, and scoring with nothing but transformers."""

import io
import string

import torch
from PIL import Image

from cfsdk_tests.support.checkpoints import LAYERS, VISION, WORDS, _save


def blip2_config(**options):
    from transformers import Blip2Config

    # By default the ViT's weights are so small that it ignores the image.
    vision = {**VISION, "num_hidden_layers": 2, "initializer_range": 0.2}
    qformer = {**LAYERS, "initializer_range": 0.2, **options.pop("qformer_config", {})}
    return Blip2Config(vision_config=vision, qformer_config=qformer, num_query_tokens=4, **options)


def tiny_blip2(folder):
    from transformers import BertTokenizer, Blip2ForImageTextRetrieval, Blip2Processor, BlipImageProcessor

    torch.manual_seed(0)
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    pieces = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS.split(), *letters])
    tokenizer = BertTokenizer(vocab={piece: id for id, piece in enumerate(pieces)})
    processor = Blip2Processor(BlipImageProcessor(size={"height": 32, "width": 32}), tokenizer, num_query_tokens=4)
    qformer = {"vocab_size": len(pieces), "use_qformer_text_input": True}
    # As in the published checkpoints, the model expects placeholders for the image before a text's tokens.
    config = blip2_config(qformer_config=qformer, image_text_hidden_size=16, image_token_index=len(pieces))
    model = Blip2ForImageTextRetrieval(config)
    for weight in (model.query_tokens, model.embeddings.word_embeddings.weight, model.itm_head.weight):
        weight.data.normal_()
    return {"name": "blip2", "checkpoint": _save(model, processor, folder)}


def plain_blip2(config, images, texts, itm=False):
    from transformers import AutoProcessor, Blip2ForImageTextRetrieval

    model = Blip2ForImageTextRetrieval.from_pretrained(config["checkpoint"])
    processor = AutoProcessor.from_pretrained(config["checkpoint"])

    def score(image, text):
        inputs = processor(images=Image.open(io.BytesIO(image)), text=text, return_tensors="pt")
        with torch.no_grad():
            (logits,) = model(**inputs, use_image_text_matching_head=itm).logits_per_image
        return logits.softmax(dim=0)[1].logit() if itm else logits[0]

    return torch.tensor([[score(image, text) for text in texts] for image in images])
