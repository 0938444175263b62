"""Time SugarCrepe in cfsdk and in CLIP_benchmark, on the same weights in float32. cfsdk starts with an empty cache.

Usage: python benchmarks/speed/sugarcrepe.py {siglip,vit-b-32} SUGARCREPE_FOLDER IMAGE_FOLDER [PHOTOS]

It needs `pip install --no-deps clip_benchmark`. With PHOTOS, only the items on so many of the photos are scored.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import open_clip
import torch
from clip_benchmark.datasets.sugar_crepe import SugarCrepe
from clip_benchmark.metrics.image_caption_selection import evaluate
from common import random_vit_b32, require, timed
from huggingface_hub import snapshot_download
from torch.utils.data import DataLoader

import cfsdk
from cfsdk_tests.support.open_clips import carry_siglip_over

SIGLIP = "google/siglip-base-patch16-224"


def theirs(checkpoint: str, data: Path, images: Path) -> int:
    model, _, transform = open_clip.create_model_and_transforms(f"local-dir:{checkpoint}")
    tokenizer, right = open_clip.get_tokenizer(f"local-dir:{checkpoint}"), 0
    for file in data.iterdir():
        items = SugarCrepe(images, file, transform)
        loader = DataLoader(items, 64, collate_fn=lambda b: (torch.stack([i for i, _ in b]), [t for _, t in b]))
        right += round(evaluate(model.eval(), loader, tokenizer, "cpu", amp=False)["text_acc"] * len(items))
    return right


def ours(checkpoint: str, data: Path, images: Path) -> int:
    result = cfsdk.Pipeline.benchmark(checkpoint, {"name": "sugarcrepe", "data": data, "images": images})
    return int(result["sugarcrepe"]["correct"])


def main(kind: str, data: Path, images: Path, photos: int | None, work: Path) -> None:
    os.environ["CFSDK_CACHE"] = str(work / "cache")
    splits = {file.name: json.loads(file.read_bytes()) for file in sorted(data.glob("*.json"))}
    chosen = set(sorted({item["filename"] for split in splits.values() for item in split.values()})[:photos])
    (data := work / "data").mkdir()
    count = 0
    for name, split in splits.items():
        if kept := {id: item for id, item in split.items() if item["filename"] in chosen}:
            (data / name).write_text(json.dumps(kept))
            count += len(kept)
    if kind == "siglip":
        (work / "model").mkdir()
        source = Path(snapshot_download(SIGLIP, allow_patterns=["*.json", "*.safetensors", "*.model"]))
        names = SIGLIP, carry_siglip_over(source, work / "model")
    else:
        names = (random_vit_b32(work / "model"),) * 2
    expected, slow = timed(lambda: theirs(names[1], data, images))
    found, fast = timed(lambda: ours(names[0], data, images))
    require(abs(found - expected) <= max(1, 0.004 * count), f"right answers: {found} and {expected}")
    print(f"{count} items on {len(chosen)} photos, {found} and {expected} right")
    print(f"cfsdk {fast:.1f} s, CLIP_benchmark {slow:.1f} s: {slow / fast:.2f} times as fast")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(
            sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]) if sys.argv[4:] else None, Path(folder)
        )
