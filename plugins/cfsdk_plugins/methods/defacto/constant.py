"""The baseline for evidence: one box for every question."""

from collections.abc import Iterable
from itertools import combinations, product

import numpy as np

from cfsdk import Box, Question
from cfsdk_plugins.methods.defacto.masks import covered

_SPANS = list(combinations(range(0, 101, 10), 2))
_LEFT, _RIGHT, _TOP, _BOTTOM = np.array([(*across, *down) for across, down in product(_SPANS, _SPANS)]).T


def best_constant(questions: Iterable[Question], enough: float) -> Box:
    """Return the box of whole tenths whose IoU with the evidence is most often `enough`. It is chosen in hindsight."""
    areas, hits = (_RIGHT - _LEFT) * (_BOTTOM - _TOP), np.zeros(len(_LEFT))
    for question in questions:
        sums = np.pad(covered(entity.box for entity in question.evidence).cumsum(0).cumsum(1), ((1, 0), (1, 0)))
        shared = sums[_BOTTOM, _RIGHT] - sums[_TOP, _RIGHT] - sums[_BOTTOM, _LEFT] + sums[_TOP, _LEFT]
        hits += shared / (areas + sums[-1, -1] - shared) >= enough
    best = hits.argmax()
    return Box(x0=_LEFT[best] / 100, y0=_TOP[best] / 100, x1=_RIGHT[best] / 100, y1=_BOTTOM[best] / 100)
