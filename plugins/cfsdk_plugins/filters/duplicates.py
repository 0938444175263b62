"""Dropping edits that cannot be seen, and pictures that the data holds twice."""

import io
import json
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field

import cfsdk
from cfsdk import CounterfactualSet, Filter, Skip, Verdict, open_image


class Duplicates(Filter):
    """Drops a member that looks like an earlier one, and a set whose first image another source has given already."""

    class Options(cfsdk.Options):
        tolerance: int = Field(16, ge=0, le=255)
        """Images are the same if no pixel of their 32 x 32 thumbnails differs by more than this, out of 255."""

    options: Options

    def prepare(self, sets: Iterable[CounterfactualSet], folder: Path) -> None:
        from scipy.spatial import KDTree

        found = [(item.set_id, item.source_id, _thumbnail(item.members[0].image)) for item in sets]
        repeats: dict[str, str] = {}
        if found:
            # Block means differ no more than pixels do, so a search among them misses no duplicate.
            coarse = [thumbnail.reshape(2, 16, 2, 16, 3).mean(axis=(1, 3)).ravel() for *_, thumbnail in found]
            tree = KDTree(coarse)
            for index, (set_id, source_id, thumbnail) in enumerate(found):
                near = sorted(tree.query_ball_point(coarse[index], self.options.tolerance, p=np.inf))
                for other_id, other_source, other in (found[earlier] for earlier in near if earlier < index):
                    if other_source != source_id and _gap(thumbnail, other) <= self.options.tolerance:
                        repeats[set_id] = other_id
                        break
        (folder / "repeats.json").write_text(json.dumps(repeats))

    def judge(self, item: CounterfactualSet, prepared: Path) -> list[Verdict]:
        if first := _repeats(prepared).get(item.set_id):
            raise Skip(f"repeated picture: set {item.set_id} starts from the same image as set {first}")
        kept: dict[int, NDArray[np.uint8]] = {}
        verdicts = []
        for index, member in enumerate(item.members):
            thumbnail = _thumbnail(member.image)
            gap, nearest = min(((_gap(thumbnail, other), at) for at, other in kept.items()), default=(None, None))
            if gap is None or gap > self.options.tolerance:
                kept[index] = thumbnail
            verdicts.append(Verdict(index in kept, gap, f"invisible edit: it looks the same as member {nearest}"))
        return verdicts


@lru_cache(maxsize=1)
def _repeats(prepared: Path) -> dict[str, str]:
    return dict(json.loads((prepared / "repeats.json").read_bytes()))


def _thumbnail(encoded: bytes) -> NDArray[np.uint8]:
    return np.asarray(open_image(io.BytesIO(encoded)).resize((32, 32), Image.Resampling.BOX))


def _gap(a: NDArray[np.uint8], b: NDArray[np.uint8]) -> int:
    return int(np.abs(a.astype(np.int16) - b).max())
