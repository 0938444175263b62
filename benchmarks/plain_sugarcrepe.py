"""Score SugarCrepe with plain transformers and with cfsdk, and fail if they differ on more than 4 items in 1,000.

Usage: python benchmarks/plain_sugarcrepe.py MODEL SUGARCREPE_FOLDER IMAGE_FOLDER
"""

import json
import sys
import tempfile
from functools import cache
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoModel, AutoProcessor

import cfsdk


@torch.no_grad()
def plain(name: str, data: Path, images: Path) -> dict[tuple[str, str], bool]:
    model, processor = AutoModel.from_pretrained(name), AutoProcessor.from_pretrained(name)

    @cache
    def photo(file: str) -> torch.Tensor:
        pixels = processor(images=Image.open(images / file).convert("RGB"), return_tensors="pt")
        return model.get_image_features(**pixels).pooler_output

    right = {}
    for file in sorted(data.glob("*.json")):
        for id, item in json.loads(file.read_bytes()).items():
            texts = [item["caption"], item["negative_caption"]]
            tokens = processor(text=texts, padding="max_length", truncation=True, return_tensors="pt")
            true, false = torch.cosine_similarity(
                model.get_text_features(**tokens).pooler_output, photo(item["filename"])
            )
            right[file.stem, id] = bool(true > false)
    return right


def ours(name: str, data: Path, images: Path) -> dict[tuple[str, str], bool]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "items.jsonl")
        cfsdk.Pipeline.benchmark(name, {"name": "sugarcrepe", "data": data, "images": images}, items=file)
        return {(row["split"], row["id"]): row["correct"] for row in map(json.loads, file.read_bytes().splitlines())}


if __name__ == "__main__":
    arguments = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    found, expected = ours(*arguments), plain(*arguments)
    differing = sum(found[key] != right for key, right in expected.items())
    print(f"Of {len(expected)} items: plain {sum(expected.values())}, cfsdk {sum(found.values())}, {differing} differ")
    sys.exit(differing > 0.004 * len(expected))
