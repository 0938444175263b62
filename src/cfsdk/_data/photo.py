"""An image that is read only when it is needed, and finding images that look the same."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cfsdk._data.sample import UNREADABLE, open_image
from cfsdk._errors import UserError


@dataclass(frozen=True)
class Photo:
    """An image file, or a part of one.

    Attributes:
        file: Its path, or its contents.
        crop: (left, top, right, bottom) in the pixels as they are stored. What lies outside the image is black.
    """

    file: Path | bytes = field(repr=False)
    crop: tuple[int, int, int, int] | None = None

    def read(self) -> bytes:
        """Return it encoded, as a model takes it."""
        if self.crop is None and isinstance(self.file, bytes):
            return self.file
        if self.crop is None and isinstance(self.file, Path):
            return self.file.read_bytes()
        encoded = io.BytesIO()
        self.open().save(encoded, "PNG", compress_level=1)
        return encoded.getvalue()

    def open(self) -> Image.Image:
        """Return it in RGB. Raises `UserError` if it cannot be decoded."""
        file = io.BytesIO(self.file) if isinstance(self.file, bytes) else self.file
        try:
            if self.crop is None:
                return open_image(file)
            with Image.open(file) as stored:
                return stored.convert("RGB").crop(self.crop)
        except UNREADABLE as error:
            name = self.file if isinstance(self.file, Path) else "an image"
            raise UserError(f"{name} is not a readable image ({error}). Replace it, or download it again.") from None

    def thumbnail(self, side: int = 16) -> NDArray[np.uint8]:
        """Return it squashed to a (side, side, 3) array."""
        return np.asarray(self.open().resize((side, side), Image.Resampling.BOX))


def near_duplicates(thumbnails: Sequence[NDArray[np.uint8]], tolerance: int = 12) -> list[tuple[int, int]]:
    """Return the sorted pairs of positions (i < j) whose thumbnails differ by at most `tolerance` in every value.

    With the defaults, a copy that was resized or compressed again is found. A cropped or mirrored one is not.
    The thumbnails may be a memory map: only twelve numbers of each are held.
    """
    from scipy.spatial import KDTree

    if not len(thumbnails):
        return []
    # Block means differ no more than pixels do, so a search among them misses no pair.
    half = len(thumbnails[0]) // 2
    coarse = np.empty((len(thumbnails), 12))
    for means, thumbnail in zip(coarse, thumbnails, strict=True):
        means[:] = thumbnail.reshape(2, half, 2, half, 3).mean(axis=(1, 3)).ravel()
    tree = KDTree(coarse)
    return [
        (i, j)
        for i, means in enumerate(coarse)
        for j in tree.query_ball_point(means, tolerance + 1e-9, p=np.inf, return_sorted=True)
        if i < j and np.abs(thumbnails[i].astype(np.int16) - thumbnails[j]).max() <= tolerance
    ]
