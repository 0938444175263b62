"""Time how long models take to score an image against a caption, as ratios to the first model.

Usage: python benchmarks/speed/pairs.py IMAGE_FOLDER MODEL...

A model is whatever `cfsdk.load` takes, and has an empty cache. The times are the processor's.
"""

import sys
import tempfile
import time
from pathlib import Path

import cfsdk
from cfsdk.kit import nouns

COUNT = 12
CAPTIONS = [f"{nouns.with_article(name)} to the left of a person" for name in nouns.COCO_NAMES[1 : COUNT + 2]]


def milliseconds(name: str, photos: list[Path]) -> tuple[float, float]:
    """Return the time of a pair whose image and caption are both new, and of one whose two have been encoded."""
    with tempfile.TemporaryDirectory() as cache:
        model = cfsdk.load(name, cache=cache, progress=False)
        model.score(photos[:1], CAPTIONS[:1])
        started = time.process_time()
        for photo, caption in zip(photos[1:], CAPTIONS[1:], strict=True):
            model.score([photo], [caption])
        between = time.process_time()
        model.score(photos[1:], CAPTIONS[1:])
        return 1000 * (between - started) / COUNT, 1000 * (time.process_time() - between) / COUNT**2


if __name__ == "__main__":
    files = sorted(Path(sys.argv[1]).glob("*.jpg"))[: COUNT + 1]
    times = {name: milliseconds(name, files) for name in sys.argv[2:]}
    unit = times[sys.argv[2]][0]
    for name, (new, further) in times.items():
        print(f"{name}: a new pair {new / unit:.2f} ({new:.0f} ms), a further pair {further / unit:.4f}")
