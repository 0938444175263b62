"""Elevater's linear head: batch normalisation without weights, then a linear layer that starts from the prompts."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import batch_norm, normalize, one_hot

_RATES = np.logspace(-6, -1, 6).tolist()
_DECAYS = np.logspace(-6, 6, 13).tolist()
_BATCH, _MOMENTUM, _SEARCH_EPOCHS, _FINAL_EPOCHS, _VALIDATION = 64, 0.9, 10, 50, 0.2


def fit_and_score(known: Sequence[NDArray[Any]], unknown: NDArray[Any], start: NDArray[Any], seed: int) -> NDArray[Any]:
    """Return (unknown, classes) logits. `known` holds each class's features in random order, and `start` its prompt.

    The rate and the decay are chosen on a fifth of the known features. The unknown ones play no part.
    """
    features, prompts = torch.from_numpy(np.concatenate(known)), normalize(torch.from_numpy(start), dim=1)
    labels = torch.cat([torch.full((len(rows),), label) for label, rows in enumerate(known)])
    aside = torch.cat([torch.arange(len(rows)) < max(1, round(_VALIDATION * len(rows))) for rows in known])
    merits = []
    for rate in _RATES:
        logits = _logits(
            features[~aside], labels[~aside], features[aside], prompts, rate, _DECAYS, _SEARCH_EPOCHS, seed
        )
        accuracy = (logits.argmax(dim=2) == labels[aside]).float().mean(dim=1)
        merits += torch.where(logits.isfinite().flatten(1).all(dim=1), accuracy, -1).tolist()
    rate, decay = list(product(_RATES, _DECAYS))[int(np.argmax(merits))]
    logits = _logits(features, labels, torch.from_numpy(unknown), prompts, rate, [decay], _FINAL_EPOCHS, seed)[0]
    # A head that has diverged gives every class the same score, which is wrong for every item.
    return (logits if logits.isfinite().all() else torch.zeros_like(logits)).numpy()


def _logits(
    features: Tensor,
    labels: Tensor,
    others: Tensor,
    prompts: Tensor,
    rate: float,
    decays: list[float],
    epochs: int,
    seed: int,
) -> Tensor:
    """Train one head for each decay with SGD, side by side, and return their (heads, others, classes) logits."""
    weights = torch.cat([prompts, torch.zeros(len(prompts), 1)], dim=1).repeat(len(decays), 1, 1)
    velocity, decay = torch.zeros_like(weights), torch.tensor(decays)[:, None, None]
    mean, variance = torch.zeros(features.shape[1]), torch.ones(features.shape[1])
    # Unit vectors are scaled up, so that the running variance starts near its true value, as it does for raw features.
    scale, targets = features.shape[1] ** 0.5, one_hot(labels, len(prompts))

    def inputs(rows: Tensor, training: bool) -> Tensor:
        return torch.cat([batch_norm(rows * scale, mean, variance, training=training), torch.ones(len(rows), 1)], dim=1)

    generator = torch.Generator().manual_seed(seed)
    for _ in range(epochs):
        for batch in torch.randperm(len(features), generator=generator).split(_BATCH):
            if len(batch) > 1:  # One row has no variance.
                rows = inputs(features[batch], True)
                errors = (weights @ rows.T).softmax(dim=1) - targets[batch].T
                velocity = _MOMENTUM * velocity + errors @ rows / len(batch) + decay * weights
                weights = weights - rate * velocity
    return (weights @ inputs(others, False).T).transpose(1, 2)
