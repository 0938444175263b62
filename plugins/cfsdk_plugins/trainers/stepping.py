"""The loop of a trainer that works in one process."""

from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor
from torch.optim import Optimizer

from cfsdk import Trainer
from cfsdk_plugins.trainers import checkpoints as store
from cfsdk_plugins.trainers.schedule import require_finite

Figures = dict[str, float]


def resumable(
    trainer: Trainer,
    weights: dict[str, Tensor],
    optimizer: Optimizer,
    steps: int,
    take: Callable[[int], Figures],
    folder: Path,
) -> Iterator[Figures]:
    """Yield the figures of the steps that a checkpoint holds, and then call `take` for each of the others."""
    file, history, progress = folder / "latest.safetensors", list[Figures](), trainer.context.progress
    if file.exists():
        history = store.restore(file, weights, optimizer)["history"]
        progress.note(f"train: resuming after step {len(history)}")
        yield from history
    with progress.track("train", steps, len(history)) as advance:
        for step in range(len(history), steps):
            history.append(take(step))
            if len(history) % trainer.options.checkpoint_every == 0:
                store.save(file, weights, optimizer, {"history": history})
            advance(1)
            yield history[-1]


def descend(loss: Tensor, optimizer: Optimizer, rate: float, step: int) -> None:
    """Take one step down a loss, with the gradient clipped to the norm 1."""
    require_finite("the loss", loss, step + 1)
    (group,) = optimizer.param_groups
    group["lr"] = rate
    optimizer.zero_grad()
    loss.backward()
    require_finite("the gradient", torch.nn.utils.clip_grad_norm_(group["params"], 1.0), step + 1)
    optimizer.step()
