"""Measure DiCap's inversion, and its counterfactuals against the strength of the guidance.

Usage: python benchmarks/dicap.py CLASS_FOLDERS PICTURE [--strengths 0.1,0.25] [--seed 0] [--each 8] [--depth D]
       [--steps N]

It takes EACH of the `dicap` preset's training images of each seen class. All is judged after encoding as the core does.
With `--drawn` it takes as many images that the diffusion model draws itself, so that the picture may be shared.
"""

import argparse
import io
import tempfile
from pathlib import Path
from random import Random

import torch
from PIL import Image

import cfsdk
from cfsdk._generate.stages import encode
from cfsdk_plugins.methods.dicap.renderer import bytes_of, picture_of


def rms(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return 255 * (a - b).square().flatten(-3).mean(-1).sqrt()


def main(given: argparse.Namespace, folder: Path) -> None:
    pipeline = cfsdk.Pipeline(preset="dicap", data=given.data, seed=given.seed, out=folder / "unused")
    renderer, judge, samples = (
        pipeline._factory.shared("renderer"),
        pipeline._factory.context.model,
        list(pipeline._loader.samples()),
    )
    renderer.prepare(((sample, sample.scene) for sample in samples), folder)
    (names, head), denoiser = renderer._head(folder), renderer._denoiser
    pool = torch.cat([renderer._pixels(sample) for sample in samples])
    classes = torch.tensor([list(names).index(sample.captions[0]) for sample in samples])
    count = given.each * len(names)
    pixels, own, rows = pool[:count], classes[:count], torch.arange(count)
    if given.drawn:
        start = torch.randn(denoiser._encode(pixels).shape, generator=torch.manual_seed(given.seed))
        pixels = denoiser.denoise(start, denoiser.times(0.8, 20))
        own = head(pixels).argmax(1)
    targets = head(pixels).scatter(1, own[:, None], -torch.inf).argmax(1)
    nearest = rms(pixels[:, None], pool).masked_fill(classes != targets[:, None], torch.inf).min(1).values
    times = denoiser.times(given.depth or renderer.options.depth, given.steps or renderer.options.steps)
    noise, texts, shown = denoiser.invert(pixels, times), judge.encode_texts(list(names)), [pixels]

    def seen_as(files: list[bytes]) -> torch.Tensor:
        return judge.compare(judge.encode_images(files, True), texts).argmax(1)

    untouched = seen_as([encode(picture_of(image[None])) for image in pixels])
    print(f"{count} images. The nearest training image of the target class is {nearest.mean():.1f} of 255 away.")
    print(f"SigLIP sees the own class in {(untouched == own).sum()}, and the target in {(untouched == targets).sum()}.")
    print("strength, distance, flipped, and closer, kept, SigLIP sees the own class, the target")
    for strength in (0, *map(float, given.strengths.split(","))):
        renderer.options, rng = renderer.options.model_copy(update={"strength": strength}), Random(given.seed)
        aims = zip(noise.split(1), own.tolist(), targets.tolist(), strict=True)
        guided = (renderer._guided(start, times, head, old, new, rng) for start, old, new in aims)
        drawn = torch.cat(list(guided)) if strength else denoiser.denoise(noise, times)
        files = [encode(picture_of(image[None])) for image in drawn]
        stored = torch.cat([bytes_of(Image.open(io.BytesIO(file)), denoiser.size) for file in files]) / 255
        flipped, distance, seen = head(stored).argmax(1) == targets, rms(stored, pixels), seen_as(files)
        kept = head(drawn).softmax(1)[rows, targets] >= renderer.options.confidence
        counts = flipped, flipped & (distance < nearest), kept, seen == own, seen == targets
        print(f"{strength:g}, {distance.mean():.1f}, {', '.join(str(int(some.sum())) for some in counts)}", flush=True)
        if not strength:
            print(f"Before encoding, the round trip's error is {rms(drawn, pixels).mean():.1f}.")
        shown.append(stored)
    some = Random(0).sample(range(count), min(count, 10))
    sheet = picture_of(torch.cat([torch.cat(list(row[some]), dim=2) for row in shown], dim=1)[None])
    sheet.resize((sheet.width * 3, sheet.height * 3), Image.Resampling.NEAREST).save(given.picture)
    labels = list(names.values())
    print("The picture's columns:", ", ".join(f"{labels[own[i]]} to {labels[targets[i]]}" for i in some))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name in ("data", "picture"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--strengths", default="0.1,0.25")
    parser.add_argument("--drawn", action="store_true")
    for name, kind, default in (("seed", int, 0), ("each", int, 8), ("depth", float, None), ("steps", int, None)):
        parser.add_argument(f"--{name}", type=kind, default=default)
    with tempfile.TemporaryDirectory() as work, torch.no_grad():
        main(parser.parse_args(), Path(work))
