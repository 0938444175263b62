"""Nested averages of per-item values, and their intervals."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfsdk._roles.evaluating import Outcome

_RESAMPLES, _AT_ONCE = 1000, 50
_TAIL = 0.025


class Average:
    """The mean that some outcomes' `cells` describe, of any value that each of them has."""

    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        self._sources = _numbered([outcome.source or (outcome.split, outcome.id) for outcome in outcomes])
        depth = max(len(outcome.cells) for outcome in outcomes)
        paths = [(*outcome.cells, *[""] * (depth - len(outcome.cells))) for outcome in outcomes]
        self._leaves = _numbered(paths)
        self._parents = []
        for length in range(depth - 1, -1, -1):
            paths = [path[:length] for path in dict.fromkeys(paths)]
            self._parents.append(_numbered(paths))

    def mean(self, values: Sequence[float]) -> float:
        """Return the mean, in per cent."""
        return float(self._means(np.ones((1, self._sources.max() + 1)), values)[0])

    def interval(self, values: Sequence[float], lowest: int = 0) -> list[float]:
        """Return the 95% interval of the mean, in per cent, by resampling images. A value is from `lowest` to 1."""
        count = int(self._sources.max()) + 1
        rng, means = np.random.default_rng(0), list[float]()
        for _ in range(_RESAMPLES // _AT_ONCE):
            drawn = [np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(_AT_ONCE)]
            means += self._means(np.array(drawn, float), values).tolist()
        low, high = np.quantile(means, [_TAIL, 1 - _TAIL]).tolist()
        if high - low < 1e-9:
            # Images that all agree resample to one value. Others that differ may still be this common.
            unseen = 1 - _TAIL ** (1 / count)
            low, high = low - unseen * (low - 100 * lowest), high + unseen * (100 - high)
        return [low, high]

    def _means(self, weights: NDArray[Any], values: Sequence[float]) -> NDArray[Any]:
        """Return a mean for each row of weights of the images. A cell that has lost all its images is left out."""
        from scipy.sparse import csr_array

        sums = weights @ csr_array((np.array(values, float), (self._sources, self._leaves)))
        counts = weights @ csr_array((np.ones(len(values)), (self._sources, self._leaves)))
        for parents in self._parents:
            merge = csr_array((np.ones(len(parents)), (np.arange(len(parents)), parents)))
            sums, counts = (sums / np.maximum(counts, 1)) @ merge, (counts > 0).astype(float) @ merge
        means: NDArray[Any] = 100 * sums[:, 0] / counts[:, 0]
        return means


def _numbered(keys: Sequence[Hashable]) -> NDArray[np.int64]:
    """Number keys in the order in which they first appear."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])
