"""Train with cfsdk's sets and loss in a PyTorch loop of your own: python own_loop.py RUN [CHECKPOINT]"""

import io
import sys
from collections.abc import Sequence

import torch
from transformers import AutoModel, AutoProcessor

import cfsdk

run, checkpoint = [*sys.argv[1:], "google/siglip-base-patch16-224"][:2]
model, processor = AutoModel.from_pretrained(checkpoint), AutoProcessor.from_pretrained(checkpoint)
model.requires_grad_(False).text_model.head.requires_grad_(True)


def score(blocks: Sequence[cfsdk.Block]) -> list[torch.Tensor]:
    """Answer each block with its (images, texts) similarities, scaled and without the bias."""
    answers = []
    for block in blocks:
        images = [cfsdk.open_image(io.BytesIO(image)) for image in block.images]
        inputs = processor(images, list(block.texts), padding="max_length", truncation=True, return_tensors="pt")
        answers.append(model(**inputs).logits_per_image - model.logit_bias)
    return answers


torch.manual_seed(0)
loss = cfsdk.create("loss", "multi-choice")
loader = torch.utils.data.DataLoader(cfsdk.StoredSets(run, "train"), batch_size=4, shuffle=True, collate_fn=list)
optimizer = torch.optim.AdamW(model.text_model.head.parameters(), lr=1e-3)
for epoch in range(3):
    total = 0.0
    for sets in loader:
        value = loss.compute(cfsdk.Batch(sets, score, model.logit_bias.squeeze())).total
        optimizer.zero_grad()
        value.backward()
        optimizer.step()
        total += value.item() * len(sets)
    print(f"epoch {epoch}: {total / len(loader.dataset):.6f}")
