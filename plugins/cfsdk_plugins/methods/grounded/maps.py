"""Where a word is in an image: the statistics of its map."""

from math import isqrt

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

STATISTICS, PLACES = 13, 4
"""How many numbers `statistics` gives for a map, and how many of the first of them say where the word is."""


def smoothed(maps: Tensor) -> Tensor:
    """Mix (maps, patches) cosines with their neighbours'. A lone patch often matches a word by accident."""
    side = isqrt(maps.shape[-1])
    around = avg_pool2d(maps.view(-1, 1, side, side), 3, 1, 1, count_include_pad=False)
    return (maps + around.view_as(maps)) / 2


def standardised(maps: Tensor) -> Tensor:
    centred = maps - maps.mean(-1, keepdim=True)
    return centred / (centred.square().mean(-1, keepdim=True) + 1e-8).sqrt()


def statistics(maps: Tensor, attention: Tensor, whole: Tensor) -> Tensor:
    """Describe each map in `STATISTICS` numbers of about unit size.

    Args:
        maps: (maps, patches) cosines.
        attention: Same shape, summing to one: where the word is.
        whole: (maps,) The word's cosine with the whole image.
    """
    side = isqrt(maps.shape[-1])
    steps = (torch.arange(side, device=maps.device) + 0.5) * 2 / side - 1
    grid = torch.cartesian_prod(steps, steps)
    centre, deviations = attention @ grid, standardised(maps)
    spread = (attention @ grid.square() - centre.square()).clamp(min=1e-8).sqrt()
    peak = maps.amax(-1)
    strengths = [
        10 * (peak - 0.2),
        10 * ((attention * maps).sum(-1) - 0.1),
        20 * maps.mean(-1),
        30 * maps.std(-1) - 1.5,
        20 * whole,
        10 * (deviations > 1).float().mean(-1) - 1.5,
        deviations.amax(-1) - 3,
    ]
    return torch.cat([4 * centre, (attention @ grid.sign()) * 2, 8 * (spread - 0.5), torch.stack(strengths, -1)], -1)
