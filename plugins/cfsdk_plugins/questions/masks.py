"""Covering a question's evidence, and as much elsewhere, in whole cells of a grid so that the areas match exactly."""

from collections.abc import Sequence
from random import Random

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import binary_dilation, find_objects, label

from cfsdk import Box
from cfsdk_plugins.questions.replies import covered

GRID = 32
_MOST_PIECES = 8

Cells = NDArray[np.bool_]


def snapped(box: Box) -> Box:
    """Return the least box of whole cells around a box."""
    rows, columns = covered([box], GRID).nonzero()
    return _box(rows.min(), columns.min(), int(np.ptp(rows)) + 1, int(np.ptp(columns)) + 1)


def _box(top: int, left: int, height: int, width: int) -> Box:
    return Box(x0=left / GRID, y0=top / GRID, x1=(left + width) / GRID, y1=(top + height) / GRID)


def elsewhere(evidence: Sequence[Box], rng: Random) -> list[Box] | None:
    """Return boxes with the area of the evidence, a cell or more away from it, or None if there is no room.

    They have the shapes of the evidence's own patches where those fit, so that a mask's shape tells little.
    """
    taken = covered(evidence, GRID)
    free, owed = ~binary_dilation(taken, np.ones((3, 3))), int(taken.sum())
    shapes = [(rows.stop - rows.start, columns.stop - columns.start) for rows, columns in find_objects(label(taken)[0])]
    boxes: list[Box] = []
    while owed and len(boxes) < _MOST_PIECES + len(evidence):
        others = [(h, w) for h in range(1, GRID + 1) for w in range(1, min(GRID, owed // h) + 1)]
        others.sort(key=lambda shape: (-shape[0] * shape[1], max(shape)))
        sums = np.pad((~free).cumsum(0).cumsum(1), ((1, 0), (1, 0)))
        for height, width in [*(shape for shape in shapes[len(boxes) :][:1] if shape in others), *others]:
            blocked = sums[height:, width:] - sums[:-height, width:] - sums[height:, :-width] + sums[:-height, :-width]
            if places := np.argwhere(blocked == 0).tolist():
                top, left = rng.choice(places)
                free[top : top + height, left : left + width] = False
                boxes.append(_box(top, left, height, width))
                owed -= height * width
                break
        else:
            return None
    return None if owed else boxes
